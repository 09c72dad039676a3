"""Replacing a file at one stroke, in a way that survives a power cut."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path, mode: int | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, or of what it links to, once the block ends without an error.

    Without a `mode`, an existing file keeps its permissions. Raises `OSError`.
    """
    target = path.resolve()
    if mode is None and target.exists():
        mode = stat.S_IMODE(target.stat().st_mode)
    draft = draft_of(target)
    try:
        # Created with its final permissions or fewer, so that nobody can open a secret in the meantime.
        with os.fdopen(
            os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else mode), "wb"
        ) as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    # The file is in place by now, and not every folder can be opened or synced.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def draft_of(target: Path) -> Path:
    """An unused, hidden name beside `target`."""
    return target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
