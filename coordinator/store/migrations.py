"""Every format that the store has had. Step `n` takes format `n` to `n + 1`; a released step never changes."""

import sqlite3

import msgspec
import numpy as np

from treevote.coordinator.store.records import LivePlan
from treevote.views.decision import UNDECIDED, Rule

_RULE_WINDOWS = 100_000

STEPS = [
    """
    CREATE TABLE join_secret (secret BLOB NOT NULL);
    INSERT INTO join_secret VALUES (x'');
    CREATE TABLE members (name TEXT PRIMARY KEY, key BLOB NOT NULL UNIQUE, details BLOB NOT NULL, seen REAL NOT NULL);
    CREATE TABLE revoked (key BLOB PRIMARY KEY);
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY AUTOINCREMENT, started REAL NOT NULL, state TEXT NOT NULL, method TEXT NOT NULL,
        k INTEGER, n_objects INTEGER, n_nodes INTEGER, n_excluded INTEGER, seconds REAL, error TEXT
    );
    CREATE TABLE outcomes (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, part INTEGER NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (run, part)
    );
    """,
    """
    CREATE TABLE states (number INTEGER PRIMARY KEY, name TEXT, in_use INTEGER NOT NULL);
    CREATE TABLE timeline (
        start_ms INTEGER PRIMARY KEY, length_ms INTEGER NOT NULL, cluster INTEGER NOT NULL, confidence REAL NOT NULL,
        voters INTEGER NOT NULL, former INTEGER NOT NULL, sums BLOB
    );
    CREATE TABLE live (plan BLOB NOT NULL);
    CREATE TABLE live_places (node TEXT PRIMARY KEY, next_window INTEGER NOT NULL);
    """,
    """
    ALTER TABLE states ADD COLUMN id INTEGER;
    UPDATE states SET id = number;
    UPDATE timeline SET sums = NULL WHERE sums IS NOT NULL;
    CREATE TABLE sums (number INTEGER PRIMARY KEY, sums BLOB NOT NULL);
    CREATE TABLE ratings (number INTEGER, node TEXT, rating BLOB NOT NULL, PRIMARY KEY (number, node)) WITHOUT ROWID;
    CREATE TABLE examples (name TEXT NOT NULL, since_ms INTEGER NOT NULL, until_ms INTEGER NOT NULL);
    CREATE TABLE run_details (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, details BLOB NOT NULL);
    """,
]
FORMAT = len(STEPS)


def format_of(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def migrate(db: sqlite3.Connection) -> None:
    """Each step is one transaction, so a failure leaves the store whole in the format before it."""
    if format_of(db) == 0:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;")
    for number in range(format_of(db), len(STEPS)):
        with db:
            db.executescript(f"BEGIN IMMEDIATE; {STEPS[number]} PRAGMA user_version = {number + 1};")
            if number == 2:
                _carry_on_live(db)


def _carry_on_live(db: sqlite3.Connection) -> None:
    """Format 2's labelling goes on after its last decided window, with models that the nodes rebuild."""
    for (data,) in db.execute("SELECT plan FROM live").fetchall():
        old = msgspec.msgpack.decode(data)
        query = "SELECT start_ms / length_ms, cluster FROM timeline WHERE length_ms = ? AND cluster != ?"
        found = db.execute(f"{query} ORDER BY start_ms DESC LIMIT ?", [old["window_ms"], UNDECIDED, _RULE_WINDOWS])
        numbers, states = np.fromiter(found, np.dtype((np.int64, 2)))[::-1].T
        rule = Rule.of(old["clusters"], old["weights"], old["quorum"], numbers, states)
        first = int(numbers.max(initial=old["first"] - 1)) + 1
        learnt = int(numbers.min(initial=first)), old["first"]
        plan = LivePlan(old["run"], old["run"], old["window_ms"], learnt, first, rule, old["deliver"], first)
        parts = db.execute("SELECT data FROM outcomes WHERE run = ? ORDER BY part", [old["run"]])
        if parcel := b"".join(part for (part,) in parts):
            excluded = msgspec.msgpack.decode(msgspec.msgpack.decode(parcel)[0])["excluded"]
            plan.unwanted.extend(each["name"] for each in excluded if each["reason"].startswith("its weight is zero"))
        db.execute("UPDATE live SET rowid = 1, plan = ?", [msgspec.msgpack.encode(plan)])
        db.execute("UPDATE live_places SET next_window = ?", [first])
