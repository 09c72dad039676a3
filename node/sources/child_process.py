"""Work done in a child process, which can be killed, and which keeps pyarrow and SciPy out of a daemon."""

import asyncio
import copy
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from treevote.errors import InputError, Public
from treevote.node.sources import child_work
from treevote.node.sources.child_work import SIZE_BYTES
from treevote.runtime.host import child_environment

T = TypeVar("T")


class Child:
    """A process that does one piece of work at a time, and ends once it has had none for `linger_s`."""

    def __init__(self, linger_s: float = 0) -> None:
        self._linger_s = linger_s
        self._process: asyncio.subprocess.Process | None = None
        self._lingering: set[asyncio.Task[None]] = set()

    async def call(self, work: Callable[[], T], what: str) -> T:
        """`work` must be picklable. Any failure is an `InputError`, in which `what` names the work."""
        process, self._process = self._process, None
        if process is None or process.returncode is not None:
            process = await _started()
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            request = pickle.dumps(work)
            process.stdin.writelines([len(request).to_bytes(SIZE_BYTES), request])
            del request  # it may hold many windows
            size_bytes = int.from_bytes(await process.stdout.readexactly(SIZE_BYTES))
            reply = await process.stdout.readexactly(size_bytes)
            self._process = process if self._linger_s else None
        except asyncio.IncompleteReadError:
            was_killed = await process.wait() < 0
            how = "was killed, perhaps for want of memory" if was_killed else "failed; the node's log has the cause"
            raise InputError("{work}.", work=Public(f"{what} {how}")) from None
        finally:
            if self._process is None:
                await _end(process)
            else:
                self._linger(process)
        if isinstance(result := pickle.loads(reply), InputError):
            raise result
        return result

    async def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            await _end(process)

    def _linger(self, process: asyncio.subprocess.Process) -> None:
        async def linger() -> None:
            try:
                await asyncio.sleep(self._linger_s)
            finally:
                # Also when the loop ends, which cancels this task while it is still the latest.
                if self._lingering == {task} and self._process is process:
                    await self.close()

        task = asyncio.create_task(linger())
        earlier, self._lingering = self._lingering, {task}
        for each in earlier:
            each.cancel()


class NoChild(Child):
    """Does the work at once, in this process, as a simulation needs."""

    async def call(self, work: Callable[[], T], what: str) -> T:
        # The copy stands for the pipe: work that fails must leave its arguments as they were.
        return copy.deepcopy(work)()


async def in_child(work: Callable[[], T], what: str) -> T:
    return await Child().call(work, what)


async def _started() -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",
        "-m",
        child_work.__name__,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=child_environment(),
        # Ctrl-C goes to the daemon alone, which then stops its child.
        start_new_session=True,
    )


async def _end(process: asyncio.subprocess.Process) -> None:
    assert process.stdin is not None
    with suppress(ProcessLookupError):
        process.kill()
    process.stdin.close()
    await process.wait()
