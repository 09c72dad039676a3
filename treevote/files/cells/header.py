"""Which of a file's first rows names the columns, judged by how each row differs from those below it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from treevote.errors import Message
from treevote.files.cells import column_names
from treevote.files.cells.blocks import longest_block
from treevote.files.cells.cells import MISSING_MARKS, is_fraction, is_number, outline
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import FEW_ROWS, Column, Table, coded
from treevote.phrases import quoted, words

_MOST_ROWS_ABOVE = 25
_ROWS_COMPARED = 100
_COLUMNS_COMPARED = 64


@dataclass(frozen=True)
class Header:
    """The data start on row `start`. Without a header there are no `names`, and `row` means nothing."""

    names: tuple[str, ...]
    row: int
    start: int
    is_timed: bool
    may_recur: bool  # a later row with these names could not be data
    notes: list[Message]


class _Is(Enum):
    DATA = auto()
    UNCLEAR = auto()
    PROBABLY_NAMES = auto()
    NAMES = auto()


@dataclass(frozen=True)
class _Cell:
    """One cell, beside what its column holds further down."""

    column: Column
    row: int

    @cached_property
    def text(self) -> str:
        return self.column.cell(self.row)

    @cached_property
    def below(self) -> list[str]:
        codes = self.column.codes[self.row + 1 : self.row + 1 + _ROWS_COMPARED].tolist()
        return [text for code in codes if (text := self.column.texts[code]) not in MISSING_MARKS]

    @property
    def recurs(self) -> bool:
        return self.column.recurs(self.row)

    @cached_property
    def over_numbers(self) -> bool:
        return 2 * sum(map(is_number, self.below)) > len(self.below)

    @cached_property
    def over_ids(self) -> bool:
        return (
            bool(self.below) and self.column.holds_ids and not (self.over_numbers and any(map(is_fraction, self.below)))
        )

    @cached_property
    def in_series(self) -> bool:
        """Whether it is text like "s17" above "s18"."""
        shape = outline(self.text).casefold()
        return "0" in shape and not is_number(self.text) and any(outline(t).casefold() == shape for t in self.below)

    @property
    def is_odd(self) -> bool:
        """Whether it is text above numbers, or a number above text."""
        return bool(self.below) and is_number(self.text) != self.over_numbers

    @property
    def is_stranger(self) -> bool:
        """Whether it is unlike every id below it: a word above ids that all hold digits, or a number above text."""
        if is_number(self.text):
            return not any(map(is_number, self.below))
        return all(map(is_number, self.below)) or (
            "0" not in outline(self.text) and all("0" in outline(text) for text in self.below)
        )

    @property
    def is_familiar(self) -> bool:
        if self.text.isdigit() or not column_names.is_familiar(self.text):
            return False
        return (not self.recurs or self.over_ids or self.is_odd) and not self.in_series and not self._shares_a_word()

    def _shares_a_word(self) -> bool:
        """Whether it is text like "Cluster A" above "Cluster B"."""
        first, *more = words(self.text)
        return bool(more) and 2 * sum(words(text)[:1] == [first] for text in self.below) > len(self.below)


def find_header(
    path: Path, rows: Sequence[list[str]], lines: Sequence[int], reading: ReadOptions, separator: str
) -> Header:
    """From a file's first rows, which stand on these lines."""
    filled = filter(any, zip_longest(*rows, fillvalue=""))
    columns = [Column(place, coded(cells)) for place, cells in enumerate(islice(filled, _COLUMNS_COMPARED), 1)]
    if not columns:
        return Header((), 0, len(rows), False, False, [])
    grid = Table(path, columns, np.array(lines), separator)
    block = longest_block(grid, lambda row: any(c.in_series and c.over_ids for c in _cells(grid, row)[:3]))
    told = reading.header
    # A transposed table's header holds the ids, which do not repeat as a clustering's labels do.
    repeats = all(rows[0]) and len(set(rows[0])) <= 0.8 * len(rows[0]) and len(rows[0]) == len(rows[-1])
    if told is None and reading.transpose and repeats and not block:
        told = False
    if block and block.is_dated and (block.header is not None or not told):
        found, start = None if told is False else block.header, block.start
    else:
        kept = np.delete(np.arange(len(rows)), _repeated_headers(grid) if told is not False and not block else [])
        is_found = block and block.header is not None and told is not False
        found, start = _by_contrast(grid.at(kept), told, (block.header, block.start) if block and is_found else None)
        found, start = found and int(kept[found]), int(np.append(kept, len(rows))[start])
    if start < len(rows) and any(n != found and sum(map(bool, rows[n])) > (found is not None) for n in range(start)):
        grid = grid.noting("its data start on {where}, and what stands above is left out.", where=grid.where(start))
    if found is None:
        return Header((), 0, start, bool(block and block.is_dated), False, list(grid.notes))
    names = (rows[found][0].lstrip("# ") or rows[found][0], *rows[found][1:])
    is_timed = bool(block and (block.is_dated or any(map(column_names.says_time, names[:_COLUMNS_COMPARED]))))
    cells = [cell for cell in _cells(grid, found) if cell.text and not is_number(cell.text)]
    may_recur = any(cell.over_ids or cell.over_numbers or column_names.is_familiar(cell.text) for cell in cells)
    return Header(names, found, start, is_timed, is_timed or may_recur, list(grid.notes))


