"""The stored timeline: each window's state, the states' names, and how far each node's live votes have come."""

import sqlite3
from collections.abc import Callable, Mapping
from itertools import repeat

import msgspec
import numpy as np

from treevote.coordinator.store.database import Database
from treevote.coordinator.store.records import LivePlan
from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import window_numbers
from treevote.errors import InputError
from treevote.phrases import listed
from treevote.protocol.outcome import Outcome
from treevote.protocol.timeline import UNDECIDED, Timeline, Window

_FIRST_FORMAT = 2
_MAX_NAME_CHARS = 100
_COLUMNS = "start_ms, length_ms, cluster, confidence, voters"
_ROW = np.dtype([("start", "i8"), ("length", "i8"), ("cluster", "i8"), ("confidence", "f8"), ("voters", "i8")])
_EVER_MS = 2**62

# From the sums of a window's votes: its cluster or the code for none, its confidence, and its voters.
Decide = Callable[[Array], tuple[int, float, int]]


class TimelineStore:
    def __init__(self, database: Database) -> None:
        self._database, self._transaction = database, database.transaction

    @property
    def exists(self) -> bool:
        """It does not in an older store that no coordinator has opened yet."""
        return self._database.format >= _FIRST_FORMAT

    def between(self, since_ms: int | None = None, until_ms: int | None = None, latest: int = -1) -> Timeline:
        """The windows that lie wholly within these times, or only the `latest` of them."""
        rows, names = np.zeros(0, _ROW), {}
        if self.exists:
            where = "start_ms >= ? AND start_ms + length_ms <= ?"
            with self._transaction() as db:
                query = f"SELECT {_COLUMNS} FROM timeline WHERE {where} ORDER BY start_ms DESC LIMIT ?"
                rows, names = (
                    np.fromiter(db.execute(query, [*_span(since_ms, until_ms), latest]), _ROW)[::-1],
                    _names(db),
                )
        return Timeline(rows["start"], rows["length"], rows["cluster"], rows["confidence"], rows["voters"], names)

    def history(self, since_ms: int | None, until_ms: int | None) -> tuple[Array, Array, Array]:
        """Each window's start, its cluster, and the retired state that it was last in or -1."""
        with self._transaction() as db:
            query = "SELECT start_ms, cluster, former FROM timeline WHERE start_ms BETWEEN ? AND ? ORDER BY 1"
            rows = np.fromiter(db.execute(query, _span(since_ms, until_ms)), np.dtype((np.int64, 3)))
        return rows[:, 0], rows[:, 1], rows[:, 2]

    def current(self) -> Window | None:
        """The newest window that is decided."""
        with self._transaction() as db:
            query = f"SELECT {_COLUMNS} FROM timeline WHERE cluster != ? ORDER BY start_ms DESC LIMIT 1"
            row = db.execute(query, [UNDECIDED]).fetchone()
            return None if row is None else _window(row, _names(db))

    def states(self, *, retired_too: bool = False) -> dict[int, str | None]:
        """The name, if any, of each state of the last run with windows."""
        if not self.exists:
            return {}
        with self._transaction() as db:
            return dict(db.execute("SELECT number, name FROM states WHERE in_use OR ? ORDER BY 1", [retired_too]))

    def name(self, number: int, name: str) -> None:
        """An empty name takes the name away."""
        name = name.strip()
        if len(name) > _MAX_NAME_CHARS or not name.isprintable():
            raise InputError(f"A name must be at most {_MAX_NAME_CHARS} printable characters.")
        if number not in self.states(retired_too=True):
            known = listed(map(str, self.states()), 20)
            way_out = f"The clusters are {known}." if known else "Do a run with --window first."
            raise InputError(f"There is no cluster {number} to name. {way_out}")
        with self._transaction() as db:
            db.execute("UPDATE states SET name = ? WHERE number = ?", [name or None, number])

    def prune(self, before_ms: int) -> int:
        """Delete the windows that end by that time, and say how many they were."""
        if not self.exists:
            return 0
        with self._transaction() as db:
            n_pruned = db.execute("DELETE FROM timeline WHERE start_ms + length_ms <= ?", [before_ms]).rowcount
            # A node that comes back must not fill in what the others' votes are gone from.
            if plan := _plan(db):
                db.execute("UPDATE live_places SET next_window = max(next_window, ?)", [before_ms // plan.window_ms])
        self._database.shrink()
        return n_pruned

    def live_plan(self) -> LivePlan | None:
        with self._transaction() as db:
            return _plan(db)

    def stop_live(self) -> None:
        with self._transaction() as db:
            _set_plan(db, None)

    def places(self) -> dict[str, int]:
        """The first window that each node has yet to rate."""
        with self._transaction() as db:
            return dict(db.execute("SELECT node, next_window FROM live_places"))

    def add_votes(
        self, plan: LivePlan, node: str, stop: int, votes: Mapping[int, Array], decide: Decide
    ) -> list[tuple[Window, bool]]:
        """Add a node's votes, by window number, and move its place to `stop`.

        Returns those windows as they now stand, each with whether its state has changed.
        Votes before its place are already in the sums, so each counts once however often it is sent.
        """
        windows = []
        with self._transaction() as db:
            if _plan(db) != plan:
                return []
            (place,) = db.execute("SELECT next_window FROM live_places WHERE node = ?", [node]).fetchone()
            db.execute("UPDATE live_places SET next_window = ? WHERE node = ?", [max(place, stop), node])
            names = _names(db)
            for number, sums in ((number, sums) for number, sums in votes.items() if number >= place):
                start_ms = number * plan.window_ms
                found = db.execute("SELECT sums, cluster FROM timeline WHERE start_ms = ?", [start_ms]).fetchone()
                earlier, state = found or (None, UNDECIDED)
                total = sums + np.frombuffer(earlier, "<u4") if earlier else sums
                row = start_ms, plan.window_ms, *decide(total)
                db.execute("REPLACE INTO timeline VALUES (?, ?, ?, ?, ?, -1, ?)", [*row, total.astype("<u4").tobytes()])
                windows.append((_window(row, names), row[2] != state))
        return windows


def enter_run(db: sqlite3.Connection, outcome: Outcome, live: LivePlan | None) -> None:
    """Make a run's clusters the states, and its windows the timeline's, up to where live labelling takes over."""
    assert outcome.options.period and outcome.ids and outcome.voters is not None  # noqa: PT018
    window_ms = outcome.options.period.window_ms
    db.execute("UPDATE states SET in_use = 0")
    db.executemany(
        "INSERT INTO states VALUES (?, ?, 1) "
        "ON CONFLICT DO UPDATE SET in_use = 1, name = coalesce(name, excluded.name)",
        [(number, outcome.names.get(number)) for number in outcome.clusters],
    )
    if live:
        _set_plan(db, live)
    starts_ms = window_numbers(outcome.ids, window_ms) * window_ms
    end_ms = int(starts_ms[-1]) + window_ms
    if plan := _plan(db):
        end_ms = min(end_ms, plan.first * plan.window_ms)
    retired = "cluster IN (SELECT number FROM states WHERE NOT in_use)"
    former = dict(db.execute(f"SELECT start_ms, iif({retired}, cluster, former) AS was FROM timeline WHERE was >= 0"))
    db.execute(
        "DELETE FROM timeline WHERE start_ms + length_ms > ? AND start_ms < ?",
        [int(starts_ms[0]), _EVER_MS if live else end_ms],
    )
    kept = starts_ms + window_ms <= end_ms
    columns = starts_ms, outcome.labels, np.nan_to_num(outcome.confidence()), outcome.voters
    starts, *rest = (column[kept].tolist() for column in columns)
    rows = zip(starts, repeat(window_ms), *rest, (former.get(start, -1) for start in starts))
    db.executemany("INSERT INTO timeline VALUES (?, ?, ?, ?, ?, ?, NULL)", rows)


def _span(since_ms: int | None, until_ms: int | None) -> tuple[int, int]:
    return -_EVER_MS if since_ms is None else since_ms, _EVER_MS if until_ms is None else until_ms


def _window(row: tuple[int, int, int, float, int], names: Mapping[int, str]) -> Window:
    return Window.of(*row, names)


def _names(db: sqlite3.Connection) -> dict[int, str]:
    return dict(db.execute("SELECT number, name FROM states WHERE name IS NOT NULL"))


def _plan(db: sqlite3.Connection) -> LivePlan | None:
    row = db.execute("SELECT plan FROM live").fetchone()
    return None if row is None else msgspec.msgpack.decode(row[0], type=LivePlan)


def _set_plan(db: sqlite3.Connection, plan: LivePlan | None) -> None:
    db.execute("DELETE FROM live")
    db.execute("DELETE FROM live_places")
    db.execute("UPDATE timeline SET sums = NULL WHERE sums IS NOT NULL")
    if plan:
        db.execute("INSERT INTO live VALUES (?)", [msgspec.msgpack.encode(plan)])
        db.executemany("INSERT INTO live_places VALUES (?, ?)", zip(plan.weights, repeat(plan.first)))
