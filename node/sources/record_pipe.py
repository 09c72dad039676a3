"""Recording the lines of standard input, a named pipe or a serial port."""

import asyncio
import os
from functools import partial
from pathlib import Path

from treevote.node.sources.record import MAX_MESSAGE_BYTES, Feed, Record
from treevote.wire.threads import in_thread

_RETRY_S = 1.0


class PipeFeed(Feed):
    """Without a path it reads standard input. A path is opened again whenever it ends, as an unplugged port does."""

    def __init__(self, path: Path | None, record: Record) -> None:
        super().__init__(str(path or "standard input"), record)
        self._path = path

    async def serve(self) -> None:
        while True:
            try:
                await self._read_to_the_end()
                self.fail("it has ended")
            except OSError as error:
                self.fail(str(error.strerror))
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
                        self.record.add(line)
                    is_torn = False
                rest = rest[: MAX_MESSAGE_BYTES + 1]  # enough for the record to refuse it
        finally:
            os.close(file)
