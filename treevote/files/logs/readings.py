"""A batch of a log's cells as each sensor's timed rows."""

from collections.abc import Iterator

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.arrow import factorized
from treevote.files.logs.cursor import Cursor
from treevote.files.logs.damage import Fault
from treevote.files.logs.layout import Layout
from treevote.files.logs.lines import Cells
from treevote.files.logs.numbers import numbers_in
from treevote.files.logs.series import Rows, Series
from treevote.files.logs.times import NO_TIME, joined, read_times

MAX_SENSORS = 1_000


def readings_in(
    cells: Cells, layout: Layout, reading: ReadOptions, cursor: Cursor
) -> Iterator[tuple[Series, Rows, Array]]:
    """Each sensor's series, its rows, and where those stand in `cells`. What cannot be read is noted in `cursor`."""
    damage = cursor.damage
    early, late = read_times([cells.columns[place] for place in layout.time.places], layout.time, layout.decimal_mark)
    missing = [mark.strip() for entry in reading.missing or () for mark in entry.split(",")]
    read = [numbers_in(cells.columns[place], layout.decimal_mark, missing) for place in layout.values]
    values, failed = (np.column_stack(each) for each in zip(*read, strict=True))
    has_failed, is_blank = np.asarray(failed.any(axis=1)), np.isnan(values).all(axis=1)
    is_lost = (early == NO_TIME) & (has_failed | ~is_blank)
    damage.note(Fault.NULS, cells.nuls)
    damage.note(Fault.TORN, np.setdiff1d(cells.torn, cells.nuls).astype(np.int64))
    damage.note(Fault.NO_TIME, np.setdiff1d(cells.lines[is_lost], cells.nuls))
    damage.n_rows += len(cells.lines) + len(cells.torn)
    # A long log may hold sensors whose states are words, and those are no fault of the file.
    is_lost |= has_failed & is_blank & (not layout.sensors)
    damage.n_unreadable += len(cells.torn) + int(is_lost.sum())
    for sensor, rows in _by_sensor(cells, layout, np.flatnonzero(early != NO_TIME)):
        key = layout.features(sensor)
        if key not in cursor.series and len(cursor.series) == MAX_SENSORS:
            raise InputError(f"The log names more than {MAX_SENSORS:,} sensors. Give each node fewer of them.")
        series = cursor.series[key] = cursor.series.get(key) or Series(key)
        if layout.direction != 1:
            rows = rows[::-1] if layout.direction else rows[np.argsort(early[rows], kind="stable")]
        own = Rows(series.unfolded(early[rows], late[rows]), values[rows], cells.lines[rows])
        if reading.missing is None:
            sentinels = series.sentinels(own.values)
            own.values[sentinels] = np.nan
            has_failed[rows] |= sentinels.any(axis=1)
        yield series, own, rows
    damage.note(Fault.FAILED, cells.lines[has_failed & (early != NO_TIME)])


def _by_sensor(cells: Cells, layout: Layout, rows: Array) -> list[tuple[str, Array]]:
    if not layout.sensors or not len(rows):
        return [("", rows)] if len(rows) else []
    codes, names = factorized(joined([cells.columns[place] for place in layout.sensors]))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1)
    return [(name, group) for group in groups if (name := names[codes[group[0]]].strip())]
