"""The stored timeline: each window's state, the states' names, and the examples that a person has taught."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from treevote.coordinator.store.database import Database
from treevote.ensemble.clustering import Array
from treevote.errors import InputError, Option
from treevote.phrases import listed
from treevote.protocol.timeline import Example, Timeline, Window
from treevote.views.decision import UNDECIDED

_MAX_NAME_CHARS = 100
_MAX_EXAMPLES = 10_000
_COLUMNS = "start_ms, length_ms, cluster, confidence, voters"
_ROW = np.dtype([("start", "i8"), ("length", "i8"), ("cluster", "i8"), ("confidence", "f8"), ("voters", "i8")])
_EVER_MS = 2**62


class TimelineStore:
    def __init__(self, database: Database) -> None:
        self._transaction = database.transaction

    def between(self, since_ms: int | None = None, until_ms: int | None = None, latest: int = -1) -> Timeline:
        """The windows that lie wholly within these times, or only the `latest` of them."""
        with self._transaction() as db:
            return windows_between(db, since_ms, until_ms, latest)

    def history(self, since_ms: int | None, until_ms: int | None) -> tuple[Array, Array, Array]:
        """Each window's middle, its cluster, and the retired state that it was last in or -1."""
        query = "SELECT start_ms + length_ms / 2, cluster, former FROM timeline WHERE start_ms BETWEEN ? AND ?"
        with self._transaction() as db:
            found = db.execute(f"{query} ORDER BY start_ms", _span(since_ms, until_ms))
            rows = np.fromiter(found, np.dtype((np.int64, 3)))
        return rows[:, 0], rows[:, 1], rows[:, 2]

    def latest_of(self, cluster: int, until_ms: int | None, limit: int) -> Array:
        """The start and end of a state's latest windows, newest first, shape (n, 2)."""
        query = "SELECT start_ms, start_ms + length_ms FROM timeline WHERE cluster = ? AND start_ms < ?"
        with self._transaction() as db:
            found = db.execute(f"{query} ORDER BY 1 DESC LIMIT ?", [cluster, _span(None, until_ms)[1], limit])
            return np.fromiter(found, np.dtype((np.int64, 2)))

    def end_of_other_lengths(self, length_ms: int, now_ms: int) -> int:
        """When the last window of another length ends, of those that have begun."""
        query = "SELECT coalesce(max(start_ms + length_ms), ?) FROM timeline WHERE length_ms != ? AND start_ms <= ?"
        with self._transaction() as db:
            return db.execute(query, [-_EVER_MS, length_ms, now_ms]).fetchone()[0]

    def current(self, now_ms: int | None = None) -> Window | None:
        """The newest window that is decided and has begun."""
        query = f"SELECT {_COLUMNS} FROM timeline WHERE cluster != ? AND start_ms <= ? ORDER BY start_ms DESC LIMIT 1"
        with self._transaction() as db:
            row = db.execute(query, [UNDECIDED, _span(None, now_ms)[1]]).fetchone()
            return None if row is None else window_of(row, names_in(db))

    def states(self, *, retired_too: bool = False) -> dict[int, str | None]:
        """The name, if any, of each state of the run that entered the timeline last."""
        with self._transaction() as db:
            return dict(db.execute("SELECT number, name FROM states WHERE in_use OR ? ORDER BY 1", [retired_too]))

    def name(self, number: int, name: str) -> None:
        """An empty name takes the name away."""
        name = _checked(name)
        if number not in self.states(retired_too=True):
            known = listed(map(str, self.states()), 20)
            way_out = f"The clusters are {known}." if known else "Do a run with {window} first."
            raise InputError(f"There is no cluster {number} to name. {way_out}", window=Option("window"))
        with self._transaction() as db:
            db.execute("UPDATE states SET name = ? WHERE number = ?", [name or None, number])

    def examples(self, since_ms: int | None = None, until_ms: int | None = None) -> list[Example]:
        """Those that overlap these times, in the order that they were taught."""
        query = "SELECT name, since_ms, until_ms FROM examples WHERE until_ms > ? AND since_ms < ? ORDER BY rowid"
        with self._transaction() as db:
            return [Example(*row) for row in db.execute(query, _span(since_ms, until_ms))]

    def teach(self, example: Example) -> None:
        row = _checked(example.name), example.since_ms, example.until_ms
        if not row[0]:
            raise InputError("An example needs the name of its state.")
        if not -(2**45) <= example.since_ms < example.until_ms < 2**47:
            raise InputError("An example must end after it starts, and lie between the years 900 and 6000.")
        with self._transaction() as db:
            db.execute("DELETE FROM examples WHERE since_ms >= ? AND until_ms <= ?", row[1:])
            if db.execute("SELECT count(*) FROM examples").fetchone()[0] >= _MAX_EXAMPLES:
                raise InputError(f"There are {_MAX_EXAMPLES:,} examples, which is the limit. Forget some first.")
            db.execute("INSERT INTO examples VALUES (?, ?, ?)", row)

    def forget(self, name: str | None, since_ms: int | None, until_ms: int | None) -> int:
        """Delete the examples that have this name and overlap these times, and say how many they were."""
        query = "DELETE FROM examples WHERE name = coalesce(?, name) AND until_ms > ? AND since_ms < ?"
        with self._transaction() as db:
            return db.execute(query, [name and name.strip(), *_span(since_ms, until_ms)]).rowcount


