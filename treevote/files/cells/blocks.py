"""The longest block of rows that hold dates or numbers, and the row of words above it that names its columns.

Loggers and instruments write titles, settings, units and whole other tables around that block.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells.column_names import is_familiar, says_labels, says_time
from treevote.files.cells.dates import is_clock, is_date
from treevote.files.cells.numbers import is_reading, says_failure
from treevote.files.cells.table import Column, Table

_ROWS_COMPARED = 20
_COLUMNS_COMPARED = 12
_FEW_ROWS = 5  # settings above a table seldom make a longer block of the table's own shape


class _Kind(IntEnum):
    EMPTY = 0
    WORD = 1
    NUMBER = 2
    CLOCK = 3
    DATE = 4


@dataclass(frozen=True)
class Block:
    header: int | None
    start: int
    is_dated: bool


def longest_block(grid: Table, is_object: Callable[[int], bool]) -> Block | None:
    """None unless a column of times, or two of numbers, tell the rows from the header beyond doubt."""
    usual = {column: kind for column in grid.columns if (kind := _usual_kind(column)) > _Kind.WORD}
    typed = sorted(usual, key=lambda column: -usual[column])[:_COLUMNS_COMPARED]
    is_dated = bool(typed) and usual[typed[0]] > _Kind.NUMBER
    if len(typed) < 2 and not is_dated:
        return None
    kinds = np.column_stack([np.array(list(map(_kind, column.texts)))[column.codes] for column in typed])
    agrees = kinds == [usual[column] for column in typed]
    # Times of day may name the columns of a day's profile.
    words = ~agrees & ((kinds == _Kind.WORD) | (kinds == _Kind.CLOCK))
    fitting = np.flatnonzero(agrees[:, 0] if is_dated else 2 * agrees.sum(axis=1) > len(typed))
    n_filled = np.sum([~column.holds({""}) for column in grid.columns], axis=0)
    is_wordy = ((kinds == _Kind.EMPTY) | words).all(axis=1) & (words.sum(axis=1) >= 2 - is_dated) & (n_filled > 1)
    # Each block is known by its first row's place in `fitting`, and has these rows of words above it.
    above: dict[int, list[int]] = {}
    for row in np.flatnonzero(is_wordy[: fitting.max(initial=0)]).tolist():
        if not is_object(row) and (is_dated or not _holds_labels(typed, words[row], row, is_wordy)):
            above.setdefault(int(np.searchsorted(fitting, row)), []).append(row)
    if not is_dated:
        # Among numbers, words may be labels, so they start another table only after a gap.
        above = {n: rows for n, rows in above.items() if not n or not _adjoin(grid, n_filled, fitting[n - 1], rows[-1])}
    headers = {n: _likeliest_header(grid, rows, words, n_filled) for n, rows in above.items()}
    named = {n for n, row in headers.items() if _is_known(grid.row(row))}
    blocks = dict(zip([0, *above], np.split(fitting, list(above)), strict=True))
    longest = max(blocks, key=lambda n: len(blocks[n]))

    def is_same_table(n: int) -> bool:
        """Whether this block is only cut off from the longest, by a message or by its header written again."""
        if n == longest or (n in headers and longest in headers and grid.row(headers[n]) == grid.row(headers[longest])):
            return True
        is_alike = np.median(n_filled[blocks[n]]) == np.median(n_filled[blocks[longest]]) if len(blocks[n]) else False
        return bool(is_alike and (n in named or len(blocks[n]) >= _FEW_ROWS or (is_dated and n not in headers)))

    if (first := next(filter(is_same_table, blocks))) in headers:
        # Under the name of a clustering, a row of words is an object with its labels.
        has_labels = not is_dated and any(map(says_labels, grid.row(headers[first])))
        return Block(headers[first], (headers[first] if has_labels else above[first][-1]) + 1, is_dated)
    # The rows above a log's first header are its own, as after its file was emptied under the logger.
    later = [row for row in headers.values() if says_time(typed[0].cell(row)) and words[row].all()]
    is_plain = is_dated and len(fitting) and not (kinds[: fitting[0]] == _Kind.NUMBER).any()
    return Block(later[0] if later else None, int(fitting[0]), True) if is_plain else None


def _is_known(row: list[str]) -> bool:
    """Whether its cells differ, as names do, and one is a name that headers often have."""
    cells = list(filter(None, row))
    is_known = any(says_time(cell) or is_familiar(cell) for cell in cells)
    return is_known and len(set(cells)) == len(cells) and not cells[0].startswith("!")


def _kind(text: str) -> _Kind:
    if is_reading(text):
        return _Kind.NUMBER
    if is_date(text) or is_clock(text):
        return _Kind.DATE if is_date(text) else _Kind.CLOCK
    return _Kind.EMPTY if says_failure(text) else _Kind.WORD


def _usual_kind(column: Column) -> _Kind:
    """The commonest kind in the later half of the rows."""
    later = column.codes[len(column.codes) // 2 :]
    kinds = Counter(_kind(column.texts[code]) for code in later[:: 1 + len(later) // _ROWS_COMPARED])
    return max(kinds, key=lambda kind: (kind != _Kind.EMPTY, kinds[kind], kind))


def _holds_labels(typed: list[Column], words: Array, row: int, is_wordy: Array) -> bool:
    """Whether its words are labels such as "noise": one word throughout, or one that also stands among numbers."""
    worded = [column for column, is_word in zip(typed, words, strict=True) if is_word]
    recurs = any((column.codes[~is_wordy] == column.codes[row]).any() for column in worded)
    return recurs or len({column.cell(row) for column in worded}) == 1


def _adjoin(grid: Table, n_filled: Array, upper: int, lower: int) -> bool:
    """Whether no empty line, remark or lone cell stands between two rows."""
    n_lines = sum(1 + "".join(grid.row(row)).count("\n") for row in range(upper, lower) if n_filled[row] > 1)
    return bool(grid.lines[lower] - grid.lines[upper] == n_lines)


def _likeliest_header(grid: Table, rows: list[int], words: Array, n_filled: Array) -> int:
    """Of several rows of words, such as a title, the names and the units. The first wins a tie."""

    def likeness(row: int) -> tuple[bool, bool, bool, bool, int]:
        cells = list(filter(None, grid.row(row)))
        is_remark = cells[0].startswith(("#", "!")) and cells[0] != "#"
        covers = int(np.count_nonzero(~words[row])) <= (not grid.row(row)[0])
        adjoins = _adjoin(grid, n_filled, row, rows[-1])
        return not is_remark, covers, _is_known(cells), adjoins, len(set(cells))

    return max(rows, key=likeness)
