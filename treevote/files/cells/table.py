"""A file's cells as text, column by column, whatever the format that they came in."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from treevote.ensemble.clustering import Array, rename
from treevote.errors import InputError
from treevote.files.cells.cells import MISSING_MARKS, is_fraction, is_number, unguard
from treevote.phrases import listed, quoted

# Enough distinct cells to tell what kind a column is.
_SAMPLE = 300
# Up to this many cells are quicker to look for one by one than by counting every cell.
_FEW_CELLS = 8
# In a table of up to this many rows, a clustering may well give most objects a cluster each.
FEW_ROWS = 20
# An export may have been appended to itself up to this many times before its ids pass for labels.
_MOST_COPIES = 10
_SAFE_NAME = re.compile(r"\w[\w .:()=/%#+-]{0,59}")
_BARE_NAME = re.compile(r"[^\W\d][\w.-]*")

WHAT_A_TABLE_IS = "A label table has a row per object with its id and label, as in the lines id,cluster and b-113,2."


@dataclass(frozen=True, eq=False)
class Column:
    """Row `i` holds `texts[codes[i]]`. The texts are distinct, and each is used. `place` counts from 1."""

    place: int
    codes: Array
    texts: list[str]
    name: str = ""

    @classmethod
    def of(cls, place: int, codes: Array, raw: list[str], name: str = "") -> Self:
        """From distinct raw cells. Those that differ only in padding or in how accents are stored become one."""
        texts = list(map(str.strip, raw))
        joined = "".join(texts)
        if "'" in joined or not joined.isascii():
            texts = [unguard(unicodedata.normalize("NFC", text)) for text in texts]
        if texts == raw:
            return cls(place, codes.astype(np.min_scalar_type(len(texts)), copy=False), texts, name)
        merged: dict[str, int] = {}
        renaming = np.array([merged.setdefault(text, len(merged)) for text in texts])
        return cls(place, rename(codes, renaming), list(merged), name)

    @property
    def title(self) -> str:
        return quoted(self.name) if self.name else str(self.place)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def marks(self) -> frozenset[str]:
        """The marks for a missing value that it holds."""
        return MISSING_MARKS.intersection(self.texts)

    @cached_property
    def n_filled(self) -> int:
        n_marked = sum(int(np.count_nonzero(self.codes == self.texts.index(mark))) for mark in self.marks)
        return len(self.codes) - n_marked

    @cached_property
    def sample(self) -> list[str]:
        """Some of the distinct texts, without the marks for a missing value."""
        return [text for text in self.texts[:_SAMPLE] if text not in MISSING_MARKS]

    @cached_property
    def is_numeric(self) -> bool:
        return 2 * sum(map(is_number, self.sample)) > len(self.sample)

    @cached_property
    def is_fractional(self) -> bool:
        return self.is_numeric and any(map(is_fraction, self.sample))

    @cached_property
    def n_distinct(self) -> int:
        return len(self.texts) - len(self.marks)

    @cached_property
    def distinct_share(self) -> float:
        """Of the rows that are filled in, or of half the rows if fewer are: a sparse column is no column of ids."""
        return self.n_distinct / max(self.n_filled, len(self.codes) / 2)

    @cached_property
    def holds_ids(self) -> bool:
        """Whether its cells repeat too seldom for labels, or only as the ids of an export that is listed again."""
        if self.n_distinct <= len(self.codes) / 4 / _MOST_COPIES:
            return False
        if seldom_repeat(self.n_distinct, self.distinct_share):
            return True
        return FEW_ROWS < self.n_distinct >= len(self.codes) / _MOST_COPIES and self.is_listed_again

    @cached_property
    def is_listed_again(self) -> bool:
        """Whether most of its texts come before any repeats, or each stands exactly twice. Labels recur far sooner."""
        first = self.codes[: len(self.texts) // 2 + 1]
        return len(np.unique(first)) == len(first) < len(self.texts) < len(self.codes) or bool((self.counts == 2).all())

    def cell(self, row: int) -> str:
        return self.texts[self.codes[row]]

    def recurs(self, row: int) -> bool:
        return int(np.count_nonzero(self.codes == self.codes[row])) > 1

    def holds(self, texts: Collection[str]) -> Array:
        """For each row, whether its cell is one of `texts`."""
        return np.fromiter(map(texts.__contains__, self.texts), bool, len(self.texts))[self.codes]

    def keeping(self, kept: Array) -> Self:
        """Only the rows where `kept` is true."""
        codes, dropped = self.codes[kept], self.codes[~kept]
        if len(dropped) > _FEW_CELLS:
            used = np.bincount(codes, minlength=len(self.texts)) > 0
        else:
            used = np.ones(len(self.texts), bool)
            used[dropped] = [code in codes for code in dropped]
        texts = list(compress(self.texts, used.tolist()))
        return replace(self, codes=rename(codes, (np.cumsum(used) - 1).clip(0)), texts=texts)


@dataclass(frozen=True, eq=False)
class Table:
    """`lines[i]` is where a user finds row `i` in the file."""

    path: Path
    columns: list[Column]
    lines: Array
    separator: str = ""  # empty unless the file is delimited text
    has_header: bool = False
    n_trailing: int = 0  # empty rows dropped from the end, which may have been objects without labels
    notes: tuple[str, ...] = ()
    encoding: str = "UTF-8"

    @property
    def n_rows(self) -> int:
        return len(self.lines)

    @property
    def is_short(self) -> bool:
        """Too short for a cell that stands only once to be remarkable."""
        return self.n_rows <= FEW_ROWS

    def row(self, row: int) -> list[str]:
        return [column.cell(row) for column in self.columns]

    def rows_like(self, cells: Sequence[str]) -> Array:
        """The rows that hold exactly these cells."""
        rows = np.arange(self.n_rows)
        for column, cell in sorted(zip(self.columns, cells, strict=True), key=lambda pair: len(pair[0].texts)):
            if not len(rows) or cell not in column.texts:
                return rows[:0]
            rows = rows[column.codes[rows] == column.texts.index(cell)]
        return rows

    def empty_rows(self) -> Array:
        return self.rows_like([""] * len(self.columns))

    def without(self, rows: Array) -> Self:
        if not len(rows):
            return self
        kept = np.ones(self.n_rows, bool)
        kept[rows] = False
        return replace(self, columns=[column.keeping(kept) for column in self.columns], lines=self.lines[kept])

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, f"{self.path}: {note}"))

    def find(self, wanted: str) -> list[Column]:
        """The columns that a user means: by exact name, else by name or pattern in any case, else by place."""
        wanted = unicodedata.normalize("NFC", wanted.strip())
        folded = wanted.casefold()
        return (
            [column for column in self.columns if column.name == wanted]
            or [column for column in self.columns if column.name.casefold() == folded]
            or [column for column in self.columns if fnmatchcase(column.name.casefold(), folded)]
            or [column for column in self.columns if str(column.place) == wanted]
        )

    def find_all(self, entries: Iterable[str]) -> dict[str, list[Column]]:
        """What each entry of `--columns` means here. A name may itself hold a comma."""
        parts = [part for entry in entries for part in ([entry] if self.find(entry) else entry.split(","))]
        return {part.strip(): self.find(part) for part in parts if part.strip()}

    def chosen(self, found: Mapping[str, Sequence[Column]]) -> list[Column]:
        """The columns that `find_all` found, each once, as they stand in the table."""
        return sorted(set().union(*found.values()), key=lambda column: column.place)

    def spelt(self, columns: Iterable[Column]) -> str:
        """The columns as the value of an option, ready for a shell: by name where that is safe, and else by place."""

        def word(column: Column) -> str:
            if not _SAFE_NAME.fullmatch(column.name) or self.find(column.name) != [column]:
                return str(column.place)
            return column.name if _BARE_NAME.fullmatch(column.name) else quoted(column.name)

        return ",".join(map(word, columns))

    def where(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.lines[row]}"

    def error(self, problem: str, row: int | None = None) -> InputError:
        return InputError(f"{self.path}: {problem}" if row is None else f"{self.path}, {self.where(row)}: {problem}")


def seldom_repeat(n_distinct: int, distinct_share: float) -> bool:
    """Whether cells are ids. While there are only a few dozen, tiny clusters are likelier than ids that repeat."""
    return distinct_share > (0.8 if n_distinct < 50 else 0.5)


def titles(columns: Iterable[Column]) -> str:
    return listed(column.title for column in columns)
