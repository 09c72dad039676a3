"""When a window is told to subscribers: once every node that can has voted, or soon after a quorum has."""

import asyncio
from collections.abc import Callable

from treevote.protocol.timeline import Window

_GRACE_S = 0.5


class Announcer:
    """`tell` hears each window in order of time, with whether it is the newest so far."""

    def __init__(self, current: Window | None, tell: Callable[[Window, bool], None]) -> None:
        self.current, self._tell = current, tell
        self._waiting: dict[int, Window] = {}
        self._timer: asyncio.TimerHandle | None = None

    def offer(self, window: Window, is_news: bool) -> None:
        """A later vote that changes no state is news only to the timeline."""
        if window.is_decided and (is_news or window.start_ms in self._waiting):
            self._waiting[window.start_ms] = window

    def release(self, complete_before_ms: float) -> None:
        """Tell the windows that start before that time now, and the others after the grace."""
        for start_ms in sorted(start_ms for start_ms in self._waiting if start_ms < complete_before_ms):
            window = self._waiting.pop(start_ms)
            if is_current := self.current is None or start_ms >= self.current.start_ms:
                self.current = window
            self._tell(window, is_current)
        if not self._waiting:
            self.close()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_GRACE_S, self.release, float("inf"))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
