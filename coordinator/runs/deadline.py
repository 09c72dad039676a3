"""A wait that says what it is for, and ends at a deadline."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from treevote.errors import RunError
from treevote.progress import RunEvent, Tell, Waiting

Result = TypeVar("Result")

_FIRST_REMINDER_S = 0.5
_REMINDER_S = 2.0


class Deadline:
    """Every call of `on` shares the one deadline."""

    def __init__(self, timeout_s: float | None, tell: Tell) -> None:
        self._loop = asyncio.get_running_loop()
        self._timeout_s, self._tell = timeout_s, tell
        self._told: RunEvent | None = None
        self._deadline = None if timeout_s is None else self._loop.time() + timeout_s

    def tell(self, news: RunEvent) -> None:
        if news != self._told:
            self._told = news
            self._tell(news)

    async def on(self, work: Awaitable[Result], waiting_for: Callable[[], str]) -> Result:
        """`waiting_for` gives the object of "waiting for", or nothing if there is nothing to say."""
        reminder: asyncio.TimerHandle

        def remind() -> None:
            nonlocal reminder
            reminder = self._loop.call_later(_REMINDER_S, remind)
            if what := waiting_for():
                self.tell(Waiting(what))

        reminder = self._loop.call_later(_FIRST_REMINDER_S, remind)
        try:
            async with asyncio.timeout_at(self._deadline):
                return await work
        except TimeoutError:
            where = f"waiting for {what}" if (what := waiting_for()) else f'at "{self._told or "the start"}"'
            raise RunError(
                f"The run timed out after {self._timeout_s:g} s, {where}. Allow more with --timeout."
            ) from None
        finally:
            reminder.cancel()
