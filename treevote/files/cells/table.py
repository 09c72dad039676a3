"""A file's cells as text, column by column, whatever the format that they came in."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from treevote.ensemble.clustering import Array, rename
from treevote.errors import InputError, Message, Option, Public
from treevote.files.cells.arrow import Cells, array_of, factorized, joined, taken, texts_of
from treevote.files.cells.cells import MISSING_MARKS, is_fraction, is_number, text_of, unguard
from treevote.files.cells.messages import about, line_number, listing, refusal, said
from treevote.numerics.arrays import ascending_set
from treevote.phrases import quoted

# Enough distinct cells to tell what kind a column is.
_SAMPLE = 300
# In a table of up to this many rows, a clustering may well give most objects a cluster each.
FEW_ROWS = 20
# An export may have been appended to itself up to this many times before its ids pass for labels.
_MOST_COPIES = 10
_SAFE_NAME = re.compile(r"\w[\w .:()=/%#+-]{0,59}")

WHAT_A_TABLE_IS = Message(
    "A label table has a row per object with its id and label, as in the lines id,cluster and b-113,2."
)

# A first row of readings can be mistaken for a header, or be called one, and such a name may not leave a node.
_READING = re.compile(r"[^\w]*[-+]?\d[\d.,:/ ]*([eE][-+]?\d+)?\s*[^\d\s]{0,5}|.*\d[.,]\d{2,}.*")

Coded = tuple[Array, list[str]]


@dataclass(frozen=True, eq=False)
class Column:
    """Row `i` holds `texts[codes[i]]`. The texts are distinct, and each is used. `place` counts from 1.

    Labels are stored as codes and texts, and measurements as Arrow's cells. Each form is made from the other on demand.
    """

    place: int
    stored: Coded | Cells
    name: str = ""

    @cached_property
    def _coded(self) -> Coded:
        return self.stored if isinstance(self.stored, tuple) else tidied(*factorized(self.stored))

    @property
    def codes(self) -> Array:
        return self._coded[0]

    @property
    def texts(self) -> list[str]:
        return self._coded[1]

    @cached_property
    def cells(self) -> Cells:
        return texts_of(self.texts, self.codes) if isinstance(self.stored, tuple) else self.stored

    @property
    def key(self) -> str:
        """What the column goes by. No two columns of a table have the same."""
        return self.name or f"column {self.place}"

    @property
    def title(self) -> Message:
        """The column as a field of a message."""
        text = quoted(self.name) if self.name else str(self.place)
        return Message("{text}", text=text if _READING.fullmatch(self.name) else Public(text))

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
        first = [] if isinstance(self.stored, tuple) else factorized(self.stored[: 2 * _SAMPLE])[1]
        texts = map(str.strip, first[:_SAMPLE]) if len(first) >= _SAMPLE else self.texts[:_SAMPLE]
        return [text for text in texts if text not in MISSING_MARKS]

    @cached_property
    def is_numeric(self) -> bool:
        first = self.sample[: 2 * FEW_ROWS]
        return bool(first) and (all(map(is_number, first)) or 2 * sum(map(is_number, self.sample)) > len(self.sample))

    @cached_property
    def is_fractional(self) -> bool:
        return self.is_numeric and any(map(is_fraction, self.sample))

    @cached_property
    def n_distinct(self) -> int:
        return len(self.texts) - len(self.marks)

    @cached_property
    def distinct_share(self) -> float:
        """Distinct cells per filled row. At least half the rows count as filled, since ids are never sparse."""
        return self.n_distinct / max(self.n_filled, len(self.codes) / 2, 1)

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
        return len(ascending_set(first)) == len(first) < len(self.texts) < len(self.codes) or bool(
            (self.counts == 2).all()
        )

    def cell(self, row: int) -> str:
        if isinstance(self.stored, tuple):
            return self.stored[1][self.stored[0][row]]
        return _composed(text_of(self.stored[row].as_py()).strip())

    def recurs(self, row: int) -> bool:
        return int(np.count_nonzero(self.codes == self.codes[row])) > 1

    def holds(self, texts: Collection[str]) -> Array:
        """For each row, whether its cell is one of `texts`."""
        return np.fromiter(map(texts.__contains__, self.texts), bool, len(self.texts))[self.codes]

    def first_row(self, text: str) -> int:
        return int(np.argmax(self.codes == self.texts.index(text)))

    def at(self, rows: Array) -> Self:
        """The column with only these rows."""
        if not isinstance(self.stored, tuple):
            return replace(self, stored=taken(self.stored, rows))
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.texts)) > 0
        texts = list(compress(self.texts, used.tolist()))
        return replace(self, stored=(codes if used.all() else rename(codes, (np.cumsum(used) - 1).clip(0)), texts))


@dataclass(frozen=True, eq=False)
class Table:
    """`lines[i]` is where a user finds row `i` in the file."""

    path: Path
    columns: list[Column]
    lines: Array
    separator: str = ""  # empty unless the file is delimited text
    has_header: bool = False
    n_trailing: int = 0  # empty rows dropped from the end, which may have been objects without labels
    notes: tuple[Message, ...] = ()
    encoding: str = "UTF-8"
    is_transposed: bool = False
    torn: Mapping[int, Message] = field(default_factory=dict)  # why each line that is left out cannot be read

    @property
    def n_rows(self) -> int:
        return len(self.lines)

    @property
    def is_short(self) -> bool:
        """Whether it is too short for a cell that stands only once to be remarkable."""
        return self.n_rows <= FEW_ROWS

    def row(self, row: int) -> list[str]:
        return [column.cell(row) for column in self.columns]

    def rows_like(self, cells: Sequence[str]) -> Array:
        """The rows that hold exactly these cells."""
        rows = np.arange(self.n_rows)
        for column, cell in zip(self.columns, cells, strict=True):
            left = column if len(rows) == self.n_rows else column.at(rows)
            if cell not in left.texts:
                return rows[:0]
            rows = rows[left.codes == left.texts.index(cell)]
        return rows

    def empty_rows(self) -> Array:
        return self.rows_like([""] * len(self.columns))

    def at(self, rows: Array) -> Self:
        """The table with only these rows."""
        return replace(self, columns=[column.at(rows) for column in self.columns], lines=self.lines[rows])

    def without(self, rows: Array) -> Self:
        return self.at(np.delete(np.arange(self.n_rows), rows)) if len(rows) else self

    def noting(self, template: str, /, **fields: object) -> Self:
        return replace(self, notes=(*self.notes, about(self.path, template, **_titled(fields))))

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

    def option(self, name: str, columns: Iterable[Column]) -> Option:
        """The option with these columns as its value: by name where that is safe, and else by place."""

        def word(column: Column) -> str:
            is_safe = _SAFE_NAME.fullmatch(column.name) and not _READING.fullmatch(column.name)
            return column.name if is_safe and self.find(column.name) == [column] else str(column.place)

        return Option(name, ",".join(map(word, columns)))

    def where(self, row: int) -> Message:
        return line_number(self.lines[row], "column" if self.is_transposed else "line" if self.separator else "row")

    def error(self, template: str, /, row: int | None = None, **fields: object) -> InputError:
        """An error about the table, or about one of its rows. A field may also be a column, or a list of them."""
        problem = said(template, **_titled(fields))
        if row is None:
            return refusal(self.path, "{problem}", problem=problem)
        return InputError("{path}, {where}: {problem}", path=self.path, where=self.where(row), problem=problem)


def tidied(codes: Array, raw: list[str]) -> Coded:
    """Distinct raw cells as a column's texts. Any that differ only in padding or how accents are stored are one."""
    texts = list(map(str.strip, raw))
    every = "".join(texts)
    if "'" in every or not every.isascii():
        texts = list(map(_composed, texts))
    if texts == raw:
        return codes.astype(np.min_scalar_type(len(texts)), copy=False), texts
    merged: dict[str, int] = {}
    return rename(codes, np.array([merged.setdefault(text, len(merged)) for text in texts])), list(merged)


