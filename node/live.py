"""A node's part in live labelling: rate each closed window with a stored model, and tell the coordinator."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError, TreevoteError
from treevote.node.sources.source import Source
from treevote.node.state import NodeState
from treevote.protocol.timeline import Window
from treevote.runtime.host import Host
from treevote.views.model import Model
from treevote.wire.messages import (
    AskTime,
    CannotRate,
    Current,
    Follow,
    LiveCommand,
    Pulse,
    Rated,
    Report,
    Seen,
    as_text,
)

_POLL_S = 0.2
_RETRY_S = 5.0
_FRESH_S = 1.5  # that an answer to `AskTime` waits for the log to be read
_BATCH_BYTES = 12_000

log = logging.getLogger(__name__)


@runtime_checkable
class WindowSource(Protocol):
    async def windows(self, window_ms: int, first: int) -> tuple[Array, Array, Sequence[str], int]:
        """The numbers, values and columns of the closed windows from `first` on, and the first that is not closed."""


class LiveVoter:
    """It lasts as long as one control link. The coordinator says where to go on from, so it keeps no place itself."""

    def __init__(self, host: Host, state: NodeState, source: Source, report: Callable[[Report], None]) -> None:
        self._host, self._state, self._source, self._report = host, state, source, report
        self._tasks: set[asyncio.Task[None]] = set()
        self._following: asyncio.Task[None] | None = None
        self._window_ms = 0
        self._problem = ""
        self._delivering = asyncio.Lock()

    def obey(self, command: LiveCommand) -> None:
        match command:
            case AskTime(now_ms):
                self._start(self._answer(now_ms))
            case Follow(model_id, window_ms, first):
                if self._following:
                    self._following.cancel()
                self._window_ms = window_ms
                self._following = None if model_id is None else self._start(self._follow(model_id, window_ms, first))
            case Current():
                self._start(self._deliver(command, self._window_ms))

    def pulse(self, asked_ms: int | None = None) -> None:
        self._report(Pulse(asked_ms, self._host.now_ms(), self._source.newest_ms))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _answer(self, asked_ms: int) -> None:
        loop = asyncio.get_running_loop()
        heard_at = loop.time()
        if self._source.newest_ms is not None:
            await asyncio.wait([self._start(self._look_at_log())], timeout=_FRESH_S)
        self.pulse(asked_ms + int(1000 * (loop.time() - heard_at)))

    async def _look_at_log(self) -> None:
        with suppress(InputError):  # the session's own checks report it
            await self._source.check(fresh=True)

    async def _follow(self, model_id: int, window_ms: int, first: int) -> None:
        self._problem = "not yet known"
        model: Model | None = None
        while True:
            try:
                model = model or await self._host.compute(partial(self._load, model_id))
                if not isinstance(self._source, WindowSource):
                    raise InputError("it has no log")
                numbers, values, columns, stop = await self._source.windows(window_ms, first)
                if stop > first:
                    rating = partial(
                        _rated, model, numbers, _in_order_of(model, values, columns), model_id, first, stop
                    )
                    rated = await self._host.compute(rating)
                    self._report(rated)
                    first = rated.stop
                    if rated.has_more:
                        return
            except Exception as error:
                # Only treevote's own messages are sure to quote no measurement.
                self._say(str(error) if isinstance(error, InputError) else f"it failed with {type(error).__name__}")
                await asyncio.sleep(_RETRY_S)
            else:
                self._say("")
                await asyncio.sleep(_POLL_S)

    def _load(self, model_id: int) -> Model:
        if (data := self._state.follow_model(model_id)) is None:
            raise InputError("it has lost its model. Start another run with --live")
        return Model.from_bytes(data)

    def _say(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            self._report(CannotRate(as_text(problem.rstrip("."))))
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


def _in_order_of(model: Model, values: Array, columns: Sequence[str]) -> Array:
    """A log may gain, lose or reorder columns. One that is gone reads as empty."""
    places = {name: place for place, name in enumerate(columns)}
    if len(values) and not places.keys() & set(model.columns):
        raise InputError("its log has none of the columns that it learnt from. Start another run with --live")
    padded = np.column_stack([values, np.full(len(values), np.nan)])
    return padded[:, [places.get(name, -1) for name in model.columns]]


def _rated(model: Model, numbers: Array, values: Array, model_id: int, first: int, stop: int) -> Rated:
    """As many of the windows as one message holds. A long gap before them has a message to itself."""
    room = max(_BATCH_BYTES // (1 + model.n_clusters), 1)
    n_taken = int(np.searchsorted(numbers, first + room))
    rows = np.zeros((int(numbers[n_taken - 1]) + 1 - first if n_taken else 0, 1 + model.n_clusters), np.uint8)
    # One row at a time, since a matrix product may round differently in a larger batch.
    for number, row in zip(numbers[:n_taken].tolist(), values[:n_taken, None], strict=True):
        if not np.isnan(row).all():
            (costs,), (is_unfamiliar,) = model.rate(row)
            rows[number - first] = Seen.UNFAMILIAR if is_unfamiliar else Seen.FAMILIAR, *costs
    has_more = n_taken < len(numbers)
    return Rated(model_id, first, int(numbers[n_taken]) if has_more else stop, rows.tobytes(), has_more)
