"""A file's bytes, unpacked if its name says that it is compressed."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from treevote.errors import InputError, Public
from treevote.files.cells.messages import refusal
from treevote.limits import check_memory

_BLOCK_BYTES = 1 << 26


class _Zstandard(io.RawIOBase):
    """Arrow's stream, which notices a file that is cut short, made to seek as gzip's does."""

    def __init__(self, path: Path, mode: str) -> None:
        import pyarrow as pa

        self._open: Callable[[], Any] = lambda: pa.CompressedInputStream(path.open(mode), "zstd")
        self._stream, self._offset = self._open(), 0

    def readinto(self, buffer: Any) -> int:
        size_bytes = self._stream.readinto(buffer)
        self._offset += size_bytes
        return size_bytes

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += self._offset if whence == io.SEEK_CUR else 0
        if offset < self._offset:
            self._stream.close()
            self._stream, self._offset = self._open(), 0
        while offset > self._offset and self.read(min(offset - self._offset, 1 << 20)):
            pass
        return self._offset

    def close(self) -> None:
        if hasattr(self, "_stream"):
            self._stream.close()


_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": _Zstandard}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


def unpacked(path: Path) -> Path:
    """The name that the file had before it was compressed."""
    return path.with_suffix("") if is_compressed(path) else path


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Whatever goes wrong in opening or reading the file becomes an error that names it."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except IsADirectoryError:
        raise InputError("{path} is a folder. Name the files in it, as in {path}/*.csv.", path=path) from None
    except FileNotFoundError:
        raise refusal(path, "there is no such file.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = Public(error.strerror) if isinstance(error, OSError) and error.strerror else str(error)
        raise refusal(path, "it cannot be read ({cause}).", cause=cause) from None


def contents(path: Path) -> bytes:
    blocks: list[bytes] = []
    with opened(path) as file:
        while block := file.read(_BLOCK_BYTES):
            blocks.append(block)
            check_memory(5 * sum(map(len, blocks)), f"Reading {path}")
    if not blocks:
        raise refusal(path, "the file is empty.")
    return b"".join(blocks)