def _composed(text: str) -> str:
    return unguard(unicodedata.normalize("NFC", text))


def coded(cells: Sequence[str]) -> Coded:
    if len(set(cells)) == len(cells):
        return tidied(np.arange(len(cells)), list(cells))
    distinct = list(dict.fromkeys(cells))
    code_of = {text: code for code, text in enumerate(distinct)}
    return tidied(np.fromiter(map(code_of.__getitem__, cells), np.int64, len(cells)), distinct)


def distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a number after each that stands again, as in "x (2)". Empty ones stay empty."""
    taken: Counter[str] = Counter()
    distinct = []
    for name in names:
        own = name
        while own and own in taken:
            taken[name] += 1
            own = f"{name} ({taken[name]})"
        taken[own] = 1
        distinct.append(own)
    return tuple(distinct)


def stacked(tables: Sequence[Table]) -> Table:
    """The tables' rows one after another, with columns matched by key. A cell that a table lacks is empty."""
    if len(tables) == 1:
        return tables[0]
    by_key = [{column.key: column for column in table.columns} for table in tables]
    columns = []
    for place, (key, column) in enumerate({k: c for each in by_key for k, c in each.items()}.items(), 1):
        parts = [each[key].cells if key in each else empty(t.n_rows) for each, t in zip(by_key, tables, strict=True)]
        columns.append(Column(place if column.name else column.place, joined(parts), column.name))
    torn = {line: cause for table in tables for line, cause in table.torn.items()}
    return replace(tables[0], columns=columns, lines=np.concatenate([table.lines for table in tables]), torn=torn)


def empty(n_rows: int) -> Cells:
    return array_of(np.full(n_rows, np.nan))


def seldom_repeat(n_distinct: int, distinct_share: float) -> bool:
    """Whether cells are ids. While there are only a few dozen, tiny clusters are likelier than ids that repeat."""
    return distinct_share > (0.8 if n_distinct < 50 else 0.5)


def titles(columns: Iterable[Column]) -> Message:
    return listing([column.title for column in columns])


def _titled(fields: Mapping[str, object]) -> dict[str, object]:
    return {
        name: titles(each) if isinstance(each, list) else each.title if isinstance(each, Column) else each
        for name, each in fields.items()
    }
