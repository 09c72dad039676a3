"""A daemon's keys in its state folder."""

import os
from pathlib import Path

from treevote.errors import InputError
from treevote.runtime.state_folder import write_secret
from treevote.wire.keys import KEY_BYTES, KeyPair

COORDINATOR_KEY_FILE = "coordinator.key"


def read_keys(path: Path) -> KeyPair:
    try:
        secret = bytes.fromhex(path.read_text())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Run as the user that owns it.") from None
    except ValueError:
        secret = b""
    if len(secret) != KEY_BYTES:
        raise InputError(f"The key in {path} is damaged. Restore the file, or delete it to get a new identity.")
    return KeyPair.of(secret)


def read_or_make_keys(path: Path) -> KeyPair:
    if not path.exists():
        write_secret(path, os.urandom(KEY_BYTES).hex())
    return read_keys(path)
