"""Reading a log on from where it was left, through growth, rotation and truncation."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.cells.formats import is_array, read_table
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Table
from treevote.files.logs.cursor import Cursor, Key, NoTimeError, Place, Progress, Version, is_pattern, versions_of
from treevote.files.logs.layout import Layout
from treevote.files.logs.lines import Cells, cells_in
from treevote.files.logs.options import LogOptions
from treevote.files.logs.readings import readings_in
from treevote.files.logs.roles import find_layout
from treevote.files.logs.sample import (
    Sample,
    inheriting,
    is_compressed,
    opened,
    sample_of,
    sample_of_table,
    table_of_rows,
)
from treevote.files.logs.time_columns import cells_of, written_in
from treevote.files.logs.times import NO_TIME
from treevote.limits import check_memory

_BLOCK_BYTES = 1 << 20
# After so much, what was read is handed over, so that a reader which is stopped has not worked in vain.
_BYTES_AT_A_GO = 1 << 25
_CHECKED_BYTES = 1 << 15
_POOLED_FILES = 16


def advance(path: Path, reading: ReadOptions, log: LogOptions, cursor: Cursor) -> Progress:
    """Read the whole lines that are new since `cursor`, which is used up."""
    is_fresh = not cursor.layouts
    if not locate(path, reading, log, cursor):
        is_fresh, cursor = True, Cursor(cursor.window_ms)
        locate(path, reading, log, cursor)
    closed, left_bytes = [], _BYTES_AT_A_GO
    for place in (place for place in cursor.places if place.version is None):
        if left_bytes <= 0:
            break
        start = place.offset
        cursor.damage.file = place.path.name if is_pattern(path) else ""
        layout = cursor.layouts[place.dialect.names]
        for cells in _batches(place, layout, reading, left_bytes):
            closed += summed(cells, layout, reading, cursor)
        left_bytes -= place.offset - start
    return Progress(cursor, closed, is_fresh, all(place.version for place in cursor.places))


def summed(cells: Cells, layout: Layout, reading: ReadOptions, cursor: Cursor) -> list[tuple[Key, Array, Array]]:
    """The windows that these cells close, for each series."""
    closed = []
    for series, rows, _ in readings_in(cells, layout, reading, cursor):
        rows = rows if layout.direction == 1 else rows[np.argsort(rows.times, kind="stable")]
        rows = series.in_order(rows, cursor.damage)
        if cursor.window_ms and len(rows.times):
            closed.append((series.columns, *series.summed(rows, cursor.window_ms)))
    return closed


def locate(path: Path, reading: ReadOptions, log: LogOptions, cursor: Cursor) -> bool:
    """Bring the cursor's files and layouts up to date, oldest file first. False if what was read no longer holds."""
    versions = versions_of(path)
    unknown = dict(versions)
    lost = [place for place in cursor.places if not _is_found(place, [place.path], unknown)]
    lost = [place for place in lost if not _is_found(place, list(unknown), unknown)]
    # A file that was rotated away may have rows that were not read, and its logger may not have let go of it yet.
    rotated = {} if is_pattern(path) or not lost else versions_of(path.with_name(f"{path.stem}?*"))
    rotated = {each: version for each, version in rotated.items() if each != path}
    gone = [place for place in lost if not _is_found(place, [place.path, *rotated], rotated)]
    superseded = lost if len(lost) < len(cursor.places) else []
    cursor.places = [p for p in cursor.places if p not in gone and not (p in superseded and p.version)]
    if not versions and not cursor.places:
        raise InputError(f"{path}: {'no file matches it' if is_pattern(path) else 'there is no such file'}.")

    samples: dict[Path, tuple[Sample, bool]] = {}
    unsettled = [place.path for place in cursor.places if not cursor.layouts[place.dialect.names].is_settled]
    for each in [*unsettled[-_POOLED_FILES:], *unknown]:
        sample, is_text = _sampled(each, reading)
        if sample.rows:
            samples[each] = sample, is_text
    known = [*cursor.layouts, *(sample.dialect.names for sample, _ in samples.values() if any(sample.dialect.names))]
    samples = {each: (inheriting(sample, known), is_text) for each, (sample, is_text) in samples.items()}
    if not _lay_out({each: sample for each, (sample, _) in samples.items()}, reading, log, cursor):
        return False
    if not cursor.layouts:
        raise InputError(f"{path}: it has no rows of numbers yet. Each needs a line, as in a CSV file.")

    new = [_place(each, *samples[each], cursor) for each in unknown if each in samples]
    if any(place.first_us <= cursor.latest_start_us.get(place.dialect.names, NO_TIME) for place in new):
        return False
    cursor.places = sorted([*cursor.places, *new], key=lambda place: place.first_us)
    cursor.latest_start_us |= {place.dialect.names: place.first_us for place in cursor.places}
    return True


