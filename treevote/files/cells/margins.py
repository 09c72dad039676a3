"""A grid without what stands around its data: titles, the header, footers, totals and empty edges."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from treevote.errors import InputError
from treevote.files.cells.cells import is_number, outline
from treevote.files.cells.dialect import HEAD_LINES
from treevote.files.cells.header import find_header
from treevote.files.cells.messages import line_number
from treevote.files.cells.numbers import decimal_mark, is_value, numbers_in
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.splitting import TOO_MANY_CELLS, TOO_MANY_WORDS
from treevote.files.cells.table import Table, distinct_names

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def under_header(grid: Table, reading: ReadOptions) -> Table:
    """A sheet's rows of data, in columns that its header names."""
    n_rows = min(grid.n_rows, HEAD_LINES)
    head = grid.at(np.arange(n_rows))
    header = find_header(grid.path, list(map(head.row, range(n_rows))), head.lines.tolist(), reading, "")
    copies = grid.rows_like(grid.row(header.row)) if header.may_recur else np.arange(0)
    grid = grid.without(np.r_[: header.start, copies])
    names = distinct_names(header.names) or [""] * len(grid.columns)
    columns = [replace(column, name=name) for column, name in zip(grid.columns, names, strict=True)]
    return replace(grid, columns=columns, has_header=bool(header.names), notes=tuple(header.notes))


def trimmed(table: Table) -> Table:
    """Empty rows between data rows stay: without ids, they hold the place of objects that have no label."""
    table = _without_later_table(table)
    stop, n_trailing = _end(table)
    if table.torn:
        line = min(table.torn)
        raise InputError("{path}, {line}: {cause}", path=table.path, line=line_number(line), cause=table.torn[line])
    if not stop:
        raise table.error("the table has no rows of data.")
    table = table.without(np.arange(stop, table.n_rows))
    columns = [column for column in table.columns if column.name or column.cell(0) or column.texts != [""]]
    return _without_total(_without_overflow(replace(table, columns=columns, n_trailing=n_trailing)))


def _without_later_table(table: Table) -> Table:
    """After a gap, a smaller table or some prose may follow. It opens with words, and has none of the table's ids."""
    rows = range(max(table.n_rows // 2, table.n_rows - HEAD_LINES), table.n_rows)
    filled = {int(table.lines[row]): row for row in set(rows) - set(table.empty_rows().tolist())}
    for before, line in pairwise(sorted({*filled, *table.torn})):
        if line == before + 1 or line > min(table.torn, default=line):
            continue
        cells = [column.cell(filled[line]) for column in table.columns if column.is_numeric and line in filled]
        n_words = sum(not is_value(cell) for cell in cells)
        opens = not any(map(is_number, cells)) and (n_words > 1 or bool(cells and table.torn))
        if opens or (table.torn.get(line) is TOO_MANY_WORDS and any(column.is_numeric for column in table.columns)):
            stop, ids = int(np.searchsorted(table.lines, line)), table.columns[0]
            series = outline(ids.cell(0))
            if "0" not in series or all(outline(ids.cell(row)) != series for row in range(stop, table.n_rows)):
                kept = replace(table.at(np.arange(stop)), torn={})
                return kept.noting("its data end before {line}, and the rest is left out.", line=line_number(line))
    return table


def _end(grid: Table) -> tuple[int, int]:
    """Where the data stop, and how many empty rows follow at once."""
    empty = set(grid.empty_rows().tolist())
    stop, n_trailing = grid.n_rows, 0
    while stop and (stop - 1 in empty or _is_footer(grid, stop - 1, empty)):
        stop -= 1
        n_trailing = n_trailing + 1 if stop in empty else 0
    return stop, n_trailing


def _is_footer(grid: Table, row: int, empty: set[int]) -> bool:
    first, *others = grid.row(row)
    if any(others) or grid.columns[0].recurs(row):
        return False
    set_apart = row > 0 and (row - 1 in empty or grid.lines[row] - grid.lines[row - 1] > 1)
    is_marked = first[0] in "#!*%" and first[0] != grid.columns[0].cell(0)[:1]
    return first.startswith(("# ", "\x1a")) or (bool(others) and (is_marked or (set_apart and " " in first)))


def _without_overflow(table: Table) -> Table:
    """A column past the last named one is a side note in a workbook, and a cell split in two in text."""
    *columns, last = table.columns
    if not columns or last.name or (last.n_distinct == table.n_rows > 1 and not last.is_numeric):
        return table
    filled = np.flatnonzero(~last.holds({""}))
    if not table.has_header and len(filled) > 0.02 * table.n_rows:
        return table
    if not table.separator:
        if 2 * len(filled) > table.n_rows:
            return table
        return _without_overflow(replace(table, columns=columns))
    raise table.error("{cause}", int(filled[0]), cause=TOO_MANY_CELLS)


def _without_total(table: Table) -> Table:
    if table.n_rows < 3 or not any(map(_TOTAL.fullmatch, table.row(-1))):
        return table
    for column in table.columns:
        values = numbers_in(column.cells, decimal_mark(column.sample, table.separator) or ".")[0]
        if values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3):
            return table.without(np.array([-1])).noting("the totals on {where} are left out.", where=table.where(-1))
    return table
