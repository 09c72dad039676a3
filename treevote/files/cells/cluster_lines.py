"""A file in which each line lists one cluster's members, as MCL and many graph tools write it."""

from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np

from treevote.errors import Public
from treevote.files.cells.cells import MISSING_MARKS, is_fraction, outline
from treevote.files.cells.column_names import is_familiar
from treevote.files.cells.dialect import split
from treevote.files.cells.messages import refusal
from treevote.files.cells.position import SPACES
from treevote.files.cells.table import FEW_ROWS, Table
from treevote.files.cells.typed import column_of

_HEAD_BYTES, _HEAD_LINES = 1 << 20, 200


def shows_in(utf8: bytes) -> bool:
    """Whether the lines differ in length as a table's never do, with no empty cell, and hardly a cell stands twice."""
    end = utf8.index(b"\n", min(_HEAD_BYTES, len(utf8) - 1))
    rows = [row for row in cells_of(b"\n".join(utf8[:end].split(b"\n", _HEAD_LINES)[:_HEAD_LINES])) if row]
    widths = Counter(map(len, rows))
    if max(widths, default=0) < 3 or max(widths.values()) > 2 / 3 * len(rows):
        return False
    cells = list(chain(*rows))
    distinct = set(cells)
    if len(distinct) <= max(FEW_ROWS, 0.9 * len(cells)) or distinct & MISSING_MARKS or any(map(is_fraction, distinct)):
        return False
    # Names above the members make it a table with a column per cluster.
    below = {outline(cell) for row in rows[1:] for cell in row}
    heads_columns = len(rows[0]) == max(widths) and (
        all(map(is_familiar, rows[0])) or (len(below) < 3 and below.isdisjoint(map(outline, rows[0])))
    )
    return not heads_columns


def cells_of(utf8: bytes) -> list[list[str]]:
    """Each line's cells, and none for a comment."""
    lines = ["" if line.startswith(("# ", "##")) else line.strip(" ") for line in utf8.decode().split("\n")]
    separator = next((mark for mark in "\t;," if any(mark in line for line in lines)), SPACES)
    return [split(line.removesuffix(separator), separator) if line else [] for line in lines]


def as_table(path: Path, rows: list[list[str]]) -> Table:
    """A row for each member: its id, and the number of its line as its label."""
    lines = {number: cells for number, row in enumerate(rows, 1) if (cells := list(filter(None, row)))}
    if not lines:
        raise refusal(path, "the file is empty.")
    shapes = {outline(cells[0]) for cells in lines.values()}
    later = (outline(cell) for cells in lines.values() for cell in cells[1:])
    named = len(shapes) == 1 < len(lines) and min(map(len, lines.values())) > 1 and shapes.isdisjoint(later)
    members = [cell for cells in lines.values() for cell in cells[named:]]
    numbers = np.repeat(list(lines), [len(cells) - named for cells in lines.values()])
    table = Table(path, [column_of(1, members, "id"), column_of(2, numbers, "cluster")], numbers, SPACES, True)
    return table.noting(
        "each line is read as the members of one cluster{after}.", after=Public(", after its name" if named else "")
    )
