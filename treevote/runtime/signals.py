"""Event loops that unwind in order on SIGTERM and Ctrl-C."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

Result = TypeVar("Result")


class Stopped(SystemExit):
    """A signal ended the work. The exit status is the shell's for that signal."""


def run_interruptibly(work: Coroutine[Any, Any, Result]) -> Result:
    """Like `asyncio.run`, but a signal cancels `work`, and then raises `Stopped`."""
    caught: list[int] = []

    async def guarded() -> Result:
        task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()

        def stop(number: int) -> None:
            if not caught:
                task.cancel()
            caught.append(number)

        for number in earlier:
            loop.add_signal_handler(number, stop, number)
        return await task

    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        return asyncio.run(guarded())
    except asyncio.CancelledError:
        if caught:
            raise Stopped(128 + caught[0]) from None
        raise
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def run_until_stopped(daemon: Coroutine[Any, Any, None]) -> None:
    """For a daemon, a signal is the normal end."""
    with suppress(Stopped):
        run_interruptibly(daemon)
