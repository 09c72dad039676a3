"""Every format that the store has had. Step `n` takes format `n` to `n + 1`; a released step never changes."""

import sqlite3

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
            db.executescript(f"BEGIN IMMEDIATE; {STEPS[number]} PRAGMA user_version = {number + 1}; COMMIT;")
