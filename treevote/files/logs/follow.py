"""Reading a log on from where it was left."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells.arrow import joined
from treevote.files.cells.opening import is_compressed
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import Batch, batches, parsing_once
from treevote.files.cells.table import Table, empty
from treevote.files.logs.cursor import Advance, Cursor, Place, is_pattern, versions_of
from treevote.files.logs.locate import checksum_of, locate
from treevote.files.logs.options import LogOptions
from treevote.files.logs.readings import BatchReader
from treevote.files.logs.roles import may_measure
from treevote.limits import check_memory
from treevote.windows.shapes import Excerpts, Words
from treevote.windows.summaries import SHAPE_PART, Channel, Readings, Summariser, shape_sums

# After so much, what was read is handed over, so that a reader which is stopped has not worked in vain.
_BYTES_AT_A_GO = 1 << 25
# A log with more columns has no features of shape, whose samples take megabytes for each.
MOST_SHAPED_COLUMNS = 64
_LARGEST = 1e15  # of the values in those samples, so that their squares fit in 32 bits


@parsing_once()
def advance(
    source: Path | Table, reading: ReadOptions, log: LogOptions, cursor: Cursor, *, is_growing: bool = True
) -> Advance:
    """Sum up the rows that are new since `cursor`, which is used up. If it `is_growing`, only whole lines count."""
    is_fresh = not cursor.layouts
    if not locate(source, reading, log, cursor):
        is_fresh, cursor = True, cursor.afresh()
        locate(source, reading, log, cursor)
    completed = [
        (part, summaries)
        for reader in readers(source, reading, log, cursor, is_growing, _BYTES_AT_A_GO)
        for channel, readings in reader.readings()
        for part, summaries in _summed(channel, readings, cursor)
        if len(summaries)
    ]
    is_done = isinstance(source, Table) or all(place.version for place in cursor.places)
    return Advance(cursor, completed, is_fresh, is_done)


def readers(
    source: Path | Table,
    reading: ReadOptions,
    log: LogOptions,
    cursor: Cursor,
    is_growing: bool,
    most_bytes: float = np.inf,
) -> Iterator[BatchReader]:
    """The new rows of the files that `locate` found. Each file's place moves past a batch as that is given."""
    for place in (place for place in cursor.places if place.version is None):
        if most_bytes <= 0:
            break
        own = source if isinstance(source, Table) else place.path
        cursor.damage.file = place.path.name if isinstance(source, Path) and is_pattern(source) else ""
        version, start = versions_of(place.path).get(place.path), place.position.offset
        found = _batches(own, place, reading, log, cursor, is_growing)
        for batch in found if place.direction == 1 else _as_one(found, place.path):
            place.position = batch.end
            yield BatchReader(batch, cursor.layouts[place.layout], place.direction, reading, log, cursor)
            if batch.end.offset - start >= most_bytes and not (place.is_whole or is_compressed(place.path)):
                version = None
                break
        place.version, most_bytes = version, most_bytes - (place.position.offset - start)
        # A compressed file would have to be unpacked once more, and it does not grow.
        if not (isinstance(source, Table) or place.is_whole or (is_compressed(place.path) and not is_growing)):
            place.checksum = checksum_of(place.path, place)


def _batches(
    source: Path | Table, place: Place, reading: ReadOptions, log: LogOptions, cursor: Cursor, is_growing: bool
) -> Iterator[Batch]:
    """A batch that has a measurement which is new to the log is read again with it."""
    layout, position = cursor.layouts[place.layout], place.position
    known = {*layout.values, *layout.passed}
    while True:  # each round adds a key, and a file has a limited number of them
        later = [key for key in cursor.later_keys if key not in known]
        keys = [*layout.clock.keys, *layout.sensors, *layout.values, *later]
        for batch in batches(source, position, keys, reading, is_growing=is_growing):
            new = [
                key for key in batch.keys if key not in known and key not in later and may_measure(key, reading, log)
            ]
            if new and not reading.columns:
                cursor.later_keys += new
                break
            position = batch.end
            yield batch
        else:
            return


def _as_one(found: Iterator[Batch], path: Path) -> Iterator[Batch]:
    """Rows that are not oldest first are put in order together."""
    every: list[Batch] = []
    for batch in found:
        every.append(batch)
        check_memory(10 * batch.end.offset, f"Reading {path}", "Put its rows in order of time.")
    if every:
        yield replace(
            every[-1],
            columns={
                key: joined([each.columns[key] if key in each.columns else empty(len(each.lines)) for each in every])
                for key in every[-1].columns
            },
            lines=np.concatenate([each.lines for each in every]),
            torn=[line for each in every for line in each.torn],
            nuls=[line for each in every for line in each.nuls],
        )


def _summed(channel: Channel, readings: Readings, cursor: Cursor) -> Iterator[tuple[Channel, Array]]:
    window_ms = cursor.window_ms
    if channel not in cursor.summarisers:
        cursor.summarisers[channel] = Summariser(window_ms)
        if (use := cursor.recipe.row_rules.get(channel)) and use.shape:
            cursor.words[channel] = Words(use.shape)
    yield channel, cursor.summarisers[channel].add(readings)
    if channel in cursor.words:
        yield channel._replace(part=SHAPE_PART), shape_sums(cursor.words[channel], readings, window_ms)
    if len(cursor.memories) > MOST_SHAPED_COLUMNS:
        cursor.excerpts.clear()
    elif cursor.survey and not channel.part:
        numbers = readings.times // (1_000 * window_ms)
        if (is_within := cursor.surveys(numbers)).any():
            values = readings.values[is_within].clip(-_LARGEST, _LARGEST).astype(np.float32)
            cursor.excerpts.setdefault(channel, Excerpts(window_ms)).add(numbers[is_within], values)
