"""Delimited text as a grid of cells. Which rows are data is decided later."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.cells.dialect import HEAD_LINES, SPACES, arrange, first_records, split
from treevote.files.cells.splitting import Cells, split_cells
from treevote.files.cells.table import WHAT_A_TABLE_IS, Column, Table
from treevote.limits import MAX_NODES, MAX_OBJECTS, check_memory, check_size

_MAX_COLUMNS = MAX_NODES + 100  # room for ids and remarks
# How ARFF, CD-HIT's clusters, JSON and XML open.
_OTHER_FORMAT = re.compile(r"""@relation |>Cluster \d|\[?\s*\{\s*("[^"]*"\s*:|$)|<[?!]""", re.IGNORECASE)


def read_delimited(path: Path, utf8: bytes) -> Table:
    """`utf8` is as `as_utf8` gives it."""
    head, rest = first_records(utf8)
    if _OTHER_FORMAT.match(next((line for line in head if line and not line.startswith("%")), "")):
        raise InputError(f"{path}: it is in another tool's format, and no plain table. {WHAT_A_TABLE_IS}")
    _refuse_too_wide(path, head)
    separator, lines = arrange(path, head)
    rows = [split(line, separator) for line in lines if line]
    if not any(map(any, rows)):
        raise InputError(f"{path}: the file is empty.")
    width = max(map(len, rows))
    if lines != head:
        utf8 = "".join(f"{line or ''}\n" for line in lines).encode() + rest
    n_lines = int(np.count_nonzero(np.frombuffer(utf8, np.uint8) == ord("\n")))
    if n_lines > MAX_OBJECTS + HEAD_LINES:
        check_size(n_lines, 1)
    check_memory(3 * len(utf8) + (6 * width + 250) * n_lines, f"Reading {path}")
    raw = split_cells(path, utf8, separator, width)
    columns = [Column.of(place, *each) for place, each in enumerate(raw, 1)]
    table = Table(path, columns, np.arange(1, len(raw[0][0]) + 1), separator)
    if table.n_rows < n_lines:
        table = _renumbered(table, raw)
    skipped = [row for row, line in enumerate(lines) if line is None]
    table = table.without(np.r_[skipped, _blank_lines(table, utf8)].astype(np.int64))
    if separator == SPACES:
        _refuse_short_rows(table)
    return table


def _refuse_too_wide(path: Path, head: list[str]) -> None:
    line = head[len(head) // 2]
    n_columns = 1 + (max(map(line.count, ",;\t|")) or len(line.split()) - 1)
    if n_columns > _MAX_COLUMNS:
        raise InputError(
            f"{path}: it has {n_columns:,} columns, and the limit is {_MAX_COLUMNS:,}. "
            "Is it transposed? It needs a row per object."
        )


def _renumbered(table: Table, raw: list[Cells]) -> Table:
    """Count the line breaks inside quoted cells, and refuse a cell in which stray quotes have swallowed rows."""
    breaks = sum(np.array([text.count("\n") for text in texts])[codes] for codes, texts in raw)
    table = replace(table, lines=table.lines + np.cumsum(breaks) - breaks)
    for place, (codes, texts) in enumerate(raw):
        broken = [code for code, text in enumerate(texts) if "\n" in text]
        if broken and all(_holds_rows(texts[code], table.separator, place, len(raw)) for code in broken):
            row = int(np.argmax(codes == broken[0]))
            raise table.error("a double quote opens a cell that runs on over other rows. Remove or close it.", row)
    return table


def _holds_rows(cell: str, separator: str, place: int, width: int) -> bool:
    """Whether its lines have exactly the separators that would make whole rows of them. Prose seldom does."""
    counts = [line.count(separator) for line in cell.split("\n")]
    return counts == [width - 1 - place, *[width - 1] * (len(counts) - 2), place]


def _blank_lines(table: Table, utf8: bytes) -> Array:
    """Rows that are no object. A row of bare separators may be one, and so may a gap in a single column."""
    empty = table.empty_rows()
    if not len(empty) or len(table.columns) == 1:
        return empty[:0]
    lines = utf8.split(b"\n")
    return empty[[table.separator.encode() not in lines[line - 1].strip(b" ") for line in table.lines[empty]]]


def _refuse_short_rows(table: Table) -> None:
    first, last = table.columns[0], table.columns[-1]
    if len(table.columns) > 2 or first.counts.max() > 1:
        for row in np.flatnonzero(last.holds({""}) & ~first.holds({"", "```"}))[:1].tolist():
            raise table.error(
                "it has fewer cells than other lines, and spaces do not show which one is missing. "
                "Write NA for it, or part the cells with commas or tabs.",
                row,
            )
