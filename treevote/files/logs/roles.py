"""What each column of a file of measurements is: the clock, a sensor's name, a measurement, or none of these."""

import re
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from treevote.choices import Kind
from treevote.ensemble.clustering import Array
from treevote.errors import InputError, Option, Reader
from treevote.files.cells import column_names
from treevote.files.cells.column_names import says_id
from treevote.files.cells.numbers import decimal_mark, is_reading, numbers_in, says_failure, units_of
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Column, Table
from treevote.files.logs.layout import Count, Layout, says_value
from treevote.files.logs.options import LogOptions
from treevote.files.logs.sensors import find_sensors, groups_of, says_sensors, successors
from treevote.files.logs.time_columns import find_clock, moments_in, mostly, says_stamp, time_columns
from treevote.files.logs.times import NO_TIME
from treevote.files.roles.ids import id_column, is_counter
from treevote.phrases import words
from treevote.windows.kinds import says_meter
from treevote.windows.recipe import MAX_CATEGORIES

# A part of the date, or a remark on the reading beside it.
_NO_READING = re.compile(
    r"year|month|week|day|hour|minute|second|weekday|doy|day of (week|year)|table|result|(.* )?(units?|quality flag)|"
    r"unit of measurement|quality|flag|(.* )?last (seen|updated|changed|reported)"
)
_FEW_ROWS, _FEW_VISITS = 10, 50


def holds_readings(column: Column) -> bool:
    """A column that has only failed so far may yet hold readings."""
    return column.is_numeric or mostly(column, is_reading) or all(map(says_failure, column.sample))


def holds_categories(column: Column) -> bool:
    is_remark = column_names.says_aside(column.name)
    return (
        column.n_distinct <= MAX_CATEGORIES
        and (column.n_distinct < column.n_filled or column.n_filled < 3)
        and not is_remark
    )


def is_no_measurement(table: Table, column: Column) -> bool:
    """Whether it holds labels, a second id, an index or a counter."""
    if column.is_fractional:
        return False
    return (
        _says_label(column.name) or (table.has_header and not column.name and column.place == 1) or is_counter(column)
    )


def may_measure(key: str, reading: ReadOptions, log: LogOptions) -> bool:
    """For a column that the sample lacked, and that has only its name to be judged by."""
    if key.casefold() in map(str.casefold, reading.withheld):
        return False
    return _is_told(key, log) or not (says_stamp(key) or _says_label(key) or _says_no_reading(key))


def withheld_columns(table: Table, reading: ReadOptions) -> list[Column]:
    return [column for name in reading.withheld for column in table.find(name)]


def chosen_columns(table: Table, entries: Sequence[str] | None, option: str = "columns") -> list[Column]:
    """Those that an option names."""
    wanted = table.find_all(entries or ())
    if lacking := [entry for entry, found in wanted.items() if not found]:
        given = Option(option, lacking[0])
        raise table.error("{given} names no column. Its columns are {columns}.", given=given, columns=table.columns)
    return table.chosen(wanted)


def fits(table: Table, layout: Layout) -> bool:
    """Whether the layout's clock reads most of these rows."""
    return 2 * int((moments_in(table, layout.clock) != NO_TIME).sum()) > table.n_rows


def find_layout(
    table: Table, tags: Sequence[str], reading: ReadOptions, log: LogOptions, learnt: Layout | None = None
) -> Layout:
    """From a sample of a log's rows, in their order. What was `learnt` from the same log is not decided again."""
    clock = learnt.clock if learnt and fits(table, learnt) else find_clock(table, log)
    written, times = moments_in(table, clock), time_columns(table)
    withheld = withheld_columns(table, reading)
    known = [*withheld, *(table.find(reading.id_column) if reading.id_column else ())]
    rest = [column for column in table.columns if column.key not in clock.keys and column not in [*times, *known]]
    rest = [column for column in rest if column.key in tags or not _says_no_reading(column.name)]
    numeric = [column for column in rest if holds_readings(column)]
    chosen = [column for column in chosen_columns(table, reading.columns) if column.key not in clock.keys]
    if log.sensor_column is not None:
        is_one = log.sensor_column.casefold() == "none"
        sensors = [] if is_one else chosen_columns(table, [log.sensor_column], "sensor_column")
    elif learnt and set(learnt.sensors) <= {column.key for column in table.columns}:
        sensors = [column for column in table.columns if column.key in learnt.sensors]
    else:
        others = [column for column in rest if not _says_class(column.name)]
        told = [column for column in others if log.kind_of(column.key) or [column] == chosen]
        found = find_sensors(others, numeric, told, tags, written)
        sensors = [] if len(found) == len(rest) else found

    def measures(column: Column) -> bool:
        if (learnt and column.key in learnt.values) or _is_told(column.key, log):
            return column.key not in clock.keys
        if column not in rest or is_no_measurement(table, column) or not (column.name or column.sample):
            return False
        if column in numeric:
            return not _keeps_time(column, written)
        return bool(sensors and says_value(column.name)) or holds_categories(column)

    values = [column for column in chosen or filter(measures, table.columns) if column not in [*sensors, *withheld]]
    if not values:
        template = "it has no column of measurements, only {columns}. Name the ones to use with {--columns}."
        raise table.error(template, columns=table.columns)
    mark = decimal_mark((text for column in [*values, *times] for text in column.sample), table.separator)
    if not mark:
        raise table.error("it holds numbers like 1,234, which could be about one or a thousand. Write a decimal point.")
    return Layout(
        replace(clock, decimal_mark=mark),
        _keys(sensors),
        _keys(values),
        () if sensors else _keys([c for c in values if c in numeric and any(t[-1:].isdigit() for t in c.sample)]),
        _keys([column for column in table.columns if column not in values]),
        _keys([column for column in table.columns if column.title.worded(Reader.COORDINATOR) != str(column.title)]),
        log.sensor_column is not None or all(column.key in tags or says_sensors(column.name) for column in sensors),
        {c.key: units for c in values if (units := units_of(c))} | (learnt.units if learnt else {}),
    )


