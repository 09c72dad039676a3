"""The errors and notes that users see, as values. Each names the place, the cause and the way out.

A message is a template and its fields, and is worded at the edge where it is shown: with flags by the command, with
keywords by the Python API, and without its private fields by a node that tells the coordinator.

    InputError("{path}, line {line}: {cell} is no number. Pass {option}.",
               path=path, line=12, cell=quoted(text), option=Option("missing", "A,B"))
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePath

_HIDDEN = "…"


class Reader(Enum):
    """Whom a message is worded for."""

    COMMAND = auto()
    PYTHON = auto()
    COORDINATOR = auto()


@dataclass(frozen=True)
class Public:
    """Text that may leave a node, because it is no cell of a file: a column's name, or the product's own words."""

    text: str


@dataclass(frozen=True)
class Option:
    """An option, by its Python name. Without a value it is only named, and True is the value of a flag."""

    name: str
    value: str | int | None = None

    def worded(self, reader: Reader) -> str:
        if reader is Reader.PYTHON:
            return f"{self.name}={'' if self.value is None else repr(self.value)}"
        flag = f"--{'no-' if self.value is False else ''}{self.name.replace('_', '-')}"
        if self.value is None or isinstance(self.value, bool):
            return flag
        is_plain = all(character.isalnum() or character in ",./:=+-_" for character in str(self.value))
        return f"{flag} {self.value}" if is_plain else f"{flag} '{self.value}'"


class Message:
    """Whole numbers (counts and places), paths, options and `Public` texts are public. Any other field is private.

    A field may itself be a message or an error. The template is public, so it never holds a user's text.
    """

    def __init__(self, template: str, /, **fields: object) -> None:
        self.template, self.fields = template, fields

    def worded(self, reader: Reader) -> str:
        if not self.fields:
            return self.template
        return self.template.format_map({name: _worded(field, reader) for name, field in self.fields.items()})

    def __str__(self) -> str:
        return self.worded(Reader.COMMAND)


def _worded(field: object, reader: Reader) -> str:
    match field:
        case Option() | Message():
            return field.worded(reader)
        case TreevoteError():
            return field.message.worded(reader)
        case Public():
            return field.text
        case int():
            return f"{field:,}"
    return _HIDDEN if reader is Reader.COORDINATOR and not isinstance(field, PurePath) else str(field)


class TreevoteError(Exception):
    """Something that a user can act on, shown without a traceback. It takes the arguments of a `Message`."""

    def __init__(self, template: str = "", /, **fields: object) -> None:
        self.message = Message(template, **fields)
        super().__init__(str(self.message))


class InputError(TreevoteError, ValueError):
    """Bad input or usage. Commands exit with status 2."""


class RunError(TreevoteError, RuntimeError):
    """A run or a daemon failed on good input. Commands exit with status 1."""


class BadMessageError(TreevoteError, ValueError):
    """A peer sent something malformed, oversized or impossible."""


@contextmanager
def worded_for_python() -> Iterator[None]:
    """Errors that leave this block, or a function that it decorates, name keywords in place of flags."""
    try:
        yield
    except TreevoteError as error:
        error.args = (error.message.worded(Reader.PYTHON),)
        raise
