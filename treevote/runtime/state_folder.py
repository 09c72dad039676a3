"""A daemon's state folder: one owner at a time, secrets that only the owner reads, and a sign of health."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from treevote.errors import InputError, RunError
from treevote.files.atomic_write import atomic_write

BEAT_S = 10.0

_HEALTH_FILE = "healthy"
# Locked for as long as the daemon lives. A health check that tried the owner's lock could keep a daemon from starting.
_ALIVE_FILE = "alive"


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
            raise InputError(
                f"Another treevote process is using the state folder {folder}. Give each daemon its own."
            ) from None
        try:
            stop_beating(folder)
            with os.fdopen(os.open(folder / _ALIVE_FILE, os.O_RDWR | os.O_CREAT, 0o600), "rb") as alive:
                fcntl.flock(alive, fcntl.LOCK_EX)
                yield
        finally:
            stop_beating(folder)
    finally:
        os.close(lock)


def write_secret(path: Path, text: str) -> None:
    """Replace a file at one stroke, with mode 0600, in a way that survives a power cut."""
    try:
        with atomic_write(path, 0o600) as file:
            file.write(f"{text}\n".encode())
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None


def beat(folder: Path) -> None:
    (folder / _HEALTH_FILE).touch()


def stop_beating(folder: Path) -> None:
    (folder / _HEALTH_FILE).unlink(missing_ok=True)


def is_healthy(folder: Path) -> bool:
    """Whether the folder's daemon is alive and lately served: a coordinator listening, or a node in touch with one."""
    try:
        is_recent = abs(time.time() - (folder / _HEALTH_FILE).stat().st_mtime) < 3 * BEAT_S
        with (folder / _ALIVE_FILE).open("rb") as alive:
            fcntl.flock(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return is_recent
    except FileNotFoundError:
        pass
    return False
