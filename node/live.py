"""A node's part in live labelling: rate each closed window with a stored model, and tell the coordinator."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Holding
from treevote.ensemble.windows import Windows, window_ids, window_numbers
from treevote.errors import InputError, Reader, TreevoteError
from treevote.limits import MAX_OBJECTS
from treevote.node.sources.discretion import Discretion
from treevote.node.sources.source import Source
from treevote.node.state import NodeState
from treevote.protocol.job import Period
from treevote.protocol.timeline import Window
from treevote.runtime.host import Host
from treevote.views.features import Features
from treevote.views.holding import ViewHolding
from treevote.views.model import Model
from treevote.wire.codec import unwrap
from treevote.wire.limits import max_body_bytes
from treevote.wire.messages import (
    AskTime,
    CannotRate,
    Current,
    Follow,
    Lesson,
    LiveCommand,
    NeedsModel,
    Pulse,
    Rated,
    Report,
    as_text,
)
from treevote.wire.tasks import Tasks

_POLL_S = 0.2
_RETRY_S = 5.0
_FRESH_S = 1.5  # that an answer to `AskTime` waits for the log to be read
_BATCH_BYTES = 12_000
_LESSON_S = 60.0  # that the coordinator has to send one
_LAST_RELEARN_S = 3_600.0  # the wait after a lesson that came to nothing doubles up to this
# A model learnt from the timeline must have seen so many windows of the states that make up this share of it.
_WINDOWS_PER_STATE, _KNOWN_SHARE = 5, 0.9

log = logging.getLogger(__name__)


@runtime_checkable
class WindowSource(Protocol):
    async def windows(self, window_ms: int, first: int, recipe: bytes) -> tuple[Features, int]:
        """The closed windows from number `first` on, and the first that is not closed.

        A note of the features says why the window that is due has no vote.
        """


@runtime_checkable
class ProposesLength(Protocol):
    async def proposal(self, period: Period) -> int:
        """A length of window that suits the log, in milliseconds."""


@runtime_checkable
class KeepsWindows(Protocol):
    def attach(self, folder: Path, clock: Callable[[], float]) -> None:
        """Keep what was read in this folder, and tell the time of day by this clock."""


class LiveVoter:
    """It lasts as long as one control link. The coordinator says where to go on from, so it keeps no place itself."""

    def __init__(self, host: Host, state: NodeState, source: Source, report: Callable[[Report], None]) -> None:
        self._host, self._state, self._source, self._report = host, state, source, report
        self._tasks, self._discretion = Tasks(), Discretion()
        self._following: asyncio.Task[None] | None = None
        self._window_ms = 0
        self._said: CannotRate | None = None
        self._loaded: dict[int, Model] = {}  # the last that was followed, by its id
        self._lessons = asyncio.Queue[Lesson]()
        self._delivering = asyncio.Lock()

    def obey(self, command: LiveCommand) -> None:
        match command:
            case AskTime(now_ms):
                self._tasks.start(self._answer(now_ms))
            case Follow(model_id, window_ms, first):
                if self._following:
                    self._following.cancel()
                self._window_ms = window_ms
                if model_id is not None:
                    self._following = self._tasks.start(self._follow(model_id, window_ms, first))
            case Lesson():
                self._lessons.put_nowait(command)
            case Current():
                self._tasks.start(self._deliver(command, self._window_ms))

    def pulse(self, asked_ms: int | None = None) -> None:
        self._report(Pulse(asked_ms, self._host.now_ms(), self._source.newest_ms))

    async def close(self) -> None:
        await self._tasks.close()

    async def _answer(self, asked_ms: int) -> None:
        loop = asyncio.get_running_loop()
        heard_at = loop.time()
        if self._source.newest_ms is not None:
            await asyncio.wait([self._tasks.start(self._look_at_log(fresh=True))], timeout=_FRESH_S)
        self.pulse(asked_ms + int(1000 * (loop.time() - heard_at)))

    async def _look_at_log(self, fresh: bool = False) -> str | None:
        """A few words on the log, or None if it cannot be used. The session's own checks report why."""
        with suppress(Exception):
            return await self._source.check(fresh)
        return None

    async def _follow(self, model_id: int, window_ms: int, first: int) -> None:
        self._said = None
        if not isinstance(self._source, WindowSource):
            self._say("it has no log")
            return
        if model_id not in self._loaded:
            self._loaded = {model_id: await self._model(model_id)}
        model = self._loaded[model_id]
        while True:
            try:
                features, stop = await self._source.windows(window_ms, first, model.recipe)
                # A row dated ahead must not carry the node's place past the windows that have yet to come.
                if (stop := min(stop, self._host.now_ms() // window_ms)) > first:
                    rated = await self._host.compute(partial(_rated, model, features, model_id, first, stop))
                    self._report(rated)
                    first = rated.stop
                    if rated.has_more:
                        self._say("")
                        return
            except Exception as error:
                self._say(self._discretion.words(error))
                await asyncio.sleep(_RETRY_S)
            else:
                notes = (each if isinstance(each, str) else each.worded(Reader.COORDINATOR) for each in features.notes)
                self._say(next(notes, ""))
                await asyncio.sleep(_POLL_S)

    async def _model(self, model_id: int) -> Model:
        """The stored model, or else one learnt from the timeline, as soon as the log allows that."""
        with suppress(InputError, OSError):
            if data := await self._host.compute(partial(self._state.follow_model, model_id)):
                return Model.from_bytes(data)
        self._say("it is learning its model from the timeline", lacks_model=True)
        wait_s, is_retry = _RETRY_S, False
        while True:
            about_log = await self._look_at_log()
            try:
                self._report(NeedsModel(model_id, is_retry))
                async with asyncio.timeout(_LESSON_S):
                    while (lesson := await self._lessons.get()).model != model_id:
                        pass
                holding = await self._source.snapshot(lesson.request)
                return await self._host.compute(partial(self._learn, holding, lesson))
            except TimeoutError:
                self._say("it has no model, and the timeline has no windows to learn one from", lacks_model=True)
            except Exception as error:
                self._say(f"it has no model yet: {self._discretion.words(error)}", lacks_model=True)
            has_changed = await self._log_changes(about_log, wait_s)
            wait_s, is_retry = _RETRY_S if has_changed else min(2 * wait_s, _LAST_RELEARN_S), True

    async def _log_changes(self, about_log: str | None, within_s: float) -> bool:
        """Wait, but only while the log is as it was: a complaint must not outlast its cause."""
        for _ in range(round(within_s / _RETRY_S)):
            await asyncio.sleep(_RETRY_S)
            if await self._look_at_log() != about_log:
                return True
        return False

    def _learn(self, holding: Holding, lesson: Lesson) -> Model:
        windows, states = unwrap(lesson.windows, tuple[Windows, Array], MAX_OBJECTS, max_body_bytes(1))
        assert isinstance(holding, ViewHolding) and holding.ids and lesson.request.period  # noqa: PT018
        numbers, own = windows.numbers(), window_numbers(holding.ids, lesson.request.period.window_ms)
        _, codes, sizes = np.unique(states, return_inverse=True, return_counts=True)
        n_seen = np.bincount(codes[np.isin(numbers, own[holding.rows >= 0])], minlength=len(sizes))
        if sizes[n_seen >= sizes.clip(0, _WINDOWS_PER_STATE)].sum() < _KNOWN_SHARE * len(states):
            raise InputError("its log has yet to see each of the usual states")
        model = Model.of_timeline(holding.view, numbers, states.astype(np.int64), lesson.clusters)
        try:
            self._state.keep_model(lesson.model, model.to_bytes())
            self._state.follow_model(lesson.model)
        except (TreevoteError, OSError) as error:
            log.warning("Cannot store the model: %s", error)
        return model

    def _say(self, problem: str, lacks_model: bool = False) -> None:
        if (said := CannotRate(as_text(problem.rstrip(".")), lacks_model)) != self._said:
            self._said = said
            self._report(said)
            if problem:
                log.warning("Cannot vote live: %s", problem)

    async def _deliver(self, told: Current, window_ms: int) -> None:
        confidence = None if told.confidence is None else told.confidence / 10_000
        window = Window(
            told.number * window_ms, window_ms, told.cluster, told.name, confidence, told.voters, told.cluster is None
        )
        async with self._delivering:
            try:
                await self._host.compute(partial(self._state.deliver_current, window.summary()))
            except (TreevoteError, OSError) as error:
                log.warning("Cannot store the current state: %s", error)


def _rated(model: Model, features: Features, model_id: int, first: int, stop: int) -> Rated:
    """As many of the windows before `stop` as one message holds. A long gap before them has a message to itself."""
    assert features.ids is not None and features.window_ms  # noqa: PT018
    numbers, room = window_numbers(features.ids, features.window_ms), max(_BATCH_BYTES // (1 + model.n_clusters), 1)
    n_taken, n_due = np.searchsorted(numbers, [min(first + room, stop), stop]).tolist()
    rows = np.zeros((int(numbers[n_taken - 1]) + 1 - first if n_taken else 0, 1 + model.n_clusters), np.uint8)
    if n_taken:
        ids = window_ids(numbers[:n_taken], features.window_ms)
        rows[numbers[:n_taken] - first] = model.rate(replace(features, values=features.values[:n_taken], ids=ids))
    has_more = n_taken < n_due
    return Rated(model_id, first, int(numbers[n_taken]) if has_more else stop, rows.tobytes(), has_more)
