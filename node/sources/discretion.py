"""The one filter between what a reader says about a file and what the coordinator hears.

A reader's message may quote a cell, or pass on a library's complaint that does. The node's own log has all of it. What
is sent on keeps the reader's words, counts, line numbers, the file's name and the names in its header.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.cursor import NoTimeError, versions_of
from treevote.phrases import quoted

T = TypeVar("T")

_HIDDEN = "…"
# A whole number is a count or a place only where the words around it say so.
_COUNT = (
    r"(?:\b(?:lines?|rows?|column|has|have|are|is|its|only|for|to|from|not|after|and)|--[a-z-]+) \d[\d,]*(?![\w]|\.\d)"
    r"|(?<![\w.,-])\d[\d,]* (?:of its|torn|rows?|lines?|cells?|columns?|objects?|clusters?|features?|files|sensors)\b"
    r"|\d[\d,.]* GB|UTF-\d+|Windows-1252|1,234|\(first on \w+ \d+[^()]*\)|\(line \d+[^()]*\)"
)
_READING = re.compile(r"[^\w]*[-+]?\d[\d.,:/ ]*([eE][-+]?\d+)?\s*[^\d\s]{0,5}|.*\d[.,]\d{2,}.*")


class DiscreetError(InputError):
    """Its words may leave the node, and `full` may not."""

    def __init__(self, words: str, full: str = "") -> None:
        super().__init__(words)
        self.full = full or words


def discreet(words: str, names: Collection[str] = (), paths: Collection[str] = ()) -> str:
    """`words` without any quotation but those of `names`, any aside from a library, or any number but a count."""
    present = [name for name in names if name[:60] in words and is_a_name(name)]
    kept = sorted([*map(quoted, present), *present, *paths], key=len, reverse=True)
    allowed = "|".join([*(rf"{re.escape(each)}(?!\w)" for each in kept), _COUNT])
    # A cell may itself hold a double quote, so a quotation ends only at one that ends a word.
    hidden = r'"(?:.*?)"(?=[\s.,:;)]|$)|\((?:[^()]|\([^()]*\))*[\d\'"].*\)|\S*\d(?:\S*[^\s.,:;])?'

    def shown(match: re.Match[str]) -> str:
        return match["allowed"] or {'"': f'"{_HIDDEN}"', "(": f"({_HIDDEN})"}.get(match[0][0], _HIDDEN)

    return re.sub(f"(?P<allowed>{allowed})|{hidden}", shown, words, flags=re.DOTALL)


def is_a_name(name: str) -> bool:
    """A first row of readings can be mistaken for a header, or be called one with --header."""
    return bool(name) and not _READING.fullmatch(name)


def titled(name: str) -> str:
    return quoted(name if is_a_name(name) else _HIDDEN)


def discreetly(work: Callable[[], T], path: Path, reading: ReadOptions) -> T:
    """Runs in the child process, where the file's header can be read."""
    try:
        return work()
    except NoTimeError:
        raise  # its words are fixed
    except InputError as error:
        paths = list(versions_of(path))
        names = [name for each in {*paths[:1], *paths[-1:]} for name in header_of(each, reading)]
        spelt = {str(each) for file in [path, *paths] for each in (file, file.name)}
        raise DiscreetError(discreet(str(error), names, spelt), str(error)) from None


def header_of(path: Path, reading: ReadOptions) -> list[str]:
    from treevote.files.cells.formats import read_table
    from treevote.files.logs.sample import sample_of

    with suppress(InputError):
        sample = sample_of(path, reading)
        if sample and any(sample.dialect.names):
            return list(sample.dialect.names)
        return [column.name for column in read_table(path, reading).columns]
    return []
