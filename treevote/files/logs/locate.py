"""Which files a log has now, and which of them were read before, through rotation, truncation and mending."""

import glob
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from treevote.errors import InputError
from treevote.files.cells.cells import outline
from treevote.files.cells.messages import refusal
from treevote.files.cells.opening import is_compressed, opened
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import Sample, sample_of
from treevote.files.cells.suffixes import is_array
from treevote.files.cells.table import Table, stacked
from treevote.files.logs.cursor import Cursor, Place, Version, is_pattern, versions_of
from treevote.files.logs.layout import Layout
from treevote.files.logs.options import LogOptions
from treevote.files.logs.roles import direction_of, find_layout, fits, steps_in, times_are_ids
from treevote.files.logs.time_columns import moments_in, no_time
from treevote.files.logs.times import NO_TIME

_CHECKED_BYTES = 1 << 15
_POOLED_FILES = 16
_KEPT_HEADERS = 8
_KEPT_FINISHED = 64


def locate(source: Path | Table, reading: ReadOptions, log: LogOptions, cursor: Cursor) -> bool:
    """Bring the cursor's files and layouts up to date, oldest file first. False if what was read no longer holds."""
    if isinstance(source, Table):
        return bool(cursor.places) or _add(
            {source.path: sample_of(source, reading)}, [source.path], reading, log, cursor, False
        )
    if is_array(source):
        raise no_time(source)
    unknown = {each: version for path in [*cursor.rotated, source] for each, version in versions_of(path).items()}
    has_files, cursor.rotated = bool(unknown), []
    lost = [place for place in cursor.places if not _is_found(place, [place.path], unknown)]
    lost = [place for place in lost if not _is_found(place, list(unknown), unknown)]
    # A file that was rotated away may have rows that were not read, and its logger may not have let go of it yet.
    found = [place.path for place in cursor.places if place not in lost]
    # If no file of the log's own name has been read, the one that had it may be gone by now too.
    rotating = [] if source in found else [place for place in lost if place.path == source] or cursor.places[-1:]
    beside = {p: version for p, version in _beside(source).items() if p not in found} if lost or rotating else {}
    gone = [place for place in lost if not _is_found(place, [place.path, *beside], beside)]
    for place in (place for place in rotating if place not in gone):
        unknown |= _rotated_after(place.path, beside)
    superseded = lost if len(lost) < len(cursor.places) else []
    finished = [place for place in superseded if place.version and place not in gone]
    cursor.finished = list(dict.fromkeys([*cursor.finished, *(place.path for place in finished)]))[-_KEPT_FINISHED:]
    cursor.places = [place for place in cursor.places if place not in gone and place not in finished]
    if not has_files and not cursor.places:
        raise refusal(source, "no file matches it." if is_pattern(source) else "there is no such file.")

    unsettled = [] if cursor.is_settled else [place.path for place in cursor.places[-_POOLED_FILES:]]
    samples = {}
    for path in [*unsettled, *unknown]:
        sample = sample_of(path, reading, cursor.headers)
        if any(names := sample.start.dialect.names):
            cursor.headers = [*(each for each in cursor.headers if each != names), names][-_KEPT_HEADERS:]
        if sample.table.n_rows:
            samples[path] = sample
    if not samples and not cursor.layouts:
        raise InputError("{path}: it has no rows of numbers yet. Each needs a line, as in a CSV file.", path=source)
    new = [path for path in unknown if path in samples]
    if not (holds := _add(samples, new, reading, log, cursor, bool(gone))):
        cursor.rotated = new  # so that reading afresh finds them
    return holds


def checksum_of(path: Path, place: Place) -> int:
    """Of the first and the last bytes that were read, so that its cost does not grow with the file."""
    start, stop = place.start.offset, place.position.offset
    with opened(path) as file:
        file.seek(start)
        head = file.read(min(_CHECKED_BYTES, stop - start))
        tail_start = file.seek(max(start + len(head), stop - _CHECKED_BYTES))
        return zlib.crc32(file.read(stop - tail_start), zlib.crc32(head))


