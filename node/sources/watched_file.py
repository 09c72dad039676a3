"""What was made of a file, kept until the file changes, and never made from a file that is half written."""

import asyncio
import os
import stat
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from treevote.errors import InputError, Public
from treevote.files.cells.opening import is_compressed
from treevote.files.cells.suffixes import is_text
from treevote.wire.threads import in_thread

T = TypeVar("T")


@dataclass(frozen=True)
class Patience:
    """How long a file must have stood still to count as whole."""

    quiet_s: float = 1.0
    unended_s: float = 5.0  # if it is empty, or its last line has no end
    held_s: float = 30.0  # if a process has it open for writing
    limit_s: float = 120.0  # after which a file that keeps changing is given up on
    poll_s: float = 0.1


USUAL_PATIENCE = Patience()


class _Version(NamedTuple):
    inode: int
    size_bytes: int
    modified_ns: int
    changed_ns: int


class Watched(Generic[T]):
    """The latest result of one kind for one file."""

    def __init__(self, path: Path, patience: Patience) -> None:
        self._path = path
        self._patience = patience
        self._lock = asyncio.Lock()
        self._kept: tuple[_Version, Hashable, T | InputError] | None = None

    async def get(self, make: Callable[[], Awaitable[T]], key: Hashable = None, *, retry: bool = False) -> T:
        """What `make` gives, unless the file and `key` are as last time. With `retry`, a failure is tried again."""
        async with self._lock:
            if retry and self._kept is not None and isinstance(self._kept[2], InputError):
                self._kept = None
            deadline = _now_s() + self._patience.limit_s
            while self._kept is None or self._kept[:2] != (self._version(), key):
                version = await self._settled(deadline)
                try:
                    self._kept = version, key, await make()
                except InputError as error:
                    self._kept = version, key, error
            result = self._kept[2]
        if isinstance(result, InputError):
            raise result.with_traceback(None)
        return result

    def _version(self) -> _Version:
        try:
            status = self._path.stat()
        except OSError as error:
            problem = "there is no such file" if isinstance(error, FileNotFoundError) else error.strerror
            raise InputError("{path}: {problem}.", path=self._path, problem=Public(str(problem))) from None
        if not stat.S_ISREG(status.st_mode):
            raise InputError(
                "{path}: it is not a regular file, which a node could read again for each run.", path=self._path
            )
        return _Version(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    async def _settled(self, deadline: float) -> _Version:
        patience, version, since = self._patience, self._version(), _now_s()
        while _now_s() < deadline:
            # A Pi's clock may be behind the file's time, so what was seen here counts too.
            still_s = max(time.time() - version.modified_ns / 1e9, _now_s() - since)
            if still_s >= patience.held_s or (still_s >= patience.quiet_s and await self._looks_whole(still_s)):
                return version
            await asyncio.sleep(patience.poll_s)
            if (latest := self._version()) != version:
                version, since = latest, _now_s()
        raise InputError(
            "{path}: it is still being written after {limit} seconds. Write it under another name, then rename it.",
            path=self._path,
            limit=Public(f"{patience.limit_s:g}"),
        )

    async def _looks_whole(self, still_s: float) -> bool:
        ended = still_s >= self._patience.unended_s or _has_an_end(self._path)
        return ended and not await in_thread(lambda: is_held(self._path))


def _now_s() -> float:
    return asyncio.get_running_loop().time()


def _has_an_end(path: Path) -> bool:
    """A buffered writer stops in the middle of a line."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2))
        end = file.read()
        has_lines = is_text(path) and not is_compressed(path)
        return bool(end) and (not has_lines or end.rstrip(b"\0").endswith((b"\n", b"\r")))
    return True


def is_held(path: Path) -> bool:
    """Whether a process has it open for writing, as far as Linux lets this user see."""
    target = path.resolve()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in (folder / "fd").iterdir():
                with suppress(OSError):
                    if link.readlink() == target and link.lstat().st_mode & stat.S_IWUSR:
                        return True
    return False
