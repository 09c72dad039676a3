"""What a coordinator keeps, in SQLite: the join secret, the members and the runs. Every change is one transaction."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from treevote.coordinator.store.records import RunRecord
from treevote.errors import BadMessageError, InputError, RunError
from treevote.protocol.outcome import Outcome
from treevote.wire.address import Address
from treevote.wire.codec import decode, encode, unwrap_trusted, wrap
from treevote.wire.messages import Data, Parcel

FORMAT = 1

_PART_BYTES = 8 << 20  # SQLite refuses a value over 1 GB
# Deleting needs room too, so a file of this size is held back for pruning on a full disk.
_RESERVE_BYTES = 2 << 20
_STEP_PAGES = 100  # that the log holds before they go to the database, so that the reserve is enough
_SCHEMA = f"""
BEGIN IMMEDIATE;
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
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Enrolment(NamedTuple):
    name: str
    key: bytes
    address: Address
    data: Data | None
    quiet_s: float  # since the last contact


class Store:
    """In memory if `path` is None. Its methods block, may be called from any thread, and fail with `RunError`."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._lock = path, threading.Lock()
        with self._plain_errors():
            if path and not path.exists():
                path.touch(0o600)
            self._db = sqlite3.connect(path or ":memory:", timeout=60, check_same_thread=False)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found not in (0, FORMAT):
                raise InputError(f"{path} has format {found}, and this treevote reads {FORMAT}. Upgrade treevote.")
            self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;")
            if found == 0:
                self._db.executescript(f"PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; {_SCHEMA}")
            self._db.execute(f"PRAGMA journal_size_limit = {_PART_BYTES}")
            self._db.execute(f"PRAGMA wal_autocheckpoint = {_STEP_PAGES}")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def secret(self) -> bytes:
        """Empty until one is set."""
        with self._transaction() as db:
            return db.execute("SELECT secret FROM join_secret").fetchone()[0]

    def set_secret(self, secret: bytes, revoking: bytes | None = None) -> None:
        with self._transaction() as db:
            db.execute("UPDATE join_secret SET secret = ?", [secret])
            if revoking:
                db.execute("DELETE FROM members WHERE key = ?", [revoking])
                db.execute("INSERT OR IGNORE INTO revoked VALUES (?)", [revoking])

    def revoked(self) -> set[bytes]:
        with self._transaction() as db:
            return {key for (key,) in db.execute("SELECT key FROM revoked")}

    def members(self) -> list[Enrolment]:
        with self._transaction() as db:
            rows = db.execute("SELECT name, key, details, seen FROM members").fetchall()
        members = []
        for name, key, details, seen in rows:
            address, data = decode(details, tuple[Address, Data | None])
            members.append(Enrolment(name, key, address, data, max(time.time() - seen, 0)))
        return members

    def save_member(self, member: Enrolment) -> None:
        row = member.name, member.key, encode((member.address, member.data)), time.time() - member.quiet_s
        with self._transaction() as db:
            db.execute("INSERT OR REPLACE INTO members VALUES (?, ?, ?, ?)", row)

    def begin_run(self, method: str) -> int:
        self.fail_unfinished_runs("Its result could not be stored.")
        with self._transaction() as db:
            query = "INSERT INTO runs (started, state, method) VALUES (?, 'running', ?)"
            return db.execute(query, [time.time(), method]).lastrowid or 0

    def finish_run(self, number: int, outcome: Outcome) -> None:
        data = memoryview(encode(wrap(outcome)))
        parts = (data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES))
        counts = len(outcome.clusters), len(outcome.labels), len(outcome.nodes), len(outcome.excluded)
        with self._transaction() as db:
            db.executemany("INSERT INTO outcomes VALUES (?, ?, ?)", ((number, *part) for part in enumerate(parts)))
            db.execute(
                "UPDATE runs SET state = 'finished', error = NULL, "
                "k = ?, n_objects = ?, n_nodes = ?, n_excluded = ?, seconds = ? WHERE number = ?",
                [*counts, outcome.seconds, number],
            )
        if self._path:
            _hold_reserve(reserve_of(self._path))

    def fail_unfinished_runs(self, error: str) -> None:
        with self._transaction() as db:
            db.execute("UPDATE runs SET state = 'failed', error = ? WHERE state = 'running'", [error])

    def runs(self, limit: int = -1) -> list[RunRecord]:
        """Newest first."""
        with self._transaction() as db:
            rows = db.execute("SELECT * FROM runs ORDER BY number DESC LIMIT ?", [limit]).fetchall()
        return [RunRecord(number, datetime.fromtimestamp(started, UTC), *rest) for number, started, *rest in rows]

    def outcome(self, number: int | None = None) -> Outcome:
        """The result of a run, by default of the latest that finished."""
        with self._transaction() as db:
            if number is None:
                (number,) = db.execute("SELECT max(number) FROM runs WHERE state = 'finished'").fetchone()
                if number is None:
                    raise InputError("No run has finished yet.")
            wanted = [number if 0 < number < 2**63 else 0]
            run = db.execute("SELECT state, error FROM runs WHERE number = ?", wanted).fetchone()
            data = b"".join(p for (p,) in db.execute("SELECT data FROM outcomes WHERE run = ? ORDER BY part", wanted))
        if run is None:
            raise InputError(f"There is no run {number}. `treevote runs` lists those that are kept.")
        if run[0] != "finished":
            raise InputError(f"Run {number} has no result. {run[1] or 'It is still running.'}")
        try:
            return unwrap_trusted(decode(data, Parcel), Outcome)
        except BadMessageError as error:
            raise RunError(f"Run {number} in {self._path} is damaged: {error}.") from None

    def prune(self, keep: int) -> int:
        """Delete what is older than the newest `keep` finished runs, and say how many runs that was."""
        with self._transaction() as db:
            finished = [n for (n,) in db.execute("SELECT number FROM runs WHERE state = 'finished' ORDER BY 1 DESC")]
            oldest_kept = min(finished[:keep], default=0) if keep else 2**63 - 1
            n_pruned = db.execute("DELETE FROM runs WHERE number < ? AND state != 'running'", [oldest_kept]).rowcount
        with self._transaction() as db:
            for _ in range(0, db.execute("PRAGMA freelist_count").fetchone()[0], _STEP_PAGES):
                db.executescript(f"PRAGMA incremental_vacuum({_STEP_PAGES})")
            db.executescript("PRAGMA wal_checkpoint(TRUNCATE)")
        return n_pruned

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._plain_errors(), self._db:
            yield self._db

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if name == "SQLITE_FULL":
                raise RunError(
                    f"The disk that holds {self._path} is full. Free space, or prune old runs (`treevote runs`)."
                ) from None
            hint = " Is the disk full?" if name.startswith("SQLITE_IOERR") else ""
            raise RunError(f"Cannot use {self._path}: {getattr(error, 'strerror', None) or error}.{hint}") from None


def reserve_of(path: Path) -> Path:
    """The file to delete when the store at `path` has no room to be pruned. A finished run puts it back."""
    return path.with_suffix(".reserve")


def _hold_reserve(reserve: Path) -> None:
    """All of it or none, so that it never takes the last free bytes."""
    try:
        if not reserve.exists():
            reserve.touch(0o600)
            reserve.write_bytes(bytes(_RESERVE_BYTES))
    except OSError:
        with suppress(OSError):
            reserve.unlink()
