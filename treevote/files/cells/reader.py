"""The one reader: a file or a frame as cells under their columns' names, whole, sampled or in batches.

A file's dialect and header come from its first lines in the same way for all three.
"""

import codecs
import io
import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import IO

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells import cluster_lines
from treevote.files.cells.arrow import Cells
from treevote.files.cells.decoding import as_utf8
from treevote.files.cells.dialect import HEAD_BYTES, HEAD_LINES, dialect_of
from treevote.files.cells.formats import read_typed
from treevote.files.cells.keyed import split_records
from treevote.files.cells.margins import trimmed
from treevote.files.cells.messages import refusal
from treevote.files.cells.opening import contents, is_compressed, opened
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.position import Dialect, Position
from treevote.files.cells.splitting import Purpose, count_lines, headers_in, split_lines
from treevote.files.cells.suffixes import is_text
from treevote.files.cells.table import WHAT_A_TABLE_IS, Table, empty, stacked
from treevote.files.cells.transposing import transposed
from treevote.limits import MAX_OBJECTS, check_memory, check_size

PathOrTable = Path | Table
Parsed = dict[Hashable, Table]

MAX_LINE_BYTES = 1 << 24

_BLOCK_BYTES = 1 << 19
_UNPACKED_BYTES = 1 << 23  # how far into a compressed file the sample goes
_SEARCHED_BLOCKS = 512  # how far into any file the sample looks for new headers
_FIRST_ROWS, _FIRST_BYTES = (250, 4_000), 1 << 18  # the sample starts with as many rows as fit, within these limits
_PROBES, _PROBE_BYTES, _PROBE_LINES = 16, 1 << 14, 12
_WIDE_ENCODING = re.compile(r"utf-?(16|32)", re.IGNORECASE)
_NOISE = re.compile(rb"[\0-\x08\x0e-\x1f]")
_KEPT_CELLS = 10_000_000  # of parsed tables, beside the latest

_parsed: ContextVar[Parsed | None] = ContextVar("parsed", default=None)


@dataclass(frozen=True, eq=False)
class Sample:
    """The first rows, and some from all along the file. With no rows, the file is empty so far."""

    table: Table
    start: Position

    @property
    def is_text(self) -> bool:
        """Whether the file can be read on from an offset. If not, it is read whole."""
        return bool(self.start.dialect.separator)

    @property
    def tags(self) -> tuple[str, ...]:
        return self.start.dialect.tags


@dataclass(frozen=True, eq=False)
class Batch:
    """Row `i` of `columns` is on line `lines[i]`. `keys` lists all the columns of these lines, asked for or not."""

    columns: Mapping[str, Cells]
    lines: Array
    torn: Sequence[int]
    nuls: Sequence[int]
    end: Position
    keys: Sequence[str]


def path_of(source: PathOrTable) -> Path:
    return source.path if isinstance(source, Table) else source


@contextmanager
def parsing_once(parsed: Parsed | None = None) -> Iterator[None]:
    """Within this, a file that had to be parsed whole for its sample is not parsed again. `parsed` may outlast it."""
    token = _parsed.set(next(each for each in (parsed, _parsed.get(), {}) if each is not None))
    try:
        yield
    finally:
        _parsed.reset(token)


def read_table(source: PathOrTable, reading: ReadOptions, *, of_labels: bool = False, keeps: bool = False) -> Table:
    """A finished table, in which any damage is an error. `of_labels` also allows for a line for each cluster."""
    table = source if isinstance(source, Table) else _parse(source, reading, of_labels, keeps)
    return transposed(table) if reading.transpose and not table.is_transposed else table


def _parse(path: Path, reading: ReadOptions, of_labels: bool, keeps: bool) -> Table:
    parsed, version = _parsed.get(), None
    with suppress(OSError):
        status = path.stat()
        version = status.st_ino, status.st_size, status.st_mtime_ns
    how = reading.header, reading.transpose, reading.sheet, reading.encoding, reading.cluster_per_line
    key = path, version, how, of_labels and is_text(path) and _is_unasked(reading)
    if parsed and key in parsed:
        return parsed[key]
    if parsed and sum(table.n_rows * len(table.columns) for table in parsed.values()) > _KEPT_CELLS:
        parsed.clear()
    table = _read_text(path, reading, of_labels) if is_text(path) else read_typed(path, reading)
    if keeps and parsed is not None:
        parsed[key] = table
    return table


