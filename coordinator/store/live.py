"""What live labelling keeps: its plan, how far each node has come, and the votes on each window.

A node's place changes in the same transaction as the sums. So whatever is lost, repeated or restarted, each vote
counts exactly once.
"""

import sqlite3
from collections.abc import Collection
from itertools import repeat
from statistics import median_low
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from treevote.coordinator.store.database import Database
from treevote.coordinator.store.records import LivePlan
from treevote.coordinator.store.timeline import names_in, window_of, windows_between, write_windows
from treevote.ensemble.clustering import Array
from treevote.protocol.handover import default_quorum
from treevote.protocol.timeline import Window
from treevote.views.decision import MEMORY, UNDECIDED, Seen

# Each node's own ratings are kept for the latest windows only: this many in all, and at least so many windows.
_KEPT_RATINGS, _LEAST_KEPT_WINDOWS = 200_000, 100
_WINDOWS_AT_ONCE = 10_000


class Added(NamedTuple):
    plan: LivePlan
    place: int  # the first window that the node has yet to rate
    windows: list[tuple[Window, bool]]  # those that may have changed, each with whether its state has


class LiveStore:
    def __init__(self, database: Database) -> None:
        self._database, self._transaction = database, database.transaction

    def plan(self) -> LivePlan | None:
        with self._transaction() as db:
            return plan_in(db)

    def stop(self) -> bool:
        """Whether there was any labelling to stop."""
        with self._transaction() as db:
            was_live = plan_in(db) is not None
            start_plan(db, None)
        return was_live

    def places(self) -> dict[str, int]:
        """The first window that each node has yet to rate."""
        with self._transaction() as db:
            return dict(db.execute("SELECT node, next_window FROM live_places"))

    def add_votes(self, node: str, first: int, stop: int, ratings: Array) -> Added:
        """Add a node's ratings of the windows from `first` on, and move its place to `stop`.

        Those before its place are in the sums already, and none counts if there is a gap before them.
        A node that took no part in the run gets the others' median weight.
        """
        with self._transaction() as db:
            plan = plan_in(db)
            assert plan is not None
            if node not in (weights := plan.rule.weights):
                plan = replace(
                    plan, rule=replace(plan.rule, weights=weights | {node: median_low([*weights.values()] or [1])})
                )
                _save(db, plan)
                db.execute("INSERT INTO live_places VALUES (?, ?)", [node, plan.first_to_rate])
            (place,) = db.execute("SELECT next_window FROM live_places WHERE node = ?", [node]).fetchone()
            if not first <= place < stop:
                return Added(plan, place, [])
            db.execute("UPDATE live_places SET next_window = ? WHERE node = ?", [stop, node])
            numbers = first + np.arange(len(ratings))
            is_new = (numbers >= place) & (ratings[:, 0] != Seen.NOTHING)
            return Added(plan, stop, _add(db, plan, node, numbers[is_new], ratings[is_new]) if is_new.any() else [])

    def ratings(self, first: int | None = None, n_windows: int = 1) -> list[tuple[int, str, bytes]]:
        """The number, node and rating of each kept vote on so many windows from `first` on, or on the latest."""
        with self._transaction() as db:
            if first is None:
                first = (db.execute("SELECT max(number) FROM ratings").fetchone()[0] or 0) + 1 - n_windows
            query = "SELECT number, node, rating FROM ratings WHERE number >= ? AND number < ? ORDER BY 1"
            return db.execute(query, [first, first + n_windows]).fetchall()

    def labelled(self, plan: LivePlan, is_learnt_only: bool, limit: int) -> tuple[Array, Array]:
        """The numbers and states of the latest windows that the plan's run learnt, or that were labelled with it."""
        query = """SELECT start_ms / length_ms AS number, cluster FROM timeline WHERE length_ms = ? AND cluster >= 0
            AND number >= ? AND (number < ? OR NOT ? AND (number < ? OR number IN (SELECT number FROM sums)))"""
        values = plan.window_ms, *plan.learnt, is_learnt_only, plan.first, limit
        with self._transaction() as db:
            rows = np.fromiter(db.execute(f"{query} ORDER BY start_ms DESC LIMIT ?", values), np.dtype((np.int64, 2)))
        return rows[::-1, 0], rows[::-1, 1]

    def keep_nodes(self, members: Collection[str]) -> None:
        """Go on without the nodes that were removed. A majority stays one, and any quorum stays within reach."""
        with self._transaction() as db:
            if (plan := plan_in(db)) is None or not (gone := plan.rule.weights.keys() - members):
                return
            weights = {name: weight for name, weight in plan.rule.weights.items() if name in members}
            is_majority = plan.rule.quorum <= default_quorum(len(members) + len(gone))
            most = min(default_quorum(len(members)), len(weights)) if is_majority else len(weights)
            quorum = max(min(plan.rule.quorum, most), 1)
            plan = replace(plan, rule=replace(plan.rule, weights=weights, quorum=quorum))
            _save(db, plan)
            db.executemany("DELETE FROM live_places WHERE node = ?", zip(gone))
            query = "SELECT start_ms / length_ms FROM timeline WHERE start_ms >= ? AND cluster = ? AND voters >= ?"
            waiting = db.execute(query, [plan.first * plan.window_ms, UNDECIDED, quorum]).fetchall() if weights else []
            stop = plan.first
            for (number,) in waiting:
                if number >= stop:
                    _decide(db, plan, number, stop := number + _WINDOWS_AT_ONCE)

    def prune(self, before_ms: int, now_ms: int) -> int:
        """Delete the timeline's windows that end by that time, and say how many they were."""
        with self._transaction() as db:
            (end_ms,) = db.execute("SELECT start_ms + length_ms FROM timeline ORDER BY start_ms DESC").fetchone() or [0]
            n_pruned = db.execute("DELETE FROM timeline WHERE start_ms + length_ms <= ?", [before_ms]).rowcount
            if plan := plan_in(db):
                # A node that comes back does not fill in what was pruned. What has yet to come is not touched.
                kept_from = max(plan.kept_from, min(before_ms, end_ms, now_ms) // plan.window_ms)
                _save(db, plan := replace(plan, kept_from=kept_from))
                db.execute("UPDATE live_places SET next_window = max(next_window, ?)", [plan.first_to_rate])
                db.execute("DELETE FROM sums WHERE number < ?", [plan.first_to_rate])
                db.execute("DELETE FROM ratings WHERE number < ?", [kept_from])
        self._database.shrink()
        return n_pruned


def plan_in(db: sqlite3.Connection) -> LivePlan | None:
    row = db.execute("SELECT plan FROM live").fetchone()
    return None if row is None else msgspec.msgpack.decode(row[0], type=LivePlan)


def start_plan(db: sqlite3.Connection, plan: LivePlan | None) -> None:
    for table in ("live", "live_places", "sums", "ratings"):
        db.execute(f"DELETE FROM {table}")
    if plan:
        _save(db, plan)
        db.executemany("INSERT INTO live_places VALUES (?, ?)", zip(plan.rule.weights, repeat(plan.first_to_rate)))


def _save(db: sqlite3.Connection, plan: LivePlan) -> None:
    db.execute("REPLACE INTO live (rowid, plan) VALUES (1, ?)", [msgspec.msgpack.encode(plan)])


def _add(
    db: sqlite3.Connection, plan: LivePlan, node: str, numbers: Array, ratings: Array
) -> list[tuple[Window, bool]]:
    first, stop = int(numbers[0]), int(numbers[-1]) + 1
    sums, (known, earlier) = plan.rule.votes(node, ratings), _sums(db, plan, first, stop)
    _, rows, known_rows = np.intersect1d(numbers, known, return_indices=True)
    sums[rows] += earlier[known_rows]
    db.executemany(
        "REPLACE INTO sums VALUES (?, ?)", zip(numbers.tolist(), map(bytes, sums.astype("<i4")), strict=True)
    )
    db.executemany("REPLACE INTO ratings VALUES (?, ?, ?)", zip(numbers.tolist(), repeat(node), map(bytes, ratings)))
    n_kept = max(_KEPT_RATINGS // len(plan.rule.weights), _LEAST_KEPT_WINDOWS)
    db.execute("DELETE FROM ratings WHERE number <= (SELECT max(number) FROM ratings) - ?", [n_kept])
    return _decide(db, plan, first, stop)


def _sums(db: sqlite3.Connection, plan: LivePlan, first: int, stop: int) -> tuple[Array, Array]:
    rows = db.execute(
        "SELECT number, sums FROM sums WHERE number >= ? AND number < ? ORDER BY 1", [first, stop]
    ).fetchall()
    sums = np.frombuffer(b"".join(data for _, data in rows), "<i4").reshape(-1, plan.rule.width)
    return np.array([number for number, _ in rows], np.int64), sums.astype(np.int64)


def _decide(db: sqlite3.Connection, plan: LivePlan, first: int, stop: int) -> list[tuple[Window, bool]]:
    """Decide these windows anew, and the later ones that depend on them."""
    window_ms, names = plan.window_ms, names_in(db)
    numbers, sums = _sums(db, plan, first - MEMORY, stop + MEMORY)
    decided, first = plan.rule.decide(sums, numbers, names), max(first, plan.kept_from)
    columns = numbers * window_ms, np.full(len(numbers), window_ms), decided.states, decided.confidence, decided.voters
    rows = list(zip(*(column[numbers >= first].tolist() for column in columns), strict=True))
    stored = {each.start_ms: each for each in windows_between(db, first * window_ms, (stop + MEMORY) * window_ms)}
    windows = [window_of(row, names) for row in rows]
    changed = [(row, each) for row, each in zip(rows, windows, strict=True) if each != stored.get(each.start_ms)]
    write_windows(db, (row for row, _ in changed), plan.rule.quorum)
    return [(each, not each.is_like(stored.get(each.start_ms))) for _, each in changed]
