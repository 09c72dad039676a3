"""A grid without what stands around its data: titles, the header, footers, totals and empty edges."""

import re
from dataclasses import replace

import numpy as np

from treevote.files.cells import column_names
from treevote.files.cells.cells import MISSING_MARKS, is_number
from treevote.files.cells.header import find_header
from treevote.files.cells.table import Table

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def trimmed(grid: Table, header: bool | None) -> Table:
    """Empty rows between data rows stay: without ids, they hold the place of objects that have no label."""
    grid = replace(grid, columns=[column for column in grid.columns if column.texts != [""]])
    grid = grid if header is False else _without_repeated_names(grid)
    found, start = find_header(grid, header)
    stop, n_trailing = _end(grid, start)
    if start >= stop:
        raise grid.error("the table has no rows of data.")
    table = replace(
        grid.without(np.r_[:start, stop : grid.n_rows]), has_header=found is not None, n_trailing=n_trailing
    )
    if found is not None:
        table = _named(table, grid.row(found))
        for row in [row for row in range(found) if sum(map(bool, grid.row(row))) > 1][:1]:
            table = table.noting(f"{grid.where(row)} stands above the header, so it is left out.")
    elif start:
        table = table.noting(f"its data start on {table.where(0)}, and what stands above is left out as a title.")
    columns = [column for column in table.columns if column.name or column.texts != [""]]
    return _without_total(_without_overflow(replace(table, columns=columns)))


def _without_repeated_names(grid: Table) -> Table:
    """Files joined end to end repeat their header, which would make its unfamiliar names look like data."""
    first = grid.row(0)
    words = [
        c for c, cell in zip(grid.columns, first, strict=True) if cell not in MISSING_MARKS and not is_number(cell)
    ]
    copies = grid.rows_like(first)
    if len(copies) < 2 or not any(c.is_numeric and c.counts[c.codes[0]] == len(copies) for c in words):
        return grid
    # Without ids, a row of words such as "noise" may well stand twice among numbers.
    if any(c.holds_ids or (not c.is_numeric and c.is_listed_again and c.counts.max() == len(copies)) for c in words):
        return grid.without(copies[1:])
    return grid


def _end(grid: Table, start: int) -> tuple[int, int]:
    """Where the data stop, and how many empty rows follow at once."""
    empty = set(grid.empty_rows().tolist())
    stop, n_trailing = grid.n_rows, 0
    while stop > start and (stop - 1 in empty or _is_footer(grid, stop - 1, empty)):
        stop -= 1
        n_trailing = n_trailing + 1 if stop in empty else 0
    return stop, n_trailing


def _is_footer(grid: Table, row: int, empty: set[int]) -> bool:
    first, *others = grid.row(row)
    if any(others) or grid.columns[0].recurs(row):
        return False
    set_apart = row > 0 and (row - 1 in empty or grid.lines[row] - grid.lines[row - 1] > 1)
    return first.startswith(("# ", "```", "\x1a")) or (bool(others) and set_apart and " " in first)


def _named(table: Table, header: list[str]) -> Table:
    if any(map(column_names.is_familiar, header)):
        # Files joined end to end repeat their header.
        table = table.without(table.rows_like(header))
    columns = [replace(column, name=name) for column, name in zip(table.columns, header, strict=True)]
    if not table.n_rows:
        raise table.error("the table has no rows of data.")
    return replace(table, columns=columns)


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
    raise table.error(
        "a cell stands past the last column. Name that column, or if the separator is part of a name "
        "or a decimal comma, put that cell in double quotes.",
        filled[0],
    )


def _without_total(table: Table) -> Table:
    last = table.row(table.n_rows - 1)
    if table.n_rows < 3 or not any(map(_TOTAL.fullmatch, last)):
        return table
    for column in table.columns:
        try:
            values = np.array([text.replace(",", ".") or 0 for text in column.texts], float)[column.codes]
        except ValueError:
            continue
        if values[-1] and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3):
            return table.without(np.array([-1])).noting(f"the totals on {table.where(-1)} are left out.")
    return table
