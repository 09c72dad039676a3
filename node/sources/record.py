"""A node's record of what a broker or a pipe delivers: files of timed lines, which it follows as any other log."""

import asyncio
import errno
import glob
import logging
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from treevote.errors import Message, Option, Public
from treevote.files.logs.cursor import versions_of
from treevote.wire.threads import in_thread

MAX_MESSAGE_BYTES = 65_000
MAX_WAITING_BYTES = 4_000_000  # held in memory while the disk is full or slow

_DAY_S = 86_400
_LEAST_FILES = 20  # so that deleting whole files keeps at most a tenth too much
_RETRY_S = 2.0
_BREAK = re.compile(r"[\x00-\x1f\x85\u2028\u2029]")
_NAME = "%Y%m%dT%H%M%SZ.log"

log = logging.getLogger(__name__)


class Record:
    """Each line is a time in UTC and a message. A file holds at most a day, and goes once all of it is too old."""

    def __init__(self, folder: Path, keep_s: float, clock: Callable[[], float] = time.time) -> None:
        self.pattern = Path(glob.escape(str(folder)), "*.log")
        self.problem: Message | None = None  # why what arrives is not being stored
        self.folder, self._keep_s, self._clock = folder, keep_s, clock
        self._file_s = max(min(keep_s // _LEAST_FILES, _DAY_S), 1)
        self._waiting = bytearray()
        self._has_news = asyncio.Event()
        self._writing = asyncio.Lock()
        self._pruned_for: Path | None = None
        self._warned: set[str] = set()

    @property
    def is_empty(self) -> bool:
        return not any(version.size_bytes for version in versions_of(self.pattern).values())

    def add(self, message: bytes, at_s: float | None = None) -> None:
        """Date a message, by default with the present, and queue it to be written as one line."""
        if len(message) > MAX_MESSAGE_BYTES:
            self._warn_once(f"A message of over {MAX_MESSAGE_BYTES:,} bytes was refused, as all such will be.")
        elif len(self._waiting) > MAX_WAITING_BYTES:
            self._warn_once("Messages come faster than they can be stored, so some are lost.")
        elif text := _BREAK.sub(" ", message.decode(errors="replace")).strip():
            moment = datetime.fromtimestamp(at_s or self._clock(), UTC).isoformat(timespec="milliseconds")
            self._waiting += f"{moment.removesuffix('+00:00')}Z {text}\n".encode()
            self._has_news.set()

    async def serve(self) -> None:
        """Write what is added, until cancelled."""
        while True:
            self._has_news.clear()
            await self.write()
            if self.problem:
                await asyncio.sleep(_RETRY_S)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(self._file_s):
                    await self._has_news.wait()

    async def write(self) -> None:
        """Store the lines that wait. Those that find no room go on waiting."""
        try:
            async with self._writing:
                lines = bytes(self._waiting)
                n_stored = await in_thread(partial(self._store, lines))
                del self._waiting[:n_stored]
            if n_stored < len(lines):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            self.problem = Message(
                "it cannot write its record in {folder}: {cause}. Make room, or lower {option}",
                folder=self.folder,
                cause=Public(str(error.strerror)),
                option=Option("keep"),
            )
            self._warn_once(f"Nothing is recorded: {self.problem}.")
        else:
            if self.problem:
                self._warned.clear()
            self.problem = None

    def _store(self, lines: bytes) -> int:
        """Returns how many bytes of whole lines were written."""
        now_s = self._clock()
        path = self.folder / time.strftime(_NAME, time.gmtime(now_s - now_s % self._file_s))
        if path != self._pruned_for:
            self._prune(now_s - self._keep_s)
            self._pruned_for = path
        if not lines:
            return 0
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with path.open("a+b", buffering=0) as file:
            _cut_torn_line(file.fileno())
            return lines.rfind(b"\n", 0, file.write(lines)) + 1

    def _prune(self, before_s: float) -> None:
        for path in self.folder.glob(self.pattern.name):
            with suppress(ValueError):  # a file of the user's own
                start_s = datetime.strptime(path.name, _NAME).replace(tzinfo=UTC).timestamp()
                if max(start_s, min(start_s + _DAY_S, path.stat().st_mtime)) < before_s:
                    path.unlink()

    def _warn_once(self, words: str) -> None:
        if words not in self._warned:
            self._warned.add(words)
            log.warning("%s", words)


class Feed(ABC):
    """What fills a record. Its `problem` says why nothing can arrive."""

    def __init__(self, title: str, record: Record) -> None:
        self.title, self.record = title, record
        self.problem: Message | None = None

    @abstractmethod
    async def serve(self) -> None:
        """Add to the record whatever arrives."""

    def fail(self, cause: str) -> None:
        problem = Message("it cannot record {title}: {cause}", title=Public(self.title), cause=Public(cause))
        if str(problem) != str(self.problem):
            log.warning("Cannot record %s: %s.", self.title, cause)
        self.problem = problem


def _cut_torn_line(file: int) -> None:
    """A power cut or a full disk can leave half a line, such as 61 for 612, which must not become a reading."""
    size = os.fstat(file).st_size
    if size and os.pread(file, 1, size - 1) != b"\n":
        start = max(size - 4 * MAX_MESSAGE_BYTES, 0)
        os.ftruncate(file, start + os.pread(file, size - start, start).rfind(b"\n") + 1)