def _beside(path: Path) -> dict[Path, Version]:
    """The files that a log may have been rotated to: in its folder, or in one within it, as with `olddir`."""
    if is_pattern(path):
        return {}
    folder, name = Path(glob.escape(str(path.parent))), f"{glob.escape(path.stem)}?*"
    return {p: v for each in (folder / name, folder / "*" / name) for p, v in versions_of(each).items() if p != path}


def _rotated_after(path: Path, beside: dict[Path, Version]) -> dict[Path, Version]:
    """The files that were rotated after this one, and so were never read. Only their numbers differ from its name."""

    def series(each: Path) -> tuple[Path, str]:
        return each.parent, outline(each.stem if is_compressed(each) else each.name)

    modified_ns = max((version.modified_ns for version in versions_of(path).values()), default=0)
    return {p: v for p, v in beside.items() if series(p) == series(path) and v.modified_ns > modified_ns}


def _is_found(place: Place, paths: Sequence[Path], versions: dict[Path, Version]) -> bool:
    """Whether one of `paths` starts with what was read of this file. If so, it is taken out of `versions`."""
    for path in (path for path in paths if path in versions):
        if versions[path] != place.version:
            if not _holds_the_same(path, place):
                continue
            place.version = None
        place.path = path
        del versions[path]
        return True
    return False


def _holds_the_same(path: Path, place: Place) -> bool:
    if place.position == place.start and place.version is None:
        return path == place.path  # nothing has been read of it yet
    with suppress(InputError):
        return not place.is_whole and checksum_of(path, place) == place.checksum
    return False


def _add(
    samples: dict[Path, Sample], new: list[Path], reading: ReadOptions, log: LogOptions, cursor: Cursor, has_lost: bool
) -> bool:
    """Lay out the files that no layout fits, and give each new file a place."""
    if samples and not cursor.is_settled:
        pooled, layout = _laid_out(list(samples.values()), reading, log, cursor)
        if not cursor.layouts or pooled.n_rows > cursor.n_sampled or cursor.layouts[0].question(None):
            if cursor.layouts and cursor.layouts[0] != layout:
                return False
            steps = steps_in(pooled, layout)
            cursor.layouts, cursor.n_sampled = cursor.layouts or [layout], pooled.n_rows
            cursor.are_times_ids = times_are_ids(pooled, layout, reading, log)
            cursor.step_us = float(np.median(abs(steps[steps != 0]))) if steps.any() else 0
    places = []
    for path in new:
        table, start = samples[path].table, samples[path].start
        number = next((n for n, layout in enumerate(cursor.layouts) if fits(table, layout)), len(cursor.layouts))
        if number == len(cursor.layouts):
            cursor.layouts.append(_laid_out([samples[path]], reading, log, cursor)[1])
        layout = cursor.layouts[number]
        direction, times = direction_of(steps_in(table, layout)), moments_in(table, layout.clock)
        times = times[times != NO_TIME] if (times != NO_TIME).any() else np.array([2**62])
        first_us, is_whole = (
            int(times[0] if direction == 1 else times.min()),
            direction != 1 or not samples[path].is_text,
        )
        places.append(Place(path, number, start, start, first_us, int(times.max()), direction, is_whole))
    earliest_us = min((place.first_us for place in places), default=2**62)
    # A file that starts among the rows that were read is an older one, or a mended one in place of another.
    is_older = any(earliest_us <= place.first_us for place in cursor.places)
    if is_older or (has_lost and cursor.last_us is not None and earliest_us <= cursor.last_us):
        return False
    cursor.places += sorted(places, key=lambda place: place.first_us)
    return True


def _laid_out(samples: list[Sample], reading: ReadOptions, log: LogOptions, cursor: Cursor) -> tuple[Table, Layout]:
    """Several files are looked at together, since one day's dates may not show which number is the month."""
    samples = samples[:: -(-len(samples) // _POOLED_FILES)]
    pooled, tags = stacked([sample.table for sample in samples]), [tag for sample in samples for tag in sample.tags]
    learnt = msgspec.msgpack.decode(cursor.recipe.layout, type=Layout) if cursor.recipe.layout else None
    return pooled, find_layout(pooled, tags, reading, log, learnt)
