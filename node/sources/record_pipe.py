"""Recording the lines of standard input, a named pipe or a serial port."""

import asyncio
import logging
import os
from functools import partial
from pathlib import Path

from treevote.errors import Message, Public
from treevote.node.sources.record import MAX_MESSAGE_BYTES, Record
from treevote.wire.threads import in_thread

_RETRY_S = 1.0

log = logging.getLogger(__name__)


class PipeFeed:
    """Without a path it reads standard input. A path is opened again whenever it ends, as an unplugged port does."""

    def __init__(self, path: Path | None, record: Record) -> None:
        self._path, self._record = path, record
        self.title = str(path or "standard input")
        self.problem: Message | None = None

    async def serve(self) -> None:
        while True:
            try:
                await self._read_to_the_end()
                cause = "it has ended"
            except OSError as error:
                cause = str(error.strerror)
            problem = Message("it cannot record {title}: {cause}", title=Public(self.title), cause=Public(cause))
            if str(problem) != str(self.problem):
                log.warning("Nothing more is recorded: %s.", problem)
            self.problem = problem
            if self._path is None:
                return
            await asyncio.sleep(_RETRY_S)

    async def _read_to_the_end(self) -> None:
        path = self._path
        file = await in_thread(partial(os.open, path, os.O_RDONLY | os.O_NOCTTY)) if path else os.dup(0)
        try:
            # A device may be in the middle of a line when its port is opened.
            rest, is_torn = b"", os.isatty(file)
            while block := await in_thread(partial(os.read, file, MAX_MESSAGE_BYTES)):
                self.problem = None
                *lines, rest = (rest + block).replace(b"\r", b"\n").split(b"\n")
                for line in lines:
                    if not is_torn:
                        self._record.add(line)
                    is_torn = False
                rest = rest[: MAX_MESSAGE_BYTES + 1]  # enough for the record to refuse it
        finally:
            os.close(file)
