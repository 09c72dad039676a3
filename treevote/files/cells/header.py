"""Which of a grid's first rows names the columns, judged by how each row differs from those below it."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from treevote.files.cells import column_names
from treevote.files.cells.cells import MISSING_MARKS, is_fraction, is_number, outline
from treevote.files.cells.table import FEW_ROWS, Column, Table
from treevote.phrases import quoted

_MOST_ROWS_ABOVE = 25
_ROWS_COMPARED = 100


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
        """Text above numbers, or a number above text."""
        return bool(self.below) and is_number(self.text) != self.over_numbers

    @property
    def is_stranger(self) -> bool:
        """Unlike every id below it: a word above ids that all hold digits, or a number above text."""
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
        first, *more = column_names.words(self.text)
        return bool(more) and 2 * sum(column_names.words(text)[:1] == [first] for text in self.below) > len(self.below)


def find_header(grid: Table, header: bool | None) -> tuple[int | None, int]:
    """The row of column names, if any, and the first row of data. `header` is what the user said."""
    rows = [[_Cell(column, row) for column in grid.columns] for row in range(min(grid.n_rows, _MOST_ROWS_ABOVE))]
    found = None if header is False else _plain_header(rows)
    start = 0 if found is None else found + 1
    settled = found is not None or header is False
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
                raise grid.error(f"{shown} could be data or the columns' names. Pass --header or --no-header.", row)
            if found is None and verdict is _Is.DATA and not header:
                break
            if found is not None and not _supersedes(rows[row], verdict, rows[found]):
                break
            found, start = row, row + 1
            over_index = len(filled) == len(rows[row]) - 1 > 1 and not rows[row][0].text
            settled = over_index or (any(cell.is_familiar for cell in filled) and not _is_sentence(rows[row]))
    return found, start


def _plain_header(rows: list[list[_Cell]]) -> int | None:
    """A row such as "id, cluster" is the header whatever stands above it."""
    plain = [row for row in rows if sum(cell.is_familiar for cell in row) > 1 and _named_ids(row)]
    return plain[0][0].row if plain else None


def _named_ids(row: list[_Cell]) -> bool:
    return any(cell.is_familiar and column_names.may_say_id(cell.text) for cell in row)


def _is_title(row: list[_Cell]) -> bool:
    first, *others = row
    if not others or any(cell.text for cell in others) or first.text in MISSING_MARKS:
        return False
    return not (first.recurs or first.in_series or is_number(first.text))


def _is_sentence(row: list[_Cell]) -> bool:
    """A title that passed for a header, having as many cells."""
    return sum(" " in cell.text for cell in row) == sum(bool(cell.text) for cell in row) == 1


def _is_units(row: list[_Cell]) -> bool:
    """Or a rule under the header."""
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
    """Like c1, c2, c3 or A, B, C, which may head labels of the same look."""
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