def _cells(grid: Table, row: int) -> list[_Cell]:
    return [_Cell(column, row) for column in grid.columns]


def _repeated_headers(grid: Table) -> list[int]:
    """Files joined end to end repeat their header, which would make its unfamiliar names look like data."""
    words = [cell.column for cell in _cells(grid, 0) if cell.text not in MISSING_MARKS and not is_number(cell.text)]
    copies = grid.rows_like(grid.row(0)).tolist()
    if len(copies) < 2 or not any(c.is_numeric and c.counts[c.codes[0]] == len(copies) for c in words):
        return []
    # Without ids, a row of words such as "noise" may well stand twice among numbers.
    if any(c.holds_ids or (not c.is_numeric and c.is_listed_again and c.counts.max() == len(copies)) for c in words):
        return copies[1:]
    return []


def _by_contrast(grid: Table, header: bool | None, known: tuple[int | None, int] | None) -> tuple[int | None, int]:
    """The row of column names, if any, and the first row of data. `known` is what the longest block says of those."""
    rows = [_cells(grid, row) for row in range(min(grid.n_rows, _MOST_ROWS_ABOVE + (known[1] if known else 0)))]
    found = None if header is False else _plain_header(rows)
    found, start = known or (found, 0 if found is None else found + 1)
    settled = header is False if found is None else not known or _settles(rows[found])
    for row in range(start, len(rows)):
        filled = [cell for cell in rows[row] if cell.text]
        if not filled:
            # A gap under a title is no object. One under the only column's name is.
            start += start == row > 0 and (found is None or _is_sentence(rows[found]))
        elif found is not None and _is_units(rows[row]):
            start = row + 1
        elif _is_title(rows[row]):
            # Under a header this is an object with no label, or the name that pandas gives its index.
            start = row + 1 if found is None or filled[0].is_familiar else start
        elif settled:
            break
        else:
            verdict = _judge(grid, rows[row])
            if found is None and verdict is _Is.UNCLEAR and not header:
                shown = quoted(", ".join(cell.text for cell in filled))
                template = (
                    "{cells} could be data or the columns' names. "
                    "Give the columns plain names, or pass {--header} or {--no-header}."
                )
                raise grid.error(template, row, cells=shown)
            if found is None and verdict is _Is.DATA and not header:
                break
            if found is not None and not _supersedes(rows[row], verdict, rows[found]):
                break
            found, start, settled = row, row + 1, _settles(rows[row])
    return found, start


def _settles(row: list[_Cell]) -> bool:
    """Whether this row is so plainly the header that no row below could be instead."""
    filled = [cell for cell in row if cell.text]
    over_index = len(filled) == len(row) - 1 > 1 and not row[0].text
    return over_index or (any(cell.is_familiar for cell in filled) and not _is_sentence(row))


def _plain_header(rows: list[list[_Cell]]) -> int | None:
    """A row such as "id, cluster" is the header whatever stands above it."""
    for row in rows:
        names_ids = any(column_names.may_say_id(cell.text) and cell.is_familiar for cell in row)
        if names_ids and sum(cell.is_familiar for cell in row) > 1:
            return row[0].row
    return None


def _is_title(row: list[_Cell]) -> bool:
    first, *others = row
    if not others or any(cell.text for cell in others) or first.text in MISSING_MARKS:
        return False
    return not (first.recurs or first.in_series or is_number(first.text))


def _is_sentence(row: list[_Cell]) -> bool:
    """Whether it is a title that passed for a header: its only cell holds several words."""
    return sum(" " in cell.text for cell in row) == sum(bool(cell.text) for cell in row) == 1


