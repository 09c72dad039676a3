"""What each column of a table of measurements is: a measurement, an id, a counter, a time or a sensor's name.

Ids leave the node, so a column that could be a measurement is never taken for them unasked.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells import column_names
from treevote.files.cells.column_names import words
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Column, Table, titles
from treevote.files.logs.layout import Layout, Spelling
from treevote.files.logs.numbers import decimal_mark, is_reading, numbers_in, says_failure
from treevote.files.logs.options import LogOptions
from treevote.files.logs.time_columns import (
    cells_of,
    find_time,
    is_clock,
    is_date,
    mostly,
    time_columns,
    values_of,
    written_in,
)
from treevote.files.logs.times import NO_TIME

_ID_WORDS = {"id", "ids", "uuid", "uid", "barcode", "barcodes", "cellid", "rowname", "rownames"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "index", "idx"}
_OBJECT_WORDS = {
    "patient",
    "subject",
    "participant",
    "object",
    "obs",
    "observation",
    "item",
    "image",
    "document",
    "gene",
}
_COUNTER_WORDS = {"record", "row", "rownum", "seq", "sequence", "counter", "entry", "line", "frame", "packet", "scan"}
_COUNTER_WORDS |= {"sample", "tick", "ticks", "step", "n", "i", "unnamed"}
_SENSOR_WORDS = {"sensor", "entity", "field", "measurement", "metric", "topic", "channel", "variable", "parameter"}
_SENSOR_WORDS |= {"device", "name", "tag", "key", "series", "signal", "quantity", "probe", "type", "id"}
_VALUE_WORDS = {"value", "val", "state", "reading", "payload"}
_ASIDE_WORDS = {"unit", "units", "status", "quality", "flag", "result"}
# Such as 120/80, <0.5, 21 °C or T=21.5.
_READING_AS_TEXT = re.compile(
    r".*\d[.,]\d.*|[<>~≤≥$€£]? ?[-+]?\d+( ?/ ?\d+| ?[^\W\d_]{0,4}[%°]?[^\W\d_]?(/\w+)?)|.*= ?-?\d+"
)
_FILE_NAME = re.compile(r".*\.[a-z]{2,4}")
_CALENDAR = re.compile(r"year|month|week|day|hour|minute|second|weekday|doy|day of (week|year)")
_FEW_ROWS = 10


def says_id(name: str) -> bool:
    """`heat_index` and `body_mass_index` do not."""
    return column_names.says_id(name) and (bool(_ID_WORDS & set(words(name))) or column_names.says_row_number(name))


def holds_readings(column: Column, is_reading: Callable[[str], bool] = is_reading) -> bool:
    """A column that has only failed so far may yet hold readings."""
    if column.is_numeric or mostly(column, is_reading):
        return True
    return all(map(says_failure, column.sample))


def is_counter(column: Column) -> bool:
    """Whole numbers that rise by one, or that keep rising under a counter's name."""
    if column.is_fractional or not column.is_numeric or _says_quantity(column.name):
        return False
    said = set(words(column.name))
    is_named = column.name == "#" or (bool(said) and said <= _COUNTER_WORDS | _NUMBER_WORDS | _ID_WORDS)
    if not is_named and len(column.texts) < _FEW_ROWS:
        return False
    steps = np.diff(values_of(column))
    # A sample of a long file has gaps, and a counter may wrap or start again.
    return bool(np.count_nonzero(steps > 0 if is_named else steps == 1) >= 0.8 * len(steps))


def is_no_measurement(table: Table, column: Column) -> bool:
    """Labels, a second id, an index or a counter."""
    name = column.name
    if column.is_fractional:
        return False
    if says_id(name) or column_names.says_reference(name) or column_names.says_the_labels(name):
        return True
    return (table.has_header and not name and column.place == 1) or is_counter(column)


