"""A daemon's state folder: one owner at a time, secrets that only the owner reads, and a sign of health."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from treevote.errors import InputError, RunError
from treevote.files.atomic_write import atomic_write

BEAT_S = 10.0

_HEALTH_FILE = "healthy"
_FULL_FILE = "cannot-store"  # empty, so that a full disk has room for it
# Locked for as long as the daemon lives. A health check that tried the owner's lock could keep a daemon from starting.
_ALIVE_FILE = "alive"


class InUseError(InputError):
    """Another process owns the state folder."""


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Own `folder`, making it if need be. The kernel lets go of it however the process ends."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(f"{folder} cannot be the state folder: {error.strerror}.") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUseError(
                f"Another treevote process is using the state folder {folder}. Give each daemon its own."
            ) from None
        try:
            _stop_beating(folder)
            with os.fdopen(os.open(folder / _ALIVE_FILE, os.O_RDWR | os.O_CREAT, 0o600), "rb") as alive:
                fcntl.flock(alive, fcntl.LOCK_EX)
                yield
        finally:
            _stop_beating(folder)
    finally:
        os.close(lock)


def write_secret(path: Path, text: str) -> None:
    """Replace a file at one stroke, with mode 0600, in a way that survives a power cut."""
    try:
        with atomic_write(path, 0o600) as file:
            file.write(f"{text}\n".encode())
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None


def beat(folder: Path, can_store: bool = True) -> None:
    sign, other = (_HEALTH_FILE, _FULL_FILE) if can_store else (_FULL_FILE, _HEALTH_FILE)
    with suppress(FileNotFoundError):
        (folder / other).replace(folder / sign)
    (folder / sign).touch()


def _stop_beating(folder: Path) -> None:
    for name in (_HEALTH_FILE, _FULL_FILE):
        (folder / name).unlink(missing_ok=True)


def health_problem(folder: Path) -> str | None:
    """None if the folder's daemon lately served: a coordinator that listens and can store, or a node in touch."""
    try:
        with (folder / _ALIVE_FILE).open("rb") as alive:
            fcntl.flock(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        if (folder / _FULL_FILE).exists():
            return f"The coordinator of {folder} cannot write its store. Is the disk full? `treevote status` says more."
        with suppress(FileNotFoundError):
            if abs(time.time() - (folder / _HEALTH_FILE).stat().st_mtime) < 3 * BEAT_S:
                return None
        return f"The daemon of {folder} is not serving: it is starting, held up, or out of touch with its coordinator."
    except FileNotFoundError:
        pass
    return f"No daemon is serving from {folder}."
