"""What the page and the metrics keep: a few counts and one timeline, whatever the number of watchers."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from treevote.coordinator.events import Event, RunEnded, RunProgressed, WindowDecided
from treevote.coordinator.outlets.freshness import Freshness
from treevote.coordinator.service import OperatorService
from treevote.coordinator.status import NodeStatus
from treevote.ensemble.windows import is_elapsed
from treevote.protocol.timeline import Timeline, Window


@dataclass
class _Past:
    since_ms: int = 0
    until_ms: int = 0
    windows: Timeline | None = None


class Watch:
    def __init__(self, service: OperatorService) -> None:
        self._service = service
        self.freshness = Freshness(service)
        self.n_events = 0
        self.n_runs = {"finished": 0, "failed": 0}
        self.sent_bytes = 0
        self.progress = ""  # what the run in hand is doing
        self._changed = asyncio.Event()
        self._past = _Past()

    def hear(self, event: Event) -> None:
        self.freshness.hear(event)
        is_new = isinstance(event, WindowDecided) and event.window.start_ms >= self._past.until_ms
        if not (is_new or isinstance(event, RunProgressed)):
            self._past = _Past()
        match event:
            case RunProgressed(step):
                self.progress = str(step)
            case RunEnded(result, sent_bytes):
                self.progress = ""
                self.n_runs[result] += 1
                self.sent_bytes += sent_bytes
        self.wake()

    def wake(self) -> None:
        self.n_events += 1
        self._changed.set()
        self._changed = asyncio.Event()

    async def change(self, n_seen: int | None, patience_s: float) -> None:
        if n_seen == self.n_events:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience_s):
                    await self._changed.wait()

    async def timeline(self, since_ms: int, current: Window) -> Timeline:
        """The windows from that time on. Those before the current one are kept, and read again only if they change."""
        past = self._past
        if past.windows is None or not past.since_ms <= since_ms < past.until_ms:
            self._past = past = _Past(since_ms, current.start_ms)
            past.windows = await self._service.timeline(since_ms, current.start_ms)
        kept, new = past.windows, await self._service.timeline(past.until_ms)
        first = np.searchsorted(kept.starts_ms, since_ms)
        columns = {key: np.append(old[first:], vars(new)[key]) for key, old in vars(kept).items() if key != "names"}
        return Timeline(**columns, names=new.names)


def data_age_s(node: NodeStatus) -> float | None:
    """None where there is no log, or its times are elapsed seconds."""
    if node.newest_row is None or is_elapsed(1000 * node.newest_row.timestamp()):
        return None
    return max(time.time() - node.newest_row.timestamp(), 0)
