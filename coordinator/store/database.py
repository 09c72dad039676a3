"""The SQLite file: opening it, its transactions, its errors in plain words, and giving space back."""

import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from treevote.coordinator.store.migrations import FORMAT, format_of, migrate
from treevote.errors import InputError, RunError

PART_BYTES = 8 << 20  # SQLite refuses a value over 1 GB
# Deleting needs room too, so a file of this size is held back for pruning on a full disk.
_RESERVE_BYTES = 2 << 20
_STEP_PAGES = 100  # that the log holds before they go to the database, so that the reserve is enough


class Database:
    """In memory if `path` is None. It may be used from any thread, and fails with `RunError`.

    Only the holder of the state folder's lock is its writer. For others the file stays as it is, in any format.
    """

    def __init__(self, path: Path | None, is_writer: bool) -> None:
        self.path, self._lock = path, threading.RLock()
        self._is_in_transaction = False
        with self._plain_errors(), ExitStack() as opened:
            self._db = self._for_reading(path, opened) if path and not is_writer else self._for_writing(opened)
            self._opened = opened.pop_all()

    def _for_writing(self, opened: ExitStack) -> sqlite3.Connection:
        if self.path and not self.path.exists():
            self.path.touch(0o600)
        db = self._connect(self.path or ":memory:", opened)
        db.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;")
        migrate(db)
        db.executescript(f"PRAGMA journal_size_limit = {PART_BYTES}; PRAGMA wal_autocheckpoint = {_STEP_PAGES};")
        return db

    def _for_reading(self, path: Path, opened: ExitStack) -> sqlite3.Connection:
        try:
            db = self._connect(path, opened)
        except sqlite3.OperationalError:
            # SQLite makes files beside a store that it reads, which a backup's read-only folder does not allow.
            folder = Path(opened.enter_context(tempfile.TemporaryDirectory()))
            for each in filter(Path.exists, (path, Path(f"{path}-wal"))):
                shutil.copyfile(each, folder / each.name)
            db = self._connect(folder / path.name, opened)
        if format_of(db) < FORMAT:
            db.backup(db := self._connect("", opened))
            migrate(db)
        db.execute("PRAGMA query_only = ON")
        return db

    def _connect(self, path: Path | str, opened: ExitStack) -> sqlite3.Connection:
        db = opened.enter_context(closing(sqlite3.connect(path, timeout=60, check_same_thread=False)))
        if (found := format_of(db)) > FORMAT:
            raise InputError(f"{self.path} has format {found}, and this treevote reads {FORMAT}. Upgrade treevote.")
        return db

    def close(self) -> None:
        with self._lock:
            self._opened.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """One that is opened within another is a part of it."""
        with self._lock, self._plain_errors(), ExitStack() as outermost:
            if not self._is_in_transaction:
                outermost.enter_context(self._db)
                outermost.callback(setattr, self, "_is_in_transaction", False)
                self._is_in_transaction = True
            yield self._db

    def check_writable(self) -> None:
        """Write one page, and change nothing."""
        with self.transaction() as db:
            db.execute(f"PRAGMA user_version = {FORMAT}")

    def shrink(self) -> None:
        with self.transaction() as db:
            for _ in range(0, db.execute("PRAGMA freelist_count").fetchone()[0], _STEP_PAGES):
                db.executescript(f"PRAGMA incremental_vacuum({_STEP_PAGES})")
            db.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    def hold_reserve(self) -> None:
        """All of it or none, so that it never takes the last free bytes."""
        if self.path and not (reserve := _reserve_of(self.path)).exists():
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


def make_room(path: Path) -> None:
    """Give up the reserve if the store at `path` has no room to be pruned. A finished run puts it back."""
    with suppress(OSError):
        if shutil.disk_usage(path).free < 2 * _RESERVE_BYTES:
            _reserve_of(path).unlink()


def _reserve_of(path: Path) -> Path:
    return path.with_suffix(".reserve")