def _is_units(row: list[_Cell]) -> bool:
    """Whether the row gives the columns' units, or is a rule drawn under the header."""
    filled = [cell for cell in row if cell.text]
    if len(row) > 1 and all(set(cell.text) <= set("-=:") and not cell.recurs for cell in filled):
        return True
    bracketed = all(cell.text[0] in "([" and cell.text[-1] in ")]" for cell in filled)
    no_id = any(not cell.text and cell.over_ids for cell in row)
    return (bracketed or no_id) and all(cell.is_odd and cell.over_numbers and not cell.recurs for cell in filled)


def _supersedes(row: list[_Cell], verdict: _Is, above: list[_Cell]) -> bool:
    """Whether the row `above`, the header so far, was only a title or a row of group names."""
    if len(row) == 1:
        return row[0].is_familiar or (verdict is not _Is.DATA and _is_sentence(above) and row[0].row > above[0].row + 1)
    return verdict is _Is.NAMES or (verdict is _Is.PROBABLY_NAMES and _is_sentence(above))


def _judge(grid: Table, row: list[_Cell]) -> _Is:
    filled = [cell for cell in row if cell.text not in MISSING_MARKS]
    if any(cell.is_familiar for cell in filled):
        return _Is.NAMES
    if [cell.text for cell in row] == ["", *map(str, range(max(len(row) - 1, 1)))] and not row[0].recurs:
        return _Is.NAMES
    ids = next((cell for cell in row if cell.over_ids), None)
    if ids is not None and ids.in_series:
        return _Is.DATA
    if ids is not None and not ids.text and filled:
        return _Is.NAMES
    others = [cell for cell in filled if cell is not ids or len(row) == 1]
    n_odd = sum(cell.is_odd and not cell.recurs for cell in others)
    n_at_home = sum(cell.recurs or (cell.over_numbers and not cell.is_odd) for cell in others)
    if others and not n_at_home and (ids.is_stranger if ids is not None else n_odd):
        return _Is.NAMES
    if n_odd and n_odd >= n_at_home:
        return _Is.PROBABLY_NAMES if n_odd > n_at_home else _Is.UNCLEAR
    if others and all(is_number(cell.text) for cell in others):
        return _judge_numbers(grid, others, ids)
    if ids is None and len(others) == len(row) > 1 and _counts_up(others):
        return _Is.PROBABLY_NAMES if len(row) > 4 or not all(cell.recurs for cell in others) else _Is.UNCLEAR
    if not others or any(cell.recurs or cell.in_series or cell.over_numbers for cell in others):
        return _Is.DATA
    # Every cell is text that its column never holds again: names, unless clusters of one object are common here.
    if len(others) > 1:
        return _Is.PROBABLY_NAMES
    looks = {(len(text), text.islower()) for text in [others[0].text, *others[0].below]}
    if len(looks) == 1 and grid.is_short:
        return _Is.DATA
    alone = (others[0].column.counts == 1).sum() - 1
    usual = others[0].text in ("x", "V1") or others[0].over_ids  # R names a lone column so
    return _Is.UNCLEAR if alone > 0.05 * grid.n_rows and not usual else _Is.PROBABLY_NAMES


def _counts_up(cells: list[_Cell]) -> bool:
    """Whether the cells run as c1, c2, c3 or A, B, C do, which may head labels of the same look."""
    first = cells[0].text
    series = [first[:-1] + chr(ord(first[-1]) + step) for step in range(min(len(cells), 9))]
    return first[-1] in "01aA" and [cell.text for cell in cells[:9]] == series


def _judge_numbers(grid: Table, cells: list[_Cell], ids: _Cell | None) -> _Is:
    """pandas names columns 0, 1, 2, and people name them after a year or a parameter."""
    texts = [cell.text for cell in cells]
    if ids is not None and (ids.is_stranger or ids.recurs):
        counted = [ids.text, *texts] if ids.text == "0" else texts
        if len(counted) > 1 and all(map(str.isdecimal, counted)) and set(np.diff(list(map(int, counted)))) == {1}:
            return _Is.PROBABLY_NAMES
        if counted == ["0"] and not grid.is_short:
            return _Is.UNCLEAR
    if ids is not None and ids.over_numbers:
        return _Is.DATA
    foreign = not grid.is_short and not any(cell.recurs for cell in cells)
    if texts == [str(n) for n in range(len(texts))] and (len(texts) > 1 or (foreign and ids is None)):
        if len(texts) > 4 or (not grid.is_short and not all(cell.recurs for cell in cells)):
            return _Is.PROBABLY_NAMES
        return _Is.UNCLEAR if ids is None else _Is.DATA
    measured = any(cell.column.is_fractional and len(cell.column.texts) > FEW_ROWS for cell in cells)
    return _Is.UNCLEAR if foreign and len(texts) > 1 and not measured else _Is.DATA
