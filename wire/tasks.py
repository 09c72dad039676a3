"""Work in the background. asyncio says nothing of a task that dies while something refers to it, so these report it."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")


def report(what: str, error: BaseException) -> None:
    """Hand an unexpected error to the loop. A real one logs it, and a simulation fails."""
    asyncio.get_running_loop().call_exception_handler({"message": f"{what} broke down.", "exception": error})


def start_task(work: Coroutine[Any, Any, Result], *expected: type[Exception]) -> asyncio.Task[Result]:
    """The `expected` errors are for whoever awaits the task. Any other is reported."""
    task = asyncio.create_task(work)
    task.add_done_callback(partial(_report_death, getattr(work, "__qualname__", "A task"), expected))
    return task


class Tasks:
    """The tasks of one owner, each kept until it ends."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[Any], None] = {}  # in order, so that a simulation repeats

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, Result], *expected: type[Exception]) -> asyncio.Task[Result]:
        self._running[task := start_task(work, *expected)] = None
        task.add_done_callback(self._running.pop)
        return task

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def wait(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)

    async def close(self) -> None:
        self.cancel()
        await self.wait()


def _report_death(name: str, expected: tuple[type[Exception], ...], task: asyncio.Task[Any]) -> None:
    if not task.cancelled() and (error := task.exception()) and not isinstance(error, expected):
        report(name, error)
