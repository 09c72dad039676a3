"""A log's time cells as microseconds from the Unix epoch."""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import FIRST_MS, LAST_MS
from treevote.errors import InputError
from treevote.files.cells.arrow import Cells, as_texts, mapped, numbers_of, texts_of
from treevote.files.cells.dates import CLOCK
from treevote.files.cells.numbers import numbers_in
from treevote.files.logs.layout import Clock, Count
from treevote.files.logs.options import UNITS_US, zone_of

NO_TIME = np.iinfo(np.int64).min
ISO_DATE = "%Y-%m-%d"
# Taken apart, a block's times are a few distinct dates and zones, which `datetime` reads.
_DATE_AND_CLOCK = rf"^\[?(?P<date>.+?)(?:(?:T|_|,? +|,| - ){CLOCK}(?P<year> \d{{4}})?)?\]?$"
_EPOCH = datetime(1970, 1, 1)
_US = timedelta(microseconds=1)
_SERIAL_ORIGIN_US = (datetime(1899, 12, 30) - _EPOCH) // _US
_QUARTER_HOUR_US = 900_000_000
_SPACE, _NOTHING, _FIRST_DAY = texts_of([" ", "", "1970-01-01"])


def one_text(columns: Sequence[Cells]) -> Cells:
    """The cells of each row as one text."""
    return pc.binary_join_element_wise(*(pc.utf8_trim_whitespace(as_texts(each)) for each in columns), _SPACE)


def ticks(rows: Array, rate: float) -> Array:
    """The times of these rows, counting from 0, in a file that has so many a second."""
    return np.rint(rows * 1e6 / rate).astype(np.int64)


def read_times(columns: Sequence[Cells], clock: Clock) -> tuple[Array, Array]:
    """The first and the last moment that each row may mean, or `NO_TIME`. They differ in autumn's repeated hour."""
    written, is_local = as_written(columns, clock)
    is_time = (written > FIRST_MS * 1_000) & (written < (LAST_MS - 2 * 86_400_000) * 1_000)
    early = np.where(is_time, written - clock.lag_us, NO_TIME)
    is_local &= is_time
    if not is_local.any():
        return early, early
    # Rows come in runs within one quarter of an hour, and each run's offset is looked up once.
    quarters, zone = np.where(is_local, written, 0) // _QUARTER_HOUR_US, zone_of(clock.zone)
    starts = np.flatnonzero(np.diff(quarters, prepend=quarters[0] - 1))
    distinct, of_run = np.unique(quarters[starts], return_inverse=True)
    offsets = np.array([[_offset_us(quarter, zone, fold) for fold in (0, 1)] for quarter in distinct.tolist()])[of_run]
    lengths = np.diff(starts, append=len(quarters))
    first, last = (early - np.repeat(each, lengths) * is_local for each in (offsets[:, 0], offsets.min(axis=1)))
    return first, last


def as_written(columns: Sequence[Cells], clock: Clock) -> tuple[Array, Array]:
    """Each row's time, and whether that is a wall clock's, with no zone."""
    n_rows = len(columns[0])
    if clock.units:
        pairs = zip(columns, clock.units, strict=True)
        moments = np.rint(
            np.sum([numbers_in(cells, clock.decimal_mark)[0] * UNITS_US[unit] for cells, unit in pairs], axis=0)
        )
        if is_serial := clock.count is Count.SPREADSHEET:
            moments = np.rint(moments / 1e6) * 1e6 + _SERIAL_ORIGIN_US
        return np.where(abs(moments) < 2.0**62, moments, NO_TIME).astype(np.int64), np.full(n_rows, is_serial)
    cells = as_texts(columns[0]) if len(columns) == 1 else one_text(columns)
    if clock.format:
        return mapped(cells, partial(_parsed, format=clock.format), np.int64), np.full(n_rows, "%z" not in clock.format)
    if clock.count is Count.MIDNIGHT:
        dated = pc.binary_join_element_wise(_FIRST_DAY, pc.utf8_trim_whitespace(cells), _SPACE)
        return _date_and_clock(dated, ISO_DATE, clock.zone)[0], np.zeros(n_rows, bool)
    if clock.date_formats[0] == ISO_DATE:
        for zone in (None, "UTC"):
            # A cast that fails on every row is slow, so the first row is tried alone.
            with suppress(pa.ArrowInvalid):
                cells[:1].cast(pa.timestamp("ns", zone))
                moments = numbers_of(cells.cast(pa.timestamp("ns", zone)), np.int64) // 1_000
                return moments, np.full(n_rows, not zone)
    return _date_and_clock(cells, clock.date_formats[0], clock.zone)


def _date_and_clock(cells: Cells, date_format: str, zone: str | None) -> tuple[Array, Array]:
    found = pc.extract_regex(pc.utf8_trim_whitespace(cells), _DATE_AND_CLOCK)
    part = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    dates = pc.binary_join_element_wise(part["date"], part["year"], _NOTHING)
    day = mapped(dates, partial(_parsed, format=date_format), np.int64)
    hour, minute, second = (
        mapped(part[name], lambda text: int(text or 0), np.int64) for name in ("hour", "minute", "second")
    )
    fraction = mapped(part["fraction"], lambda text: int(text.ljust(6, "0")[:6]), np.int64)
    half = mapped(part["half"], lambda text: {"a": 0, "p": 12}.get(text.lower(), -1), np.int64)
    hour = np.where(half < 0, hour, hour % 12 + half)
    offset = mapped(part["zone"], partial(_named_offset_us, zone=zone_of(zone)), np.float64)
    is_time = (day != NO_TIME) & (hour <= 24) & (minute < 60) & (second <= 60) & ~np.isinf(offset)
    clock = ((hour * 60 + minute) * 60 + second) * 1_000_000 + fraction
    moments = day + clock - np.where(np.isfinite(offset), offset, 0).astype(np.int64)
    return np.where(is_time, moments, NO_TIME), np.isnan(offset)


def _parsed(text: str, format: str) -> int:
    try:
        moment = datetime.strptime(text.strip(), format)
    except ValueError:
        return NO_TIME
    return (moment - _EPOCH.replace(tzinfo=moment.tzinfo and UTC)) // _US


def _named_offset_us(name: str, zone: tzinfo | None) -> float:
    """NaN if there is no name. A name such as CST means several zones, so one that is not `zone`'s gives infinity."""
    own = time.tzname if zone is None else [zone.tzname(datetime(2020, month, 1)) for month in (1, 7)]
    if name.isalpha() and name not in ("Z", "z", "UTC", "GMT"):
        return np.nan if name in own else np.inf
    try:
        return _offset_us(0, zone_of(name), 0) if name else np.nan
    except InputError:
        return np.inf


def _offset_us(quarter: int, zone: tzinfo | None, fold: int) -> int:
    """How far ahead of UTC the wall clock is in this quarter of an hour: clocks change on no finer boundary."""
    wall = _EPOCH + quarter * _QUARTER_HOUR_US * _US
    return quarter * _QUARTER_HOUR_US - round(wall.replace(tzinfo=zone, fold=fold).timestamp()) * 1_000_000
