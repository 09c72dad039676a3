"""Errors and notes about a file, as values. In their templates, a field such as `{--id-column none}` is that option."""

import re
from collections.abc import Sequence
from pathlib import Path

from treevote.errors import InputError, Message, Option, Public
from treevote.phrases import listed

_OPTION = re.compile(r"\{(--(no-)?([a-z-]+)(?: ([^}]+))?)\}")
_FLAGS = {"header", "transpose", "wide-by-cluster", "cluster-per-line"}


def said(template: str, /, **fields: object) -> Message:
    for field, negated, name, value in _OPTION.findall(template):
        fields[field] = Option(name.replace("-", "_"), not negated if name in _FLAGS else value or None)
    return Message(template, **fields)


def about(path: Path, template: str, /, **fields: object) -> Message:
    """A message that starts with the file's name."""
    return Message("{path}: {rest}", path=path, rest=said(template, **fields))


def refusal(path: Path, template: str, /, **fields: object) -> InputError:
    return InputError("{message}", message=about(path, template, **fields))


def line_number(number: int, noun: str = "line") -> Message:
    """A place in a file, written without the commas that would keep it from being pasted into an editor."""
    return Message("{place}", place=Public(f"{noun} {number}"))


def listing(items: Sequence[object], conjunction: str = "and") -> Message:
    """Several fields of a message as one, as in "a, b and c". Each stays as public or private as it is."""
    template = listed(f"{{_{n}}}" for n in range(len(items))).replace("} and {", f"}} {conjunction} {{")
    return Message(template, **{f"_{n}": item for n, item in enumerate(items) if f"{{_{n}}}" in template})
