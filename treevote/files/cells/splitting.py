"""Whole lines of delimited text as columns. A line that is damaged is left out, and the table says why.

`pyarrow.csv` does the splitting. It takes only full rows with no space before a quote, so other lines are mended first.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from treevote.ensemble.clustering import Array
from treevote.errors import Message
from treevote.files.cells.arrow import numbers_of
from treevote.files.cells.cells import is_number
from treevote.files.cells.dates import is_date
from treevote.files.cells.dialect import RECORD, REMARKS, replaces, split
from treevote.files.cells.position import SPACES, Dialect
from treevote.files.cells.short_cells import split_short
from treevote.files.cells.table import Column, Table, distinct_names, empty, tidied

TOO_MANY_CELLS = Message(
    "a cell stands past the last column. Name that column, or if the separator is part of a name "
    "or a decimal comma, put that cell in double quotes."
)
TOO_MANY_WORDS = Message(TOO_MANY_CELLS.template)  # with no number, so it may be prose or another table's header
_TOO_FEW_CELLS = Message(
    "it has fewer cells than other lines, and spaces do not show which one is missing. "
    "Write NA for it, or part the cells with commas or tabs."
)
_UNCLOSED = Message("a double quote is opened and never closed.")
_RUNS_ON = Message("a double quote opens a cell that runs on over other rows. Remove or close it.")

_QUOTED = rb'("(?:[^"]++|"")*+")'
_BLOCK_BYTES = 1 << 19  # Arrow passes over a block once for each column, so it should fit the processor's cache
_BLOCK_BYTES_PER_COLUMN = 4_000  # each block costs time for every column
_MOST_BLOCK_BYTES = (1 << 31) - 1
_TIME_LENGTH = len("2026-03-14 08:00:00")


class Purpose(Enum):
    """What the lines are. In a finished table a short row is whole, and a quoted cell may hold line breaks."""

    LOG = auto()
    TABLE = auto()
    LABELS = auto()


def headers_in(data: bytes, dialect: Dialect) -> Iterator[tuple[int, int, Dialect]]:
    """Where each header among these lines starts and ends, and the dialect that holds after it."""
    done = 0
    while names := [name for name in dialect.header if name and not is_number(name)][:2]:
        spelt = [name.encode(dialect.encoding, "replace") for name in names]
        # Single bytes are ruled out far sooner than words, and a pattern that starts with a word skips ahead to it.
        spelt = [re.escape(name) for name in spelt if all(byte in data for byte in name)]
        spelt = [name for name in spelt if re.search(name, data)]
        pattern = re.compile(b"|".join(rb"%b(?<!\w%b)(?!\w).*" % (name, name) for name in spelt))
        for found in pattern.finditer(data, done) if spelt else ():
            start, done = data.rfind(b"\n", 0, found.start()) + 1, found.end()
            line = data[start:done].rpartition(b"\0")[2].decode(dialect.encoding, "replace")
            cells = tuple(split(line.lstrip("\ufeff# "), dialect.separator))
            if cells == dialect.header:
                yield start, done, dialect
            elif replaces(cells, dialect.header) and not line.startswith(REMARKS):
                dialect = replace(dialect, names=distinct_names(cells), header=cells)
                yield start, done, dialect
                break
        else:
            return


def split_lines(
    path: Path, utf8: bytes, dialect: Dialect, line: int, purpose: Purpose, keys: Collection[str] | None
) -> Table:
    """`utf8` starts on line number `line`, and ends with a line feed. Given `keys`, only those columns are made."""
    utf8 = _unpadded(utf8, dialect.separator.encode()) if dialect.names else b""
    columns = [Column(place, None, name) for place, name in enumerate(dialect.names, 1)]
    columns = [column for column in columns if keys is None or column.key in keys]
    rows, torn = _as_they_are(utf8, dialect, columns, purpose), dict[int, Message]()
    if rows is None:
        utf8, lines, torn = _mended(utf8, dialect, purpose)
        rows = _parsed(utf8, dialect.separator, len(dialect.names), columns, purpose, is_mended=True)[0], lines
    columns = [replace(column, stored=stored) for column, stored in zip(columns, rows[0], strict=True)]
    torn = {line + n: cause for n, cause in torn.items()}
    return Table(path, columns, rows[1] + line, dialect.separator, any(dialect.names), torn=torn)


def count_lines(data: bytes) -> int:
    """Several times as fast as `bytes.count`, and with no large array."""
    every = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(every[n : n + _BLOCK_BYTES] == 10)) for n in range(0, len(data), _BLOCK_BYTES))


def _as_they_are(
    utf8: bytes, dialect: Dialect, columns: list[Column], purpose: Purpose
) -> tuple[list[Any], Array] | None:
    """The columns' cells and the line of each row, counting from 0, if no line needs mending."""
    first, last = utf8[: utf8.find(b"\n")].decode(), utf8[utf8.rfind(b"\n", 0, -1) + 1 : -1].decode()
    width = len(split(first, dialect.separator)) if first else len(dialect.names)
    has_remarks = any(utf8.startswith(mark) or (mark in utf8 and b"\n" + mark in utf8) for mark in (b"#", b"`"))
    is_usual = width == len(dialect.names) or (width in dialect.widths and width < len(dialect.names))
    if has_remarks or not is_usual or _is_unclosed(last, dialect.separator):
        return None
    n_lines = count_lines(utf8)
    if (
        purpose is Purpose.LABELS
        and n_lines
        and width == len(columns)
        and (short := split_short(utf8, dialect.separator, width, n_lines))
    ):
        return short, np.arange(n_lines)
    try:
        cells, n_rows = _parsed(utf8, dialect.separator, width, columns, purpose)
    except pa.ArrowInvalid:
        return None
    if n_rows == n_lines:
        return cells, np.arange(n_lines)
    filled = np.flatnonzero(np.diff(np.flatnonzero(np.frombuffer(utf8, np.uint8) == ord("\n")), prepend=-1) > 1)
    return (cells, filled) if n_rows == len(filled) and width > 1 else None


