"""The SQLite file: opening it, its transactions, its errors in plain words, and giving space back."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from treevote.coordinator.store.migrations import FORMAT, format_of, migrate
from treevote.errors import InputError, RunError

PART_BYTES = 8 << 20  # SQLite refuses a value over 1 GB
# Deleting needs room too, so a file of this size is held back for pruning on a full disk.
_RESERVE_BYTES = 2 << 20
_STEP_PAGES = 100  # that the log holds before they go to the database, so that the reserve is enough


class Database:
    """In memory if `path` is None. It may be used from any thread, and fails with `RunError`.

    Only the holder of the state folder's lock `may_migrate`. For others, an older format stays as it is.
    """

    def __init__(self, path: Path | None, may_migrate: bool) -> None:
        self.path, self._lock = path, threading.Lock()
        with self._plain_errors():
            if path and not path.exists():
                path.touch(0o600)
            self._db = sqlite3.connect(path or ":memory:", timeout=60, check_same_thread=False)
            try:
                self._prepare(may_migrate)
            except BaseException:
                self._db.close()
                raise

    def _prepare(self, may_migrate: bool) -> None:
        if (found := format_of(self._db)) > FORMAT:
            raise InputError(f"{self.path} has format {found}, and this treevote reads {FORMAT}. Upgrade treevote.")
        self._db.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;")
        if may_migrate:
            migrate(self._db)
        self.format = format_of(self._db)
        self._db.execute(f"PRAGMA journal_size_limit = {PART_BYTES}")
        self._db.execute(f"PRAGMA wal_autocheckpoint = {_STEP_PAGES}")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._plain_errors(), self._db:
            yield self._db

    def check_writable(self) -> None:
        """Write one page, and change nothing."""
        with self.transaction() as db:
            db.execute(f"PRAGMA user_version = {self.format}")

    def shrink(self) -> None:
        with self.transaction() as db:
            for _ in range(0, db.execute("PRAGMA freelist_count").fetchone()[0], _STEP_PAGES):
                db.executescript(f"PRAGMA incremental_vacuum({_STEP_PAGES})")
            db.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    def hold_reserve(self) -> None:
        """All of it or none, so that it never takes the last free bytes."""
        if self.path and not (reserve := reserve_of(self.path)).exists():
            try:
                reserve.touch(0o600)
                reserve.write_bytes(bytes(_RESERVE_BYTES))
            except OSError:
                with suppress(OSError):
                    reserve.unlink()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if name == "SQLITE_FULL":
                raise RunError(
                    f"The disk that holds {self.path} is full. Free space, or prune old runs (`treevote runs`)."
                ) from None
            hint = " Is the disk full?" if name.startswith("SQLITE_IOERR") else ""
            raise RunError(f"Cannot use {self.path}: {getattr(error, 'strerror', None) or error}.{hint}") from None


def reserve_of(path: Path) -> Path:
    """The file to delete when the store at `path` has no room to be pruned. A finished run puts it back."""
    return path.with_suffix(".reserve")
