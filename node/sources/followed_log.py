"""A growing log, as a daemon follows it: the windows stay here, and a child process reads the new lines."""

import asyncio
import math
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.cursor import Cursor, History, NoTimeError, Progress, Version, versions_of
from treevote.files.logs.options import LogOptions
from treevote.node.sources.child_process import Child
from treevote.node.sources.discretion import discreetly

# The child costs more memory than the daemon, so it stays only while windows come in quick succession.
_LINGER_S = 8.0
_START_S = 3.0  # a child is started so long before a window's end, to be ready by then
_STALE_S = 90.0
_KEPT_LENGTHS = 2  # that of live labelling, and that of another run


@dataclass
class _Followed:
    history: History
    versions: dict[Path, Version] | None = None  # just before the last reading
    read_at_s: float = 0.0
    error: InputError | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class FollowedLog:
    """While the files are unchanged, each method costs a `stat` of each."""

    def __init__(self, path: Path, reading: ReadOptions, log: LogOptions) -> None:
        self._path, self._reading, self._log = path, reading, log
        self._child, self._child_lock = Child(_LINGER_S), asyncio.Lock()
        self._followed: dict[int | None, _Followed] = {}  # by the length of window, the latest used last
        self._started_at_s = time.monotonic()
        self._polled_at_s = -math.inf  # for a window that may have closed
        self.newest_ms: int | None = None

    async def history(self, window_ms: int | None, *, retry: bool = False) -> History:
        """Up to the last whole line. Without a length, whichever is at hand. With `retry`, a failure is tried again."""
        try:
            return await self._brought_up_to_date(self._of(window_ms), retry)
        finally:
            if time.monotonic() > self._polled_at_s + _LINGER_S:
                await self.rest()

    async def history_when_due(self, window_ms: int) -> History:
        """The same, but not read again while the wall clock and the log agree that no window can have closed."""
        followed = self._of(window_ms)
        cursor, age_s = followed.history.cursor, time.monotonic() - followed.read_at_s
        if cursor.stop is not None and cursor.newest_us is not None and self._has_only_grown(followed, age_s):
            now_s, newest_s, end_s = time.time(), cursor.newest_us / 1e6, (cursor.stop + 1) * window_ms / 1e3
            is_in_step = abs(now_s - age_s - newest_s) < window_ms / 2e3
            if is_in_step and age_s < _STALE_S and max(now_s, newest_s + age_s) + _START_S < end_s:
                return self._checked(followed)
        self._polled_at_s = time.monotonic()
        return await self._brought_up_to_date(followed)

    async def history_of_late(self) -> History:
        """One that may be up to 90 seconds behind: less for a node that has just started, as someone is watching it."""
        followed = self._of(None)
        age_s = time.monotonic() - followed.read_at_s
        if age_s < min(_STALE_S, (time.monotonic() - self._started_at_s) / 4) and self._has_only_grown(followed, age_s):
            return self._checked(followed)
        return await self.history(None)

    async def rest(self) -> None:
        """End the child, so that another can have its memory."""
        async with self._child_lock:
            await self._child.close()

    async def _brought_up_to_date(self, followed: _Followed, retry: bool = False) -> History:
        async with followed.lock:
            versions = self._versions(followed)
            if versions != followed.versions or (retry and followed.error and type(followed.error) is not NoTimeError):
                followed.error = await self._read(followed.history)
                followed.versions, followed.read_at_s = versions, time.monotonic()
        return self._checked(followed)

    def _of(self, window_ms: int | None) -> _Followed:
        if window_ms is None and self._followed:
            return next(reversed(self._followed.values()))
        followed = self._followed.pop(window_ms, None) or _Followed(History(window_ms))
        others = [pair for pair in self._followed.items() if pair[0] is not None]
        self._followed = dict([*others, (window_ms, followed)][-_KEPT_LENGTHS:])
        return followed

    def _versions(self, followed: _Followed) -> dict[Path, Version]:
        versions = versions_of(self._path)
        for place in followed.history.cursor.places:
            if place.path not in versions:
                versions |= versions_of(place.path)  # rotated away, and perhaps still written to
        return versions

    def _has_only_grown(self, followed: _Followed, age_s: float) -> bool:
        """Whether the files are those that were read, and have grown no faster than their sensors write."""
        before, now, cursor = followed.versions, self._versions(followed), followed.history.cursor
        if before is None or followed.error or before.keys() != now.keys() or not cursor.places:
            return False
        growth = [now[path].size_bytes - version.size_bytes for path, version in before.items()]
        n_rows = sum(2 + 2e6 * age_s / max(series.step_us, 1) for series in cursor.series.values())
        line_bytes = cursor.places[-1].offset / cursor.places[-1].line
        is_same = all(now[path].inode == version.inode for path, version in before.items())
        return is_same and min(growth, default=0) >= 0 and sum(growth) <= n_rows * line_bytes

    async def _read(self, history: History) -> InputError | None:
        try:
            while True:
                work = partial(_advance, self._path, self._reading, self._log, history.cursor)
                async with self._child_lock:
                    progress = await self._child.call(
                        partial(discreetly, work, self._path, self._reading), f"Reading {self._path}"
                    )
                history.extend(progress)
                if progress.is_done:
                    break
        except InputError as error:
            return error
        newest_us = history.cursor.newest_us
        self.newest_ms = None if newest_us is None or history.cursor.layout.is_in_doubt else newest_us // 1_000
        return None

    def _checked(self, followed: _Followed) -> History:
        if followed.error:
            raise followed.error.with_traceback(None)
        followed.history.cursor.damage.refuse_if_mostly_unreadable(self._path)
        return followed.history


def _advance(path: Path, reading: ReadOptions, log: LogOptions, cursor: Cursor) -> Progress:
    """Runs in the child process."""
    from treevote.files.logs.follow import advance

    return advance(path, reading, log, cursor)