def all_cells(path: Path, cursor: Cursor, reading: ReadOptions, *, unended: bool) -> Iterator[tuple[Layout, Cells]]:
    """Every row of the files that `locate` found. With `unended`, a last line with no end counts as whole."""
    for place in cursor.places:
        cursor.damage.file = place.path.name if is_pattern(path) else ""
        layout = cursor.layouts[place.dialect.names]
        for cells in _batches(place, layout, reading, unended=unended):
            yield layout, cells


def _batches(
    place: Place, layout: Layout, reading: ReadOptions, most_bytes: float = np.inf, *, unended: bool = False
) -> Iterator[Cells]:
    """The file's new rows, which `place` moves past."""
    version = versions_of(place.path).get(place.path)
    if not place.is_text:
        yield cells_of_table(read_table(place.path, reading), layout)
        place.version = version
        return
    stop = np.inf if is_compressed(place.path) else place.offset + most_bytes
    with opened(place.path) as file:
        file.seek(place.offset)
        for data in _blocks(file, place.path, at_once=layout.direction != 1):
            whole = data if data.endswith(b"\n") else data + b"\n" if unended else b""
            if whole:
                yield cells_in(whole, place.dialect, layout.places, place.line)
                place.offset, place.line = place.offset + len(data), place.line + whole.count(b"\n")
            if place.offset >= stop:
                version = None
                break
        place.version, place.checksum = version, _checksum(file, place)
    # Rows in no order are sorted together, so more of them mean starting again.
    place.is_text = layout.direction == 1


def cells_of_table(table: Table, layout: Layout) -> Cells:
    return Cells({place: cells_of(table.columns[place]) for place in layout.places}, table.lines)


def _blocks(file: IO[bytes], path: Path, at_once: bool) -> Iterator[bytes]:
    """Whole lines, and then what is left after the last of them."""
    pieces: list[bytes] = []
    while block := file.read(_BLOCK_BYTES):
        whole, end, rest = block.rpartition(b"\n")
        if at_once or not end:
            pieces.append(block)
            check_memory(10 * len(pieces) * _BLOCK_BYTES, f"Reading {path}", "Put its rows in order of time.")
        else:
            yield b"".join([*pieces, whole, end])
            pieces = [rest]
    whole, end, rest = b"".join(pieces).rpartition(b"\n")
    yield from filter(None, [whole + end, rest])


def _is_found(place: Place, paths: Sequence[Path], versions: dict[Path, Version]) -> bool:
    """Whether one of `paths` starts with what was read of this file. If so, it is taken out of `versions`."""
    for path in (path for path in paths if path in versions):
        if versions[path] != place.version:
            if not place.is_text or not _holds_the_same(path, place):
                continue
            place.version = None
        place.path = path
        del versions[path]
        return True
    return False


def _holds_the_same(path: Path, place: Place) -> bool:
    with suppress(InputError), opened(path) as file:
        return _checksum(file, place) == place.checksum
    return False


def _checksum(file: IO[bytes], place: Place) -> int:
    """Of the first and the last bytes that were read, so that its cost does not grow with the file."""
    checksum, size_bytes = 0, min(_CHECKED_BYTES, place.offset - place.dialect.start)
    for start in (place.dialect.start, place.offset - size_bytes):
        file.seek(start)
        checksum = zlib.crc32(file.read(size_bytes), checksum)
    return checksum


def _sampled(path: Path, reading: ReadOptions) -> tuple[Sample, bool]:
    if is_array(path):
        raise NoTimeError.of(path)
    sample = sample_of(path, reading)
    return sample or sample_of_table(read_table(path, reading)), sample is not None


def _lay_out(samples: dict[Path, Sample], reading: ReadOptions, log: LogOptions, cursor: Cursor) -> bool:
    """Files with the same columns share a layout, since one day's dates may not show which number is the month."""
    for names in dict.fromkeys(sample.dialect.names for sample in samples.values()):
        paths = [path for path, sample in samples.items() if sample.dialect.names == names]
        rows = [row for path in paths[:: -(-len(paths) // _POOLED_FILES)] for row in samples[path].rows]
        old = cursor.layouts.get(names)
        if old is None or (not old.is_settled and (len(rows) > old.n_rows or old.is_in_doubt)):
            layout = find_layout(table_of_rows(paths[0], samples[paths[0]].dialect, rows), reading, log)
            if old is not None and layout != old:
                return False
            if layout is None:
                raise NoTimeError.of(paths[0])
            cursor.layouts[names] = layout
    return True


def _place(path: Path, sample: Sample, is_text: bool, cursor: Cursor) -> Place:
    dialect, layout = sample.dialect, cursor.layouts[sample.dialect.names]
    times = written_in(table_of_rows(path, dialect, sample.rows), layout.time)
    times = times[times != NO_TIME]
    first_us = int(times[0] if layout.direction == 1 else times.min()) if len(times) else 2**62
    return Place(path, None, dialect, first_us, is_text, dialect.start, dialect.n_head_lines + 1)