def id_column(table: Table, candidates: Sequence[Column]) -> Column | None:
    """The column that names the objects. A counter is the last resort, since each logger has its own."""

    def is_sure(column: Column) -> bool:
        if column.is_numeric and column.is_fractional:
            return False
        said = words(column.name)
        is_first = column.place == 1
        if says_id(column.name) or (is_first and table.has_header and not column.name):
            return True
        if column.is_numeric:
            names_object = bool(said) and said[0] in _OBJECT_WORDS and set(said[1:]) <= _NUMBER_WORDS
            return names_object or ((is_first or column_names.says_row_number(column.name)) and is_counter(column))
        if is_first and column_names.may_say_id(column.name) and not column_names.says_measurement(column.name):
            return True
        texts = [text for text in column.sample if not (is_date(text) or is_clock(text) or _FILE_NAME.fullmatch(text))]
        could_measure = 2 * sum(_READING_AS_TEXT.fullmatch(text) is not None for text in texts) > len(column.sample)
        return not could_measure and not column_names.says_aside(column.name)

    def tells_rows_apart(column: Column) -> bool:
        is_named = says_id(column.name) or (column.place == 1 and column_names.may_say_id(column.name))
        return len(column.texts) >= (0.5 if is_named else 0.9) * table.n_rows and bool(column.sample)

    found = [column for column in candidates if tells_rows_apart(column) and is_sure(column)]
    return min(
        found,
        key=lambda column: (not says_id(column.name), is_counter(column), is_date(column.sample[0])),
        default=None,
    )


def chosen_columns(table: Table, reading: ReadOptions) -> list[Column]:
    """Those that --columns names."""
    wanted = table.find_all(reading.columns or ())
    for entry in (entry for entry, found in wanted.items() if not found):
        raise table.error(f"--columns names {entry}, and its columns are {titles(table.columns)}.")
    return table.chosen(wanted)


def find_layout(table: Table, reading: ReadOptions, log: LogOptions) -> Layout | None:
    """From a sample of a table's rows, in their order. None if it has no time."""
    time = find_time(table, log)
    if time is None:
        return None
    times = {*(table.columns[place] for place in time.places), *time_columns(table)}
    named_ids = table.find(reading.id_column)[:1] if reading.id_column else []
    known = table.find(reading.truth) if reading.truth else []
    rest = [
        column
        for column in table.columns
        if column not in times and column not in known and not _CALENDAR.fullmatch(" ".join(words(column.name)))
    ]
    written = written_in(table, time)
    values = [column for column in rest if holds_readings(column) and not is_no_measurement(table, column)]
    values = [column for column in values if column not in named_ids and (column.name or column.sample)]
    values = [column for column in values if not _keeps_time(column, written)]
    sensors = _sensors(table, rest, values, written)
    values = [column for column in values if column not in sensors]
    if sensors:
        values = [column for column in values if _says_value(column.name)] or values
    if reading.columns:
        values = [column for column in chosen_columns(table, reading) if column.place - 1 not in time.places]
        sensors = [column for column in sensors if values != [column]]
        values = [column for column in values if column not in sensors]
    if not values:
        raise table.error(
            f"it has no column of measurements, only {titles(table.columns)}. Name the ones to use with --columns."
        )
    mark = decimal_mark((text for column in [*values, *times] for text in column.sample), table.separator)
    if not mark:
        raise table.error("it holds numbers like 1,234, which could be about one or a thousand. Write a decimal point.")
    steps = _steps(written, sensors)
    direction = _direction(steps)
    own_ids = None if sensors else id_column(table, [column for column in rest if not is_counter(column)])
    if reading.id_column is None:
        times_are_ids = own_ids is None and bool(sensors or (direction and _are_ids(time, steps)))
    else:
        own_ids = next((column for column in named_ids if column.place - 1 not in time.places), None)
        times_are_ids = bool(named_ids) and own_ids is None
    return Layout(
        tuple(column.name for column in table.columns),
        time,
        tuple(column.place - 1 for column in values),
        tuple(column.place - 1 for column in sensors),
        mark,
        direction,
        None if own_ids is None else own_ids.place - 1,
        times_are_ids or (reading.id_column is None and log.time_column is not None),
        table.n_rows,
    )


