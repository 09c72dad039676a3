"""A first look at a file that may be a log: its dialect, its header, and some rows from all along it."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from treevote.errors import InputError
from treevote.files.cells.cells import is_number
from treevote.files.cells.decoding import as_utf8
from treevote.files.cells.dialect import SPACES, split
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Column, Table
from treevote.files.logs.layout import SETTLING_ROWS, Dialect
from treevote.files.logs.lines import as_text
from treevote.files.logs.time_columns import is_clock, is_date, says_time

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NOT_TEXT = (
    b"PAR1",
    b"PK\x03\x04",
    b"\xd0\xcf\x11\xe0",
    b"\x93NUMPY",
    b"\x89HDF",
    codecs.BOM_UTF16_LE,
    codecs.BOM_UTF16_BE,
)
_HEAD_BYTES = 1 << 18
_HEAD_LINES = SETTLING_ROWS + 50  # room for a preamble
_UNPACKED_BYTES = 1 << 23  # how far into a compressed file the sample goes
_PROBES, _PROBE_BYTES, _PROBE_LINES = 16, 1 << 13, 12


@dataclass(frozen=True, eq=False)
class Sample:
    """Without rows, the file is empty so far."""

    dialect: Dialect
    rows: list[list[str]]


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: it cannot be read ({getattr(error, 'strerror', None) or error}).") from None


def sample_of(path: Path, reading: ReadOptions) -> Sample | None:
    """None unless it is text that can be read a line at a time."""
    with opened(path) as file:
        source = io.BytesIO(file.read(_UNPACKED_BYTES)) if is_compressed(path) else file
        start = _past_nuls(source)
        head = source.read(_HEAD_BYTES)
        is_wide = (reading.encoding or "").lower().startswith(("utf-16", "utf-32", "utf16", "utf32"))
        if is_wide or head.startswith(_NOT_TEXT) or (b"\n" not in head and b"\r" in head[:-1]):
            return None
        if head.startswith(codecs.BOM_UTF8):
            start, head = start + len(codecs.BOM_UTF8), head.removeprefix(codecs.BOM_UTF8)
        raw = head.split(b"\n", _HEAD_LINES)[:-1]
        later = _probes(source, start + sum(map(len, raw)) + len(raw))
    encoding = _encoding(path, raw[:5], reading.encoding)
    lines = [line.rpartition(b"\0")[2].decode(encoding, "replace").strip("\r") for line in raw]
    separator = _separator(lines)
    grid = [split(line, separator) if line.strip() else [] for line in lines]
    body = [row for row in grid if any(row) and not row[0].startswith("#")]
    dated = [row for row in body if any(map(is_date, row))]
    body = dated[len(dated) // 4 :] if 2 * len(dated) >= len(body) else body[len(body) // 2 :]
    if not body:
        return Sample(Dialect(separator, encoding, ()), [])
    [(width, _)] = Counter(map(len, body)).most_common(1)
    first = _first_row(grid, [row for row in body if len(row) == width], reading.header)
    names = () if reading.header is False else _names(grid[:first], width, body[-1])
    dialect = Dialect(separator, encoding, names or ("",) * width, first, start + sum(map(len, raw[:first])) + first)
    text = as_text(b"\n".join(line.rpartition(b"\0")[2] for line in [*raw[first:], *later]), dialect).decode()
    rows = [split(line, separator) for line in text.split("\n") if line]
    rows = [row[:width] for row in rows if len(row) >= width and not any(row[width:]) and tuple(row) != names]
    return Sample(dialect, list(filter(any, rows)))


def table_of_rows(path: Path, dialect: Dialect, rows: Sequence[Sequence[str]]) -> Table:
    columns = []
    for place, (name, cells) in enumerate(zip(dialect.names, zip(*rows, strict=True), strict=True), 1):
        texts: dict[str, int] = {}
        codes = np.array([texts.setdefault(cell, len(texts)) for cell in cells])
        columns.append(Column(place, (codes, list(texts)), name))
    return Table(path, columns, np.arange(1, len(rows) + 1), dialect.separator, has_header=any(dialect.names))


def sample_of_table(table: Table) -> Sample:
    starts = np.linspace(0, max(0, table.n_rows - _PROBE_LINES), _PROBES, dtype=int)
    rows = np.union1d(np.arange(_HEAD_LINES), starts[:, None] + np.arange(_PROBE_LINES))
    dialect = Dialect(table.separator, "utf-8", tuple(column.name for column in table.columns))
    return Sample(dialect, [table.row(row) for row in rows[rows < table.n_rows].tolist()])


def inheriting(sample: Sample, known: Sequence[tuple[str, ...]]) -> Sample:
    """A logger writes no header again when its file is cut short under it, so the last names still hold."""
    for names in reversed(known):
        if not any(sample.dialect.names) and len(names) == len(sample.dialect.names):
            return replace(sample, dialect=replace(sample.dialect, names=names))
    return sample


def _past_nuls(file: IO[bytes]) -> int:
    """A file that is cut short under a logger which does not append starts with NULs up to its old size."""
    start = 0
    while (block := file.read(_HEAD_BYTES)) and not block.lstrip(b"\0"):
        start += len(block)
    return file.seek(start + len(block) - len(block.lstrip(b"\0")))


def _probes(file: IO[bytes], start: int) -> list[bytes]:
    """A few lines from each of several places after `start`, the last of them from the end."""
    size_bytes, lines = file.seek(0, os.SEEK_END), []
    for stop in np.linspace(start, size_bytes, _PROBES + 1, dtype=int)[1:].tolist():
        begin = file.seek(max(start, stop - _PROBE_BYTES))
        lines += file.read(stop - begin).split(b"\n")[1:-1][-_PROBE_LINES:]
        start = stop
    return lines


def _encoding(path: Path, lines: Sequence[bytes], told: str | None) -> str:
    """Judged by the header, since garbage further down must cost only its own line."""
    return as_utf8(path, b"\n".join(line for line in lines if b"\0" not in line), told)[1]


def _separator(lines: Sequence[str]) -> str:
    """Commas lose a tie, since they also stand in numbers."""
    body = [line for line in lines[len(lines) // 2 :] if line.strip()]
    return next((mark for mark in "\t;|," if 2 * sum(mark in line for line in body) > len(body)), SPACES)


def _first_row(grid: Sequence[list[str]], body: Sequence[list[str]], header: bool | None) -> int:
    """The first line that has a date, or else a number, where the rows further down have theirs."""
    width = len(body[0])
    for is_kind in (is_date, is_number):
        for place in range(width):
            if 2 * sum(is_kind(row[place]) for row in body) > len(body):
                rows = (n for n, row in enumerate(grid) if len(row) == width and not row[0].startswith("#"))
                return max(bool(header), next(n for n in rows if is_kind(grid[n][place])))
    return len(grid)


def _names(above: Sequence[list[str]], width: int, row: list[str]) -> tuple[str, ...]:
    """From the line above the rows that is most like a header: loggers add titles, units and remarks around it."""

    def likeness(line: list[str]) -> tuple[bool, bool, bool]:
        return any(map(says_time, line)), len(line) == width, not line[0].startswith("#") or line[0] == "#"

    lines = [line[1:] if line[:1] == ["#"] and len(line) > width else line for line in above]
    lines = [line for line in lines if sum(map(bool, line)) > 1 and not any(line[width:])]
    lines = [line for line in lines if not any(is_number(cell) or is_date(cell) or is_clock(cell) for cell in line)]
    if not lines:
        return ()
    names = max(lines, key=likeness)[:width]
    names[0] = names[0].lstrip("# ") or names[0]
    n_filled = max(place for place, cell in enumerate(row, 1) if cell)
    if len(names) < n_filled and len(row) > 1 and is_date(row[0]) and is_clock(row[1]) and not says_time(names[1]):
        names.insert(1, "time")  # spaces part the cells, and the date from its clock too
    elif len(names) == n_filled - 1 == width - 1 and says_time(names[0]) and not is_date(row[0]) and is_date(row[1]):
        names.insert(0, "")  # R leaves its row names out of the header
    names += [names[-1] if place < n_filled else "" for place in range(len(names), width)]
    repeats = Counter(filter(None, names))
    return tuple(f"{name} {names[: n + 1].count(name)}" if repeats[name] > 1 else name for n, name in enumerate(names))