def _parsed(
    utf8: bytes, separator: str, width: int, columns: list[Column], purpose: Purpose, is_mended: bool = False
) -> tuple[list[Any], int]:
    """The columns' cells, and the number of rows. Mended lines are one block, so that they may be of any length."""
    wanted = [str(column.place) for column in columns if column.place <= width] or ["1"]
    kind = pa.dictionary(pa.int32(), pa.string()) if purpose is Purpose.LABELS else pa.string()
    block_bytes = max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * width)
    block_bytes = min(len(utf8) + 1, _MOST_BLOCK_BYTES) if is_mended or purpose is Purpose.LOG else block_bytes
    if not utf8:
        return [empty(0)] * len(columns), 0
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(utf8),
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(1, width + 1))),
            block_size=block_bytes,
            use_threads=len(utf8) > block_bytes,
        ),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in utf8, ignore_empty_lines=width > 1),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, kind), include_columns=wanted, check_utf8=False),
    )
    n_rows = parsed.num_rows
    return [_stored(parsed[str(c.place)]) if n_rows and c.place <= width else empty(n_rows) for c in columns], n_rows


def _stored(cells: Any) -> Any:
    if not pa.types.is_dictionary(cells.type):
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    chunks = cells.unify_dictionaries().chunks
    texts = chunks[0].dictionary.to_pylist()
    codes = [numbers_of(chunk.indices, np.int32) for chunk in chunks]
    return tidied(np.concatenate(codes, dtype=np.min_scalar_type(len(texts)), casting="unsafe"), texts)


