"""The page's two tokens and its address, as files in the state folder.

The files are read for each request, so a token that is replaced stops working at once.
"""

import secrets
from contextlib import suppress
from enum import Enum
from pathlib import Path

from treevote.coordinator.outlets.settings import HTTP_PORT
from treevote.errors import InputError, Option
from treevote.runtime.state_folder import write_secret

ADDRESS_FILE = "page.url"


class Role(Enum):
    """Each value is the name of the file with that role's token."""

    READER = "http.token"
    OPERATOR = "page.token"


def read_token(state: Path, role: Role) -> str:
    """Empty if there is none, and then nobody has the role."""
    with suppress(OSError, UnicodeError):
        return (state / role.value).read_text("ascii").strip()
    return ""


def make_tokens(state: Path) -> None:
    for role in Role:
        if not read_token(state, role):
            write_secret(state / role.value, secrets.token_urlsafe())


def replace_tokens(state: Path) -> None:
    for role in Role:
        if (state / role.value).exists():
            write_secret(state / role.value, secrets.token_urlsafe())


def page_address(state: Path) -> str:
    """The token is in the fragment, which a browser sends to no server, and so to no proxy's log."""
    try:
        address, token = ((state / name).read_text().strip() for name in (ADDRESS_FILE, Role.OPERATOR.value))
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            "No coordinator serves a page from {state}. Start it with {option}.",
            state=state,
            option=Option("http", str(HTTP_PORT)),
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Run as the user that owns it.") from None
    return f"{address}#token={token}"