def steps_in(table: Table, layout: Layout) -> Array:
    """The time from each row to the same sensor's next."""
    written, sensors = moments_in(table, layout.clock), [c for c in table.columns if c.key in layout.sensors]
    before, after = successors(written, groups_of(sensors, table.n_rows))
    return written[after] - written[before]


def direction_of(steps: Array) -> int:
    """1 if time runs down the file, -1 if it runs up it, and 0 if the rows are in no order."""
    forward, back = int((steps > 0).sum()), int((steps < 0).sum())
    if back <= max(min(1, forward), forward / 4):
        return 1
    return -1 if forward <= back / 4 else 0


def times_are_ids(table: Table, layout: Layout, reading: ReadOptions, log: LogOptions) -> bool:
    """Whether, with no windows, each time is an object. Rows that have ids of their own stay the objects."""
    if reading.id_column is not None:
        return any(column.key in layout.clock.keys for column in table.find(reading.id_column)[:1])
    if log.time_column is not None or not layout.clock.keys:
        return bool(layout.clock.keys)
    try:
        ids, steps = id_column(table, reading, time_columns(table)), steps_in(table, layout)
    except InputError:
        return False  # a question about ids is for the reader of tables to ask, since windows have no use for them
    if ids is not None and ids.key not in layout.sensors and not is_counter(ids):
        return False
    n_times, direction = len(np.unique(moments_in(table, layout.clock))), direction_of(steps)
    if layout.clock.count in (Count.START, Count.MIDNIGHT):
        # A column named `time` may be a sorted table's measurement, unless it ticks as a clock does.
        usual = np.median(steps) if len(steps) else 0
        return bool(usual > 0 and np.mean(abs(steps - usual) <= usual / 4) >= 0.8)
    if not layout.sensors:
        return n_times >= (0.8 if direction else 1) * table.n_rows
    # Many subjects that were each seen a few times, as in a trial, are no log of so many sensors.
    return layout.has_public_sensors or n_times >= min(table.n_rows - len(steps), _FEW_VISITS)


def _keys(columns: Sequence[Column]) -> tuple[str, ...]:
    return tuple(column.key for column in columns)


def _is_told(key: str, log: LogOptions) -> bool:
    return log.kind_of(key) not in (None, Kind.IGNORE)


def _says_no_reading(name: str) -> bool:
    return _NO_READING.fullmatch(" ".join(words(name))) is not None


def _says_class(name: str) -> bool:
    return column_names.says_reference(name) or column_names.says_the_labels(name)


def _says_label(name: str) -> bool:
    return says_id(name) or _says_class(name)


def _keeps_time(column: Column, written: Array) -> bool:
    """Whole numbers that rise at a steady rate are a clock or a counter, whatever they are called."""
    is_quantity = column_names.says_measurement(column.name) and "count" not in words(column.name)
    if column.is_fractional or len(column.texts) < _FEW_ROWS or is_quantity or says_meter(column.name):
        return False
    values = numbers_in(column.cells)[0]
    kept = (written != NO_TIME) & ~np.isnan(values)
    rises, steps = np.diff(values[kept]), np.diff(written[kept])
    rates = rises[steps != 0] / steps[steps != 0]
    usual = np.median(rates) if len(rates) else 0
    return bool(usual > 0 and np.mean(abs(rates - usual) < usual / 10) >= 0.9)