def _unpadded(utf8: bytes, mark: bytes) -> bytes:
    """The lines without spaces before a quoted cell, and with one space between cells where spaces part them."""
    if mark != SPACES.encode():
        if b'"' in utf8 and b' "' in utf8:
            return re.sub(rb"(?<![^\n%s]) *+%s" % (re.escape(mark), _QUOTED), rb"\1", utf8)
        return utf8
    utf8 = utf8.replace(b"\t", b" ")
    if b'"' in utf8:
        return re.sub(rb"(?m)(?<!\S)%s|^ ++| ++$| +(?= )" % _QUOTED, rb"\1", utf8)
    while b"  " in utf8:
        utf8 = utf8.replace(b"  ", b" ")
    return utf8.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")


def _mended(utf8: bytes, dialect: Dialect, purpose: Purpose) -> tuple[bytes, Array, dict[int, Message]]:
    """Full rows, the line of each counting from 0, and what is wrong with each line that gives none."""
    separator, width = dialect.separator, len(dialect.names)
    may_run_on = purpose is not Purpose.LOG and b'"' in utf8
    records = [each[:-1].decode() for each in RECORD.findall(utf8)] if may_run_on else utf8.decode().split("\n")[:-1]
    rows, lines, torn, n_breaks = list[str](), list[int](), dict[int, Message](), 0
    for n, record in enumerate(records):
        if (record.startswith(("#", "```")) and _is_remark(record, dialect)) or (width > 1 and not record.strip(" ")):
            row: str | Message | None = None
        elif '"' not in record and record.count(separator) == width - 1:
            row = record
        else:
            row = _full_row(record, dialect, purpose)
        if isinstance(row, str):
            rows.append(row)
            lines.append(n + n_breaks)
        elif row is not None:
            torn[n + n_breaks] = row
        n_breaks += record.count("\n") if may_run_on else 0
    # Prose seldom has exactly the separators that would make whole rows of its lines.
    broken = [record for record in records if "\n" in record] if n_breaks else []
    if broken and all(part.count(separator) == width - 1 for record in broken for part in record.split("\n")):
        torn[records.index(broken[0])] = _RUNS_ON
    return "".join(f"{row}\n" for row in rows).encode(), np.array(lines, np.int64), torn


def _is_remark(record: str, dialect: Dialect) -> bool:
    """In a table, an id may start with #, so a line that has a cell for each column is a row."""
    is_row = dialect.separator != SPACES and len(split(record, dialect.separator)) == len(dialect.names) > 1
    return dialect.has_remarks or (record.startswith(REMARKS) and not is_row)


def _full_row(record: str, dialect: Dialect, purpose: Purpose) -> str | Message:
    """The line with a cell for each column, or why it is no row."""
    separator, width = dialect.separator, len(dialect.names)
    if _is_unclosed(record, separator):
        return _UNCLOSED
    cells = split(record, separator)
    if any(cells[width:]):
        return TOO_MANY_CELLS if any(map(is_number, cells)) else TOO_MANY_WORDS
    if (
        any(cells)
        and len(cells) < width
        and len(cells) not in dialect.widths
        and not _ends_whole(cells, dialect, purpose)
    ):
        return _TOO_FEW_CELLS
    cells = [*cells, *[""] * width][:width]
    return separator.join(['"' + cell.replace('"', '""') + '"' for cell in cells] if '"' in record else cells)


def _ends_whole(cells: list[str], dialect: Dialect, purpose: Purpose) -> bool:
    """Whether a line that is shorter than the others only lacks empty cells at its end. A log's may have been cut."""
    if purpose is not Purpose.LOG:
        return dialect.separator != SPACES or (len(dialect.names) == 2 and not is_number(cells[0]))
    ends_in_time = len(cells) > 1 and len(cells[-1]) >= _TIME_LENGTH and is_date(cells[-1])
    return ends_in_time or (
        not any(dialect.names[len(cells) :]) and any(dialect.names) and len(cells) == len(dialect.names) - 1
    )


def _is_unclosed(record: str, separator: str) -> bool:
    """Whether a quote that opens a cell would swallow the next cell too."""
    return '"' in record and split(f"{record}{separator}x", separator)[-1] != "x"
