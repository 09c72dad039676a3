"""Whether the newest decided window may still be called the current state. Every outlet goes by this rule."""

import time

from treevote.coordinator.events import Event, WindowDecided
from treevote.coordinator.live.stalls import silent_windows
from treevote.coordinator.service import OperatorService


class Freshness:
    """A window that is voted on live counts from its arrival, whatever its logs' clock says. Others, from their end."""

    def __init__(self, service: OperatorService) -> None:
        self._live = service.live
        self._start_ms = self._live.current.start_ms if self._live.current else None
        self._arrived_at: float | None = None
        self.n_windows = self.n_unfamiliar = 0  # that have become the current one

    def hear(self, event: Event) -> None:
        if isinstance(event, WindowDecided) and event.is_current and event.window.start_ms != self._start_ms:
            plan, self._start_ms = self._live.plan, event.window.start_ms
            self.n_windows += 1
            self.n_unfamiliar += event.window.unfamiliar
            self._arrived_at = time.monotonic() if plan and self._start_ms >= plan.first * plan.window_ms else None

    def silent_s(self) -> float:
        """How long it is since the last window."""
        if self._arrived_at is not None:
            return time.monotonic() - self._arrived_at
        window = self._live.current
        return abs(time.time() - (window.start_ms + window.length_ms) / 1000) if window else 0.0

    def left_s(self) -> float:
        """How much longer the state stays current if no window comes. It is 0 for one that is not current."""
        if not (self._live.plan and self._live.current):
            return 0.0
        window_ms = self._live.plan.window_ms
        return max(silent_windows(window_ms) * window_ms / 1000 - self.silent_s(), 0.0)