def sample_of(source: PathOrTable, reading: ReadOptions, known: Sequence[tuple[str, ...]] = ()) -> Sample:
    """A file with no header takes the last of `known` that fits, since a logger whose file is emptied writes none."""
    if isinstance(source, Path) and is_text(source) and not reading.transpose:
        with opened(source) as file:
            seekable = io.BytesIO(file.read(_UNPACKED_BYTES)) if is_compressed(source) else file
            if start := _start_of(source, seekable, reading, known):
                return Sample(_probed(source, seekable, start), start)
    table = read_table(source, reading, keeps=True)
    n_first = np.clip(_FIRST_BYTES // 8 // len(table.columns or [0]), *_FIRST_ROWS)
    starts = np.linspace(0, max(0, table.n_rows - _PROBE_LINES), _PROBES, dtype=int)
    rows = np.union1d(np.arange(n_first), starts[:, None] + np.arange(_PROBE_LINES))
    names = tuple(column.name for column in table.columns)
    return Sample(table.at(rows[rows < table.n_rows]), Position(Dialect("", table.encoding, names)))


def batches(
    source: PathOrTable, position: Position, keys: Collection[str], reading: ReadOptions, *, is_growing: bool = False
) -> Iterator[Batch]:
    """The rows from `position` on, in the columns `keys`. A last line with no end counts unless `is_growing`."""
    if isinstance(source, Table) or not position.dialect.separator:
        table = read_table(source, reading)
        yield _batch(table, keys, [], position, [column.key for column in table.columns])
        return
    with opened(source) as file:
        file.seek(position.offset)
        for data, size_bytes in _blocks(source, file, is_growing):
            lines = data.split(b"\n") if b"\0" in data else []
            nuls = [position.line + n for n, line in enumerate(lines) if b"\0" in line]
            table, dialect, found = _cells_in(source, data, position, Purpose.LOG, keys)
            position = Position(dialect, position.offset + size_bytes, position.line + count_lines(data))
            yield _batch(table, keys, nuls, position, found)


def _batch(table: Table, keys: Collection[str], nuls: list[int], end: Position, found: Sequence[str]) -> Batch:
    by_key = {column.key: column for column in table.columns}
    columns = {key: by_key[key].cells if key in by_key else empty(table.n_rows) for key in keys}
    return Batch(columns, table.lines, list(table.torn), nuls, end, found)


def _is_unasked(reading: ReadOptions) -> bool:
    """Whether the options leave open that each line lists a cluster."""
    return not (reading.columns or reading.id_column or reading.wide_by_cluster or reading.header)


def _read_text(path: Path, reading: ReadOptions, of_labels: bool) -> Table:
    utf8, encoding = as_utf8(path, contents(path), reading.encoding)
    if reading.cluster_per_line or (of_labels and _is_unasked(reading) and cluster_lines.shows_in(utf8)):
        return replace(cluster_lines.as_table(path, cluster_lines.cells_of(utf8)), encoding=encoding)
    dialect, n_above, notes = dialect_of(path, utf8, reading)
    if not dialect.names and not dialect.is_keyed:
        raise refusal(path, "the file is empty.")
    utf8 = utf8.split(b"\n", n_above)[-1]
    n_lines = count_lines(utf8)
    if n_lines > MAX_OBJECTS + HEAD_LINES:
        check_size(n_lines, 1)
    n_copies = 20 if dialect.is_keyed else 3
    check_memory(n_copies * len(utf8) + (6 * len(dialect.names) + 250) * n_lines, f"Reading {path}")
    table = _cells_in(path, utf8, Position(dialect, 0, n_above + 1), Purpose.LABELS if of_labels else Purpose.TABLE)[0]
    if dialect.is_keyed and (table.n_rows == 1 or not table.columns) and not table.torn:
        raise table.error("it holds a single record, and no table. {what}", what=WHAT_A_TABLE_IS)
    return trimmed(replace(table, notes=tuple(notes), encoding=encoding))


def _cells_in(
    path: Path, data: bytes, position: Position, purpose: Purpose, keys: Collection[str] | None = None
) -> tuple[Table, Dialect, list[str]]:
    """The rows of whole lines, the dialect after the last of them, and the keys of all their columns."""
    if position.dialect.is_keyed:
        utf8 = _as_text(data, position.dialect.encoding) if purpose is Purpose.LOG else data
        table, keys = split_records(path, utf8, position.line, keys)
        return table, position.dialect, keys
    sections: list[tuple[Dialect, list[bytes]]] = [(position.dialect, [])]
    done = 0
    for start, end, dialect in headers_in(data, position.dialect):
        # A remark takes the header's place, so that lines keep their numbers.
        sections[-1][1].extend([data[done:start], b"\n" if len(dialect.names) > 1 else b"# \n"])
        if dialect != sections[-1][0]:
            sections.append((dialect, []))
        done = end + 1
    sections[-1][1].append(data[done:])
    tables, line = [], position.line
    for dialect, parts in sections:
        utf8 = _as_text(b"".join(parts), dialect.encoding) if purpose is Purpose.LOG else b"".join(parts)
        tables.append(split_lines(path, utf8, dialect, line, purpose, keys))
        line += utf8.count(b"\n") if len(sections) > 1 else 0
    found = (name or f"column {place}" for dialect, _ in sections for place, name in enumerate(dialect.names, 1))
    return stacked(tables), sections[-1][0], list(dict.fromkeys(found))


def _as_text(data: bytes, encoding: str) -> bytes:
    """A log's lines in UTF-8 with plain ends. Garbage costs only its line, and NULs what stands before them."""
    if b"\0" in data:
        data = b"\n".join(line.rpartition(b"\0")[2] for line in data.split(b"\n"))
    data = data if data.isascii() else data.decode(encoding, "replace").encode()
    return data.replace(b"\r", b"") if b"\r" in data else data


def _start_of(path: Path, file: IO[bytes], reading: ReadOptions, known: Sequence[tuple[str, ...]]) -> Position | None:
    """Where the rows start. None unless the text can be read a line at a time."""
    # A file that is cut short under a logger which does not append starts with NULs up to its old size.
    while (block := file.read(_BLOCK_BYTES)) and not block.strip(b"\0"):
        pass
    rest = block.lstrip(b"\0").removeprefix(codecs.BOM_UTF8)
    offset = file.tell() - len(rest)
    head = rest + (file.read(HEAD_BYTES) if rest.count(b"\n") < 2 * HEAD_LINES else b"")
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_wide or _WIDE_ENCODING.match(reading.encoding or "") or (b"\n" not in head and b"\r" in head[:-1]):
        return None
    lines = head.split(b"\n", 10 * HEAD_LINES)[:-1]
    clean = [line for line in lines[: HEAD_LINES // 10] if not _NOISE.search(line)]
    # The space keeps a line's garbage from passing for a byte-order mark.
    encoding = as_utf8(path, b" " + b"\n".join(clean), reading.encoding)[1]
    dialect, n_above, _ = dialect_of(path, _as_text(b"".join(line + b"\n" for line in lines), encoding), reading)
    fitting = [names for names in known if len(names) == len(dialect.names) and any(names)]
    if fitting and not any(dialect.names):
        dialect = replace(dialect, names=fitting[-1], header=fitting[-1])
    return Position(replace(dialect, encoding=encoding), offset + sum(map(len, lines[:n_above])) + n_above, n_above + 1)


def _probed(path: Path, file: IO[bytes], start: Position) -> Table:
    """The first rows, and a few from before each of several places: the end, each new header, and others evenly."""
    dialects, done = {start.offset: start.dialect}, file.seek(start.offset)
    for data, size_bytes in islice(_blocks(path, file, True), _SEARCHED_BLOCKS if start.dialect.header else 0):
        for _, end, dialect in headers_in(data, [*dialects.values()][-1]):
            if len(dialects) < _PROBES and dialect != [*dialects.values()][-1]:
                dialects[done + end + 1] = dialect
        done += size_bytes
    file.seek(start.offset)
    head = file.read(HEAD_BYTES)
    n_first = min(max(head.count(b"\n", 0, _FIRST_BYTES), _FIRST_ROWS[0]), _FIRST_ROWS[1])
    first = b"".join(line + b"\n" for line in head.split(b"\n", n_first)[:-1])
    probes, done = dict[Dialect, bytes](), start.offset + len(first)
    evenly = np.linspace(done, file.seek(0, io.SEEK_END), _PROBES + 1, dtype=int).tolist()
    for begin, stop in pairwise(sorted(offset for offset in {*evenly, *dialects} if offset >= done)):
        begin = file.seek(max(begin, stop - _PROBE_BYTES))
        dialect = dialects[max(offset for offset in dialects if offset <= begin)]
        if lines := file.read(stop - begin).split(b"\n")[1:-1][-_PROBE_LINES:]:
            probes[dialect] = probes.get(dialect, b"") + b"\n".join([*lines, b""])
    pieces = [(start.dialect, first), *probes.items()]
    table = stacked(
        [_cells_in(path, data, replace(start, dialect=dialect), Purpose.LOG)[0] for dialect, data in pieces]
    )
    return replace(table, torn={}).without(table.empty_rows())


def _blocks(path: Path, file: IO[bytes], is_growing: bool) -> Iterator[tuple[bytes, int]]:
    """Whole lines, and how many of the file's bytes they stand for."""
    rest, n_dropped = b"", 0
    while block := file.read(_BLOCK_BYTES):
        end = block.rfind(b"\n") + 1
        if end:
            yield rest + block[:end], n_dropped + len(rest) + end
            rest, n_dropped = block[end:], 0
        elif (nul := block.rfind(b"\0")) >= 0:
            rest, n_dropped = block[nul:], n_dropped + len(rest) + nul
        elif len(rest := rest + block) > MAX_LINE_BYTES:
            raise refusal(path, "it has a line of more than {limit} bytes.", limit=MAX_LINE_BYTES)
    if rest and not is_growing:
        yield rest + b"\n", n_dropped + len(rest)