def windows_between(db: sqlite3.Connection, since_ms: int | None, until_ms: int | None, latest: int = -1) -> Timeline:
    where = "start_ms BETWEEN ?1 AND ?2 AND start_ms + length_ms <= ?2"
    query = f"SELECT {_COLUMNS} FROM timeline WHERE {where} ORDER BY start_ms DESC LIMIT ?3"
    rows = np.fromiter(db.execute(query, [*_span(since_ms, until_ms), latest]), _ROW)[::-1]
    return Timeline(rows["start"], rows["length"], rows["cluster"], rows["confidence"], rows["voters"], names_in(db))


def window_of(row: Any, names: Mapping[int, str]) -> Window:
    start_ms, length_ms, cluster, confidence, voters = row
    return Window.of(start_ms, length_ms, cluster, confidence, voters, names)


def names_in(db: sqlite3.Connection) -> dict[int, str]:
    return dict(db.execute("SELECT number, name FROM states WHERE name IS NOT NULL"))


def write_windows(db: sqlite3.Connection, rows: Iterable[Sequence[float]], quorum: int) -> None:
    """Every window is stored through this. A row holds its start, length, cluster, confidence and voters.

    A stored window gives way only to one of its own length that a quorum voted on, or, while undecided, to more votes.
    """
    db.executemany(
        f"""INSERT INTO timeline ({_COLUMNS}, former) VALUES (?, ?, ?, ?, ?, -1) ON CONFLICT (start_ms) DO UPDATE SET
        former = CASE WHEN cluster IN (SELECT number FROM states WHERE NOT in_use) THEN cluster ELSE former END,
        cluster = excluded.cluster, confidence = excluded.confidence, voters = excluded.voters
        WHERE length_ms = excluded.length_ms AND (excluded.voters >= {quorum:d}
            OR cluster = {UNDECIDED} AND excluded.cluster = {UNDECIDED} AND excluded.voters > voters)""",
        rows,
    )


def reserve_states(db: sqlite3.Connection, numbers: Sequence[int]) -> list[int]:
    """The ids of these states, which outlast any renumbering. A new state is not yet in use."""
    adding = "INSERT OR IGNORE INTO states SELECT ?, NULL, 0, coalesce(max(id), -1) + 1 FROM states"
    db.executemany(adding, zip(numbers))
    ids = dict(db.execute("SELECT number, id FROM states"))
    return [ids[number] for number in numbers]


def enter_run(db: sqlite3.Connection, learnt: Timeline, numbers: Mapping[int, int], quorum: int) -> None:
    """Make a run's clusters the states, and add its windows. `numbers` has each cluster's, by its state's id."""
    _renumber(db, numbers)
    db.execute("UPDATE states SET in_use = 0")
    named = [(learnt.names.get(number), number) for number in numbers.values()]
    db.executemany("UPDATE states SET in_use = 1, name = coalesce(name, ?) WHERE number = ?", named)
    if not len(learnt):
        return
    query = "SELECT start_ms, start_ms + length_ms FROM timeline WHERE length_ms != ? ORDER BY 1"
    others = np.fromiter(db.execute(query, [int(learnt.lengths_ms[0])]), np.dtype((np.int64, 2)))
    n_begun = np.searchsorted(others[:, 0], learnt.starts_ms + learnt.lengths_ms)
    is_free = (learnt.clusters >= 0) & (np.r_[-_EVER_MS, others[:, 1]][n_begun] <= learnt.starts_ms)
    columns = learnt.starts_ms, learnt.lengths_ms, learnt.clusters, learnt.confidence, learnt.voters
    write_windows(db, zip(*(column[is_free].tolist() for column in columns), strict=True), quorum)


def _renumber(db: sqlite3.Connection, wanted: Mapping[int, int]) -> None:
    """Give states these numbers, by id. Their names and windows go along, and a state in the way gets a new number."""
    present, taken = dict(db.execute("SELECT id, number FROM states")), set(wanted.values())
    fresh = count(max([*present.values(), *taken]) + 1)
    moves = {
        old: wanted.get(id_, next(fresh) if old in taken and id_ not in wanted else old) for id_, old in present.items()
    }
    if cases := " ".join(f"WHEN {old:d} THEN {new:d}" for old, new in moves.items() if old != new):
        for column in ("cluster", "former"):
            db.execute(f"UPDATE timeline SET {column} = CASE {column} {cases} ELSE {column} END")
        states = db.execute("SELECT number, name, in_use, id FROM states").fetchall()
        db.execute("DELETE FROM states")
        db.executemany("INSERT INTO states VALUES (?, ?, ?, ?)", [(moves[old], *rest) for old, *rest in states])


def _checked(name: str) -> str:
    name = name.strip()
    if len(name) > _MAX_NAME_CHARS or not name.isprintable():
        raise InputError(f"A name must be at most {_MAX_NAME_CHARS} printable characters.")
    return name


def _span(since_ms: int | None, until_ms: int | None) -> tuple[int, int]:
    return -_EVER_MS if since_ms is None else since_ms, _EVER_MS if until_ms is None else until_ms