def _says_quantity(name: str) -> bool:
    """A temperature may climb steadily for a while. A count that does is a counter."""
    return column_names.says_measurement(name) and "count" not in words(name)


def _says_value(name: str) -> bool:
    return " ".join(words(name)) in _VALUE_WORDS


def _keeps_time(column: Column, written: Array) -> bool:
    """Whole numbers that rise at a steady rate are a clock or a counter, whatever they are called."""
    if column.is_fractional or len(column.texts) < _FEW_ROWS or _says_quantity(column.name):
        return False
    values = numbers_in(cells_of(column))[0]
    kept = (written != NO_TIME) & ~np.isnan(values)
    rises, steps = np.diff(values[kept]), np.diff(written[kept])
    rates = rises[steps != 0] / steps[steps != 0]
    usual = np.median(rates) if len(rates) else 0
    return bool(usual > 0 and np.mean(abs(rates - usual) < usual / 10) >= 0.9)


def _sensors(table: Table, rest: Sequence[Column], values: Sequence[Column], written: Array) -> list[Column]:
    """The columns of a long log that say whose reading a row holds."""
    has_value = any(_says_value(column.name) for column in values)
    n_times = len(np.unique(written))

    def names_sensors(column: Column) -> bool:
        said = set(words(column.name))
        is_named = bool(said) and said <= _SENSOR_WORDS | _NUMBER_WORDS and bool(said & _SENSOR_WORDS)
        if not column.sample or column.is_fractional or said & _ASIDE_WORDS or _says_value(column.name):
            return False
        if len(column.texts) > max(_FEW_ROWS, table.n_rows // 2) or is_counter(column):
            return False
        # Rows that share a time, and that this column tells apart.
        parts_rows = len(set(zip(written.tolist(), column.codes.tolist(), strict=True))) >= 1.5 * n_times
        if holds_readings(column):
            others = [each for each in values if each is not column]
            return is_named and bool(others) and (parts_rows or (has_value and len(others) == 1))
        if parts_rows or (has_value and is_named):
            return True
        # Sensors take turns, or each starts again from the beginning. A state that the log notes does neither.
        changes = np.diff(column.codes.astype(np.int64)) != 0
        alternates = changes.sum() > 0.3 * len(changes) or (written[1:] < written[:-1])[changes].any()
        is_label = column_names.says_reference(column.name) or column_names.says_the_labels(column.name)
        return bool((has_value or is_named) and alternates and not is_label and len(column.texts) < table.n_rows)

    return [column for column in rest if names_sensors(column)]


def _steps(written: Array, sensors: Sequence[Column]) -> Array:
    """The time from each row to the same sensor's next."""
    rows = np.flatnonzero(written != NO_TIME)
    keys = np.array([np.zeros(len(written)), *(column.codes for column in sensors)])[:, rows]
    order = np.lexsort(keys)
    return np.diff(written[rows[order]])[~np.diff(keys[:, order]).any(axis=0)]


def _direction(steps: Array) -> int:
    forward, back = int((steps > 0).sum()), int((steps < 0).sum())
    if back <= max(min(1, forward), forward / 4):
        return 1
    return -1 if forward <= back / 4 else 0


def _are_ids(time: Spelling, steps: Array) -> bool:
    """A column named `time` may be a sorted table's measurement, unless it ticks as a clock does."""
    if time.is_elapsed:
        usual = np.median(steps) if len(steps) else 0
        return bool(usual > 0 and np.count_nonzero(abs(steps - usual) <= usual / 4) >= 0.8 * len(steps))
    return bool(np.count_nonzero(steps) >= 0.8 * len(steps))
