"""What a daemon is handed in place of a machine."""

import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from treevote.wire.limits import SILENCE_S
from treevote.wire.sockets import Sockets
from treevote.wire.threads import in_thread
from treevote.wire.transport import Transport

Result = TypeVar("Result")


class Compute(Protocol):
    def __call__(self, work: Callable[[], Result], /) -> Awaitable[Result]:
        """Do work that may block, while the loop goes on."""


@dataclass(frozen=True)
class Host:
    transport: Transport
    compute: Compute
    entropy: Callable[[int], bytes]
    silence_s: float = SILENCE_S
    clock: Callable[[], float] = time.time  # the time of day, for logs; no wait depends on it

    def now_ms(self) -> int:
        return round(1000 * self.clock())

    def new_session(self) -> int:
        return int.from_bytes(self.entropy(4), "little")


def child_environment() -> dict[str, str]:
    """For a Python process that imports what this one does, and stays small."""
    return {
        "ARROW_DEFAULT_MEMORY_POOL": "system",  # Arrow's own keeps tens of megabytes that it no longer uses
        **os.environ,
        **dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),  # each thread has a buffer
        "PYTHONPATH": os.pathsep.join(sys.path),
    }


@contextmanager
def real_host(silence_s: float = SILENCE_S) -> Iterator[Host]:
    with Sockets() as sockets:
        yield Host(sockets, in_thread, os.urandom, silence_s)
