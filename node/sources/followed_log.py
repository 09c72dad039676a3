"""A growing log, as a daemon follows it: the windows stay here, and a child process reads the new lines."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.cursor import Cursor, Version, versions_of
from treevote.files.logs.layout import NoTimeError
from treevote.files.logs.log import SURVEY_MS, Log
from treevote.files.logs.options import LogOptions
from treevote.node.sources import child_work
from treevote.node.sources.child_process import Child, NoChild
from treevote.node.sources.kept_logs import Completed, KeptLogs
from treevote.protocol.job import Period
from treevote.views.features import Features
from treevote.windows.history import History
from treevote.windows.recipe import Recipe
from treevote.wire.threads import in_thread

T = TypeVar("T")

# The child costs more memory than the daemon, so it stays only while windows come in quick succession.
_LINGER_S = 8.0
_START_S = 3.0  # a child is started so long before a window's end, to be ready by then
_STALE_S = 90.0
_WRITING_S = 2.0  # that a logger may take to write a row, before the clock closes its window
_KEPT_READINGS = 2  # that of live labelling, and that of another run


@dataclass
class _Followed:
    log: Log
    versions: dict[Path, Version] | None = None  # just before the last reading
    read_at_s: float = -math.inf
    seen_us: int = 0  # every row that was written by this time of day has been read
    first_us: int = 0  # from which live votes were last asked for
    asked_at_s: float = -math.inf
    error: InputError | None = None
    answer: tuple[object, tuple[Features, int]] | None = None  # the last live one, and what it depends on
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class FollowedLog:
    """While the files are unchanged, each method but `learn` costs a `stat` of each."""

    def __init__(self, path: Path, reading: ReadOptions, options: LogOptions, in_process: bool = False) -> None:
        self._path, self._reading, self._options = path, reading, options
        self._new_child, self._compute = (NoChild, _at_once) if in_process else (Child, in_thread)
        self._child, self._child_lock = self._new_child(_LINGER_S), asyncio.Lock()
        self._followed: dict[str, _Followed] = {}  # the latest used last
        self._folder: Path | None = None
        self._kept: KeptLogs | None = None
        self._suggested: tuple[Cursor | None, Recipe] = None, Recipe()
        self._clock: Callable[[], float] = time.time
        self._started_at_s: float | None = None
        self._polled_at_s = -math.inf  # for a window that may have closed
        self.newest_ms: int | None = None

    def attach(self, folder: Path, clock: Callable[[], float]) -> None:
        self._clock, self._kept = clock, KeptLogs(folder, self._path, self._reading, self._options, self._compute)
        self._folder = folder
        self._followed = {log.key: _Followed(log) for log in self._kept.load()}

    async def latest(self, *, may_lag: bool = False, retry: bool = False) -> Log:
        """The log as it was last asked for, up to its last whole line. With `retry`, a failure is tried again.

        It `may_lag` by up to 90 seconds: less on a node that has just started, since someone is watching it.
        """
        followed = next(reversed(self._followed.values()), None) or await self._of(SURVEY_MS, Recipe())
        self._started_at_s = _now_s() if self._started_at_s is None else self._started_at_s
        if not (may_lag and self._has_only_grown(followed, min(_STALE_S, (_now_s() - self._started_at_s) / 4))):
            try:
                await self._catch_up(followed, retry)
            finally:
                if _now_s() > self._polled_at_s + _LINGER_S:
                    await self._rest()
        return _checked(followed)

    async def learn(self, period: Period) -> Features:
        """The period's windows under a new recipe, as `cluster` would find them in the same files."""
        cursor, earlier = await self._start(period.window_ms, Recipe())
        files = self._path, self._reading, self._options, self._folder
        work = partial(child_work.learn, files, cursor, period, self._now_us(), earlier)
        features, log = await self.call(work, "Reading")
        async with (followed := self._keep(_Followed(log))).lock:
            await self._save(followed, None)
        return features

    async def proposal(self, period: Period) -> int:
        return (await self.latest(retry=True)).proposal(period, self._now_us())

    async def windows(self, window_ms: int, first: int, stored: bytes) -> tuple[Features, int]:
        """The log is not read again while its open window is the one that the clock is in."""
        recipe = _recipe_of(stored)
        followed, first_us = await self._of(window_ms, recipe), 1_000 * window_ms * first
        if (whole_since_us := followed.log.cursor.whole_since_us) is not None and first_us < whole_since_us:
            followed = self._keep(await self._new(window_ms, recipe))
        followed.first_us, followed.asked_at_s = first_us, _now_s()
        lead_s = _START_S if window_ms > 1_000 * _LINGER_S else 0
        # Rows that are dated ahead may have closed windows whose own rows are yet to come.
        now, soon = (1_000 * (self._clock() + ahead_s) // window_ms for ahead_s in (0, lead_s))
        is_early = followed.answer and now == soon == followed.answer[1][1]
        if not (is_early and self._has_only_grown(followed, _STALE_S)):
            self._polled_at_s = _now_s()
            await self._catch_up(followed)
        log, now_us, seen_us = _checked(followed), self._now_us(), followed.seen_us - round(1e6 * _WRITING_S)
        asked = first, stored, followed.read_at_s, now_us // log.history.window_us, seen_us // log.history.window_us
        if followed.answer is None or followed.answer[0] != asked:
            log.refuse_doubt()
            followed.answer = asked, log.since(first, recipe if recipe.uses else log.plain(), now_us, seen_us)
        return followed.answer[1]

    def recipe_of(self, log: Log) -> Recipe:
        """The one that the log is read by or, before any run, the one that its rows so far suggest."""
        if not log.cursor.recipe.uses and self._suggested[0] is not log.cursor:
            self._suggested = log.cursor, log.decide(Period(log.cursor.window_ms), self._now_us())
        return log.cursor.recipe if log.cursor.recipe.uses else self._suggested[1]

    async def call(self, work: Callable[[], T], doing: str) -> T:
        """Do work in a child of its own, which has the reader's memory."""
        await self._rest()
        return await self._new_child().call(work, f"{doing} {self._path}")

    async def _rest(self) -> None:
        async with self._child_lock:
            await self._child.close()

    def _now_us(self) -> int:
        return round(1e6 * self._clock())

    async def _of(self, window_ms: int, recipe: Recipe) -> _Followed:
        followed = self._followed.get(Log.key_of(window_ms, recipe)) or await self._new(window_ms, recipe)
        followed.log.cursor.recipe = recipe
        return self._keep(followed)

    async def _new(self, window_ms: int, recipe: Recipe) -> _Followed:
        return _Followed(Log(self._path, self._options, *await self._start(window_ms, recipe)))

    async def _start(self, window_ms: int, recipe: Recipe) -> tuple[Cursor, History | None]:
        """A cursor that knows the log's files and header, and the latest reading that had windows of this length."""
        for followed in list(self._followed.values()):
            # Only a reading that knows the old files can tell where they have been rotated to.
            await self._catch_up(followed, retry=True)
        logs = [followed.log for followed in reversed(self._followed.values())]
        cursor = replace(logs[0].cursor.afresh() if logs else Cursor(window_ms), window_ms=window_ms, recipe=recipe)
        alike = [log.earlier or log.history for log in logs if log.cursor.window_ms == window_ms]
        if alike:
            return cursor, alike[0]
        # Kept windows of another length are of no use, so the files that were rotated away are read again.
        return replace(cursor, rotated=[*cursor.finished, *cursor.rotated]), None

    def _keep(self, followed: _Followed) -> _Followed:
        key = followed.log.key
        others = [pair for pair in self._followed.items() if pair[0] != key]
        self._followed = dict([*others, (key, followed)][-_KEPT_READINGS:])
        if self._kept:
            self._kept.keys = list(self._followed)
        return followed

    def _versions(self, followed: _Followed) -> dict[Path, Version]:
        versions = versions_of(self._path)
        for place in followed.log.cursor.places:
            if place.path not in versions:
                versions |= versions_of(place.path)  # rotated away, and perhaps still written to
        return versions

    def _has_only_grown(self, followed: _Followed, within_s: float) -> bool:
        """Whether the files were read this lately, and are still the same ones."""
        before, now = followed.versions, self._versions(followed)
        if before is None or followed.error or before.keys() != now.keys() or _now_s() - followed.read_at_s >= within_s:
            return False
        return all(
            now[path].inode == old.inode and now[path].size_bytes >= old.size_bytes for path, old in before.items()
        )

    async def _catch_up(self, followed: _Followed, retry: bool = False) -> None:
        async with followed.lock:
            seen_us, versions = self._now_us(), self._versions(followed)
            if versions != followed.versions or (retry and followed.error and type(followed.error) is not NoTimeError):
                try:
                    await self._read(followed)
                    followed.error = None
                except InputError as error:
                    followed.error = error
                followed.versions, followed.read_at_s, followed.answer = versions, _now_s(), None
            followed.seen_us = seen_us

    async def _read(self, followed: _Followed) -> None:
        log, is_done = followed.log, False
        while not is_done:
            async with self._child_lock:
                work = partial(child_work.advance, self._path, self._reading, self._options, log.cursor)
                step = await self._child.call(work, f"Reading {self._path}")
            is_rebuilt = step.is_fresh or log.earlier is not None
            log.take(step, self._now_us())
            await self._save(followed, None if is_rebuilt else step.completed)
            is_done = step.is_done
        last_us = log.cursor.last_us
        self.newest_ms = None if last_us is None or log.cursor.layout.question(None) else last_us // 1_000

    async def _save(self, followed: _Followed, completed: Completed | None) -> None:
        log = followed.log
        is_live = _now_s() < followed.asked_at_s + _STALE_S
        is_trimmed = log.trim(followed.first_us) if is_live else log.trim()
        if self._kept and self._followed.get(log.key) is followed:
            await self._kept.save(log, None if is_trimmed else completed)


async def _at_once(work: Callable[[], T]) -> T:
    return work()


def _now_s() -> float:
    return asyncio.get_running_loop().time()


def _checked(followed: _Followed) -> Log:
    if followed.error:
        raise followed.error.with_traceback(None)
    followed.log.cursor.damage.refuse_if_mostly_unreadable(followed.log.path)
    return followed.log


_recipe_of = lru_cache(2)(Recipe.from_bytes)
