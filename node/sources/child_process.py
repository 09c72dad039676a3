"""Work done in a child process, which can be killed, and which keeps pandas and scikit-learn out of a daemon."""

import asyncio
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from treevote.errors import InputError

T = TypeVar("T")


async def in_child(work: Callable[[], T], what: str) -> T:
    """`work` must be picklable. Any failure is an `InputError`, in which `what` names the work."""
    child = await asyncio.create_subprocess_exec(
        sys.executable,
        "-P",
        "-m",
        __name__,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        # Ctrl-C goes to the daemon alone, which then stops its child.
        start_new_session=True,
    )
    assert child.stdin is not None
    assert child.stdout is not None
    try:
        child.stdin.write(pickle.dumps(work))
        reply = await child.stdout.read()
        status = await child.wait()
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        child.stdin.close()
        await child.wait()
    if status != 0:
        how = "was killed, perhaps for want of memory" if status < 0 else "failed; the node's log has the cause"
        raise InputError(f"{what} {how}.")
    result = pickle.loads(reply)
    if isinstance(result, InputError):
        raise result
    return result


def _serve() -> None:
    work = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        result = work()
    except InputError as error:
        result = error
    pickle.dump(result, replies)
    replies.flush()


def _end_with_parent() -> None:
    """The pipe closes when the daemon ends, even by SIGKILL."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _serve()
