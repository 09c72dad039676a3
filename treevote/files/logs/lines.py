"""Whole lines of a log as columns of cells. A line that is damaged is left out, and its number is kept."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from treevote.ensemble.clustering import Array
from treevote.files.cells.dialect import SPACES, split
from treevote.files.logs.arrow import Texts, taken
from treevote.files.logs.layout import Dialect

# What a power cut leaves, with the stump of a line before it.
_UP_TO_NULS = re.compile(rb"^.*\0", re.MULTILINE)
_REMARK = re.compile(rb"^#.*", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Cells:
    """`columns` by their places from 0. Row `i` is on line `lines[i]`."""

    columns: dict[int, Texts]
    lines: Array
    torn: Sequence[int] = ()
    nuls: Sequence[int] = ()


def as_text(data: bytes, dialect: Dialect) -> bytes:
    """UTF-8 with plain line ends and no remarks, on the same lines as before."""
    if not data.isascii():
        data = data.decode(dialect.encoding, "replace").encode()
    if b"\r" in data:
        data = data.replace(b"\r", b"")
    if b"#" in data:
        data = _REMARK.sub(b"", data)
    if dialect.separator == SPACES:
        data = re.sub(rb"(?m)^ | $", b"", re.sub(rb"[ \t]+", b" ", data))
    return data


def cells_in(data: bytes, dialect: Dialect, places: Sequence[int], first_line: int) -> Cells:
    """`data` ends with a line's end."""
    data, nuls, torn = as_text(data, dialect), [], []
    if b"\0" in data:
        nuls = [first_line + n for n, line in enumerate(data.split(b"\n")) if b"\0" in line]
        data = _UP_TO_NULS.sub(b"", data)
    if b'"' in data:
        data = re.sub(rb'(?<=%b) +"' % re.escape(dialect.separator.encode()), b'"', data) if b' "' in data else data
    table, is_even = _parsed(data, dialect, places)
    n_lines = data.count(b"\n")
    if not is_even or table.num_rows != n_lines or _has_open_quote(data):
        lines = [_mended(line, dialect, max(places)) for line in data.decode().split("\n")[:-1]]
        torn = [first_line + n for n, line in enumerate(lines) if line is None]
        data = "".join(f"{line or ''}\n" for line in lines).encode()
        table, _ = _parsed(data, dialect, places)
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    rows = np.flatnonzero(np.diff(ends, prepend=-1) > 1)
    columns = {place: table.column(str(place)).combine_chunks() for place in places}
    if len(rows) < n_lines:
        columns = {place: taken(cells, rows) for place, cells in columns.items()}
    return Cells(columns, rows + first_line, torn, nuls)


def _parsed(data: bytes, dialect: Dialect, places: Sequence[int]) -> tuple[Any, bool]:
    """A table with a row for each line, if every line has the right number of cells."""
    wanted = list(map(str, places))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(len(dialect.names)))), use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
        )
    except pa.ArrowInvalid:
        return None, False
    return table, True


def _has_open_quote(data: bytes) -> bool:
    return data[data.rfind(b"\n", 0, -1) + 1 :].count(b'"') % 2 == 1


def _mended(line: str, dialect: Dialect, last_place: int) -> str | None:
    """The line with the right number of cells, or None. The last cell of a short line may have been cut."""
    separator, width = dialect.separator, len(dialect.names)
    if '"' not in line and line.count(separator) == width - 1:
        return line
    if not line.strip(f" \t{separator}"):
        return ""
    cells = split(line, separator)
    if line.count('"') % 2 or any(cells[width:]):
        return None
    # A separator may end most lines and be missing from some.
    lacks_only_its_end = len(cells) == width - 1 > last_place and not dialect.names[-1]
    if len(cells) < width and (len(cells) <= last_place + 1 or separator == SPACES) and not lacks_only_its_end:
        return None
    return separator.join('"' + cell.replace('"', '""') + '"' for cell in [*cells, *[""] * width][:width])
