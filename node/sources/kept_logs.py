"""What a node has read of its log, kept in its state folder, so that a restart loses no window and no header."""

import asyncio
import logging
import pickle
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.cursor import Cursor
from treevote.files.logs.log import Log
from treevote.files.logs.options import LogOptions
from treevote.runtime.host import Compute
from treevote.windows.recipe import Recipe
from treevote.windows.summaries import Channel

logger = logging.getLogger(__name__)

Completed = list[tuple[Channel, Array]]

_FILE = "windows-1.db"  # the number changes with the fields of a summary
_TABLES = """
CREATE TABLE IF NOT EXISTS readings (key TEXT PRIMARY KEY, path TEXT, start BLOB, maker TEXT, cursor BLOB);
CREATE TABLE IF NOT EXISTS summaries (key TEXT, sensor TEXT, name TEXT, part TEXT, data BLOB);
"""
_Start = tuple[int, Recipe, list[tuple[str, ...]]]  # the length of window, the recipe and the headers
# Rows that were read since the last saving are read again after a restart, so an SD card is spared more writes.
_EVERY_S = 30.0


class KeptLogs:
    """A node that cannot write here goes on, and tries again later."""

    def __init__(self, folder: Path, path: Path, reading: ReadOptions, options: LogOptions, compute: Compute) -> None:
        self._file, self._path, self._options = folder / _FILE, path, options
        self._maker = f"{version('treevote')} {reading} {options}"
        self._compute, self._lock = compute, asyncio.Lock()
        self._unsaved: dict[str, Completed] = {}  # a reading that is not here must be written anew
        self._saved_at_s: dict[str, float] = {}
        self._has_failed = False
        self.keys: list[str] = []  # of the readings to keep

    def load(self) -> list[Log]:
        logs: list[Log] = []
        if self._file.exists():
            self._attempt(lambda database: logs.extend(self._logs(database)))
        self.keys, self._unsaved = [log.key for log in logs], {log.key: [] for log in logs}
        return logs

    async def save(self, log: Log, completed: Completed | None) -> None:
        """`completed` is what the log's history has gained, or None if it has changed otherwise."""
        key, now_s = log.key, asyncio.get_running_loop().time()
        unsaved = self._unsaved.pop(key, None)
        unsaved = None if unsaved is None or completed is None else [*unsaved, *completed]
        if log.earlier is None and (completed is None or now_s - self._saved_at_s.get(key, -np.inf) >= _EVERY_S):
            self._saved_at_s[key] = now_s
            pieces = list(log.history.completed.items()) if unsaved is None else [(c, a.tobytes()) for c, a in unsaved]
            start = msgspec.msgpack.encode((log.cursor.window_ms, log.cursor.recipe, log.cursor.headers))
            reading = key, str(self._path.absolute()), start, self._maker, pickle.dumps(log.cursor)
            write = partial(_write, reading, pieces, [each for each in self.keys if each != key or unsaved is not None])
            async with self._lock:
                unsaved = [] if await self._compute(partial(self._attempt, write)) else None
        if unsaved is not None:
            self._unsaved[key] = unsaved

    def _logs(self, database: sqlite3.Connection) -> Iterator[Log]:
        """A cursor serves only the version and the options that made it. Under others, the files are read afresh."""
        rows = "SELECT key, start, maker, cursor FROM readings WHERE path = ? ORDER BY rowid"
        for key, start, maker, cursor in database.execute(rows, [str(self._path.absolute())]).fetchall():
            window_ms, recipe, headers = msgspec.msgpack.decode(start, type=_Start)
            log = Log(self._path, self._options, Cursor(window_ms, recipe, headers=headers))
            rows = "SELECT sensor, name, part, data FROM summaries WHERE key = ? ORDER BY rowid"
            for *names, data in database.execute(rows, [key]):
                log.history.extend([(channel := Channel(*names), np.frombuffer(data, channel.dtype))])
            if maker == self._maker:
                log.resume(pickle.loads(cursor))
            yield log

    def _attempt(self, work: Callable[[sqlite3.Connection], None]) -> bool:
        """Whether the work was done, as one transaction."""
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._file)) as database, database:
                work(database.executescript(_TABLES).connection)
        except (OSError, sqlite3.Error) as error:
            if not self._has_failed:
                logger.warning("Cannot keep the log's windows in %s: %s", self._file, error)
            self._has_failed = True
        else:
            self._has_failed = False
        return not self._has_failed


def _write(
    reading: tuple[str | bytes, ...],
    pieces: Sequence[tuple[Channel, bytes | bytearray]],
    kept: Sequence[str],
    database: sqlite3.Connection,
) -> None:
    """Add the pieces to a reading, after removing all that is stored under keys that are not `kept`."""
    for key in {key for (key,) in database.execute("SELECT key FROM readings")} - {*kept}:
        database.execute("DELETE FROM readings WHERE key = ?", [key])
        database.execute("DELETE FROM summaries WHERE key = ?", [key])
    rows = ((reading[0], *channel, bytes(data)) for channel, data in pieces if data)
    database.executemany("INSERT INTO summaries VALUES (?, ?, ?, ?, ?)", rows)
    database.execute("INSERT OR REPLACE INTO readings VALUES (?, ?, ?, ?, ?)", reading)
