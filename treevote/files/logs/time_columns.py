"""Which columns of a table hold its time, and how they spell it."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.cells.dates import is_clock, is_date
from treevote.files.cells.messages import about, said
from treevote.files.cells.numbers import decimal_mark, is_reading, numbers_in, says_failure
from treevote.files.cells.table import Column, Table, titles
from treevote.files.logs.layout import Clock, Count, NoTimeError
from treevote.files.logs.options import UNITS_US, LogOptions
from treevote.files.logs.times import ISO_DATE, NO_TIME, as_written, read_times, ticks
from treevote.numerics.arrays import ascending_set
from treevote.phrases import words

_DATE_FORMATS = (
    *(ISO_DATE, "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%Y%m%d"),
    *(
        order.replace(" ", mark)
        for mark in "/-"
        for order in ("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d")
    ),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d/%b/%Y", "%d %B %Y", "%b %d %Y", "%b %d, %Y", "%B %d, %Y"),
    *("%a %b %d %Y", "%a %d %b %Y", "%a, %d %b %Y"),
)
_COMPACT_FORMATS = tuple(f"%Y%m%d{mark}%H%M%S" for mark in ("T", "_", "-", " ", ""))
_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\d{6})?")
_PARTS = {
    "%Y": {"year", "yr", "yyyy", "yy"},
    "%m": {"month", "mon", "mo"},
    "%d": {"day", "dd", "dy"},
    "%H": {"hour", "hr", "hh"},
    "%M": {"minute", "min", "mn"},
    "%S": {"second", "sec", "ss"},
}
_UNIT_WORDS = {
    "ns": {"ns", "nsec", "nsecs", "nanos", "nanosec", "nanoseconds"},
    "us": {"us", "μs", "usec", "micros", "microseconds"},
    "ms": {"ms", "msec", "millis", "milliseconds"},
    "s": {"s", "sec", "secs", "seconds"},
    "min": {"min", "mins", "minutes"},
    "h": {"h", "hours"},
    "d": {"days"},
}
_TIME_WORDS = {"time", "timestamp", "datetime", "date", "ts", "epoch", "unix", "unixtime", "elapsed", "uptime", "zeit"}
_TIME_WORDS |= {"millis", "micros", "created", "utc"}
_ELAPSED_WORDS = {"t", "time", "timestamp", "ts", "elapsed", "uptime", "zeit", "millis", "micros", "seconds", "secs"}
_FILLERS = {"in", "since", "start", "boot", "stamp", "rel", "relative", "run", "sample", "fine", "device", "system"}
_FEW_TEXTS = 20
_EPOCH_RANGE_S = (6e8, 4.2e9)  # 1989 to 2103
_SERIAL_RANGE = (36_526, 54_789)  # a spreadsheet's days from 2000 to 2049
_NAMED_ZONE = re.compile(r"\b(?:UTC|GMT)(?: ?[-+]\d\d?(?::?\d\d)?)?\b")
_ABBREVIATION = re.compile(r"[(\[]([A-Z]{2,3}T)[)\]]")
_NAMED_ORDER = re.compile(r"\b(dd?[-/.]mm?|mm?[-/.]dd?)[-/.]yy", re.IGNORECASE)
_OVER_AN_INTERVAL = re.compile(r"_(Avg|Tot|Max|Min|Std)\b")
_DATE_WORDS = {"date", "datetime", "timestamp", "time", "datum"}
_LIKE_A_DATE = re.compile(r"(\D*\d+\D){3}.*\d:\d\d|.*\b(19|20)\d\d[^\d.]+\d")


def says_stamp(name: str) -> bool:
    """Whether the name is that of a row's time. `on_time` could as well be a measurement's."""
    return _says_elapsed(name) or bool((_TIME_WORDS - {"time"}).intersection(words(name)))


def _may_say_time(name: str) -> bool:
    is_part = any(" ".join(words(name)) in names for names in _PARTS.values())
    return is_part or says_stamp(name) or "time" in words(name)


def mostly(column: Column, is_kind: Callable[[str], object]) -> bool:
    """Whether it holds texts, and most rows that hold its first few, failed readings aside, are of this kind."""
    if column.is_numeric:
        return False
    pairs = zip(column.texts[:_FEW_TEXTS], column.counts[:_FEW_TEXTS].tolist(), strict=True)
    return sum(count if is_kind(text) else -count for text, count in pairs if not says_failure(text)) > 0


def _mark_of(table: Table, column: Column) -> str:
    """Where the column's own cells leave their decimal mark in doubt, as `12,500` does, the other columns show it."""
    if not any("," in text for text in column.sample):
        return "."
    others = (text for each in table.columns for text in each.sample)
    return decimal_mark(column.sample, "") or decimal_mark(others, table.separator) or "."


def _values_of(column: Column, mark: str) -> Array:
    """The numbers among its cells, in the order of the rows."""
    values = numbers_in(column.cells, mark)[0]
    return values[~np.isnan(values)]


def time_columns(table: Table) -> list[Column]:
    """Every column that holds a time or a piece of one, whether or not it can be read."""
    keys = {key for clock in _numeric_clocks(table) for key in clock.keys}
    return [each for each in table.columns if each.key in keys or mostly(each, is_date) or mostly(each, is_clock)]


def find_clock(table: Table, log: LogOptions) -> Clock:
    """Of several times, a date comes before elapsed time, and one with a zone before a local one."""
    if log.rate is not None:
        return Clock((), count=Count.START, rate=log.rate)
    if log.time_column is None:
        clocks = [each for columns in _dated(table) if (each := _of_text(columns, log.time_format))]
        clocks += _numeric_clocks(table, log.time_format)
        if all(each.count is Count.START for each in clocks):
            _refuse_unread_dates(table, log.time_format)
            clocks += [Clock((each.key,), count=Count.MIDNIGHT) for each in table.columns if mostly(each, is_clock)]
    else:
        clocks = [] if log.time_column.casefold() == "none" else [_named(table, log.time_column, log.time_format)]
    if not clocks:
        raise no_time(table.path)
    written = {clock: _read(table, clock) for clock in clocks}
    n_times = {clock: len(ascending_set(times)) for clock, (times, _) in written.items()}
    dated = [clock for clock in clocks if clock.count in (Count.EPOCH, Count.SPREADSHEET)] or clocks
    # A coarse time, such as the day or when the logger started, is no rival to a fine one.
    fine = [clock for clock in dated if 2 * n_times[clock] > max(map(n_times.__getitem__, dated))]
    best = min(fine, key=lambda clock: (clock.count is Count.START, written[clock][1].mean() > 0.5, -n_times[clock]))
    return _as_its_header_says(table, best, log.timezone, bool(written[best][1].mean() > 0.5))


def no_time(path: Path) -> NoTimeError:
    advice = "no column of dates or elapsed time was found. See {--time-column}, {--time-format} and {--rate}."
    return NoTimeError("{cause}", cause=about(path, advice))


def moments_in(table: Table, clock: Clock) -> Array:
    """Each row's time, or `NO_TIME`. All rows have none if the table lacks the clock's columns."""
    if not set(clock.keys) <= {column.key for column in table.columns}:
        return np.full(table.n_rows, NO_TIME)
    return _read(table, clock, read_times)[0] if clock.keys else ticks(np.arange(table.n_rows), clock.rate)


def _read(table: Table, clock: Clock, read: Callable[..., tuple[Array, Array]] = as_written) -> tuple[Array, Array]:
    by_key = {column.key: column for column in table.columns}
    return read([by_key[key].cells for key in clock.keys], clock)


def _as_its_header_says(table: Table, clock: Clock, zone: str | None, is_local: bool) -> Clock:
    """A column's name may give its zone or the order of day and month. Campbell's names show that rows are averages."""
    name, keys = " ".join(clock.keys).replace("_", " "), [column.key for column in table.columns]
    order = _NAMED_ORDER.search(name)
    formats = [each for each in clock.date_formats if order and each[1].lower() == order[0][0].lower()]
    offset, abbreviation = _NAMED_ZONE.search(name), _ABBREVIATION.search(name)
    zone = zone or (offset[0] if offset else None)
    return replace(
        clock,
        zone=zone,
        date_formats=tuple(formats) or clock.date_formats,
        has_strange_zone=bool(is_local and not zone and abbreviation and abbreviation[1] not in time.tzname),
        lag_us=int(keys[:2] == ["TIMESTAMP", "RECORD"] and any(map(_OVER_AN_INTERVAL.search, keys))),
    )


def _refuse_unread_dates(table: Table, format: str | None) -> None:
    """A date that cannot be read is a question, and no reason to go by the time since the logger started."""
    for column in table.columns:
        is_named = _DATE_WORDS.intersection(words(column.name)) and mostly(column, _LIKE_A_DATE.match)
        if is_named or mostly(column, is_date):
            raise _unreadable(table, [column], format, NoTimeError)


def _unreadable(table: Table, columns: Sequence[Column], format: str | None, kind: type[InputError]) -> InputError:
    way_out = said("Check {--time-format} against them" if format else "Say how they are written with {--time-format}")
    template = "the times in column {columns} cannot be read. {way_out}."
    return kind("{cause}", cause=about(table.path, template, columns=titles(columns), way_out=way_out))


def _named(table: Table, name: str, format: str | None) -> Clock:
    found = table.find_all([name])
    columns = [column for each in found.values() for column in each[:1]]
    if not columns or len(columns) < len(found):
        raise table.error("{--time-column} names none of its columns: {columns}.", columns=table.columns)
    clock = _of_text(columns, format) or _of_parts(columns) or _of_seconds_and_fraction(table, columns)
    if clock is None and mostly(columns[0], is_clock):
        return Clock((columns[0].key,), count=Count.MIDNIGHT)
    if not (clock := clock or _of_number(table, columns[0], format, is_time=True)):
        raise _unreadable(table, columns, format, InputError)
    return clock


def _dated(table: Table) -> Iterator[list[Column]]:
    """Each column of dates, with the nearest column of clocks if it has no clock of its own."""
    clocks = [column for column in table.columns if mostly(column, is_clock)]
    for column in table.columns:
        if mostly(column, is_date) or (_may_say_time(column.name) and column not in clocks):
            if clocks and not any(":" in text for text in column.sample):
                yield [column, min(clocks, key=lambda clock: abs(clock.place - column.place - 0.5))]
            else:
                yield [column]


def _of_text(columns: Sequence[Column], format: str | None) -> Clock | None:
    """The spelling as text that reads the most rows."""
    keys = tuple(column.key for column in columns)
    if format is not None:
        # A clock of the usual kind needs no format, and is read much faster without one.
        date = re.split(r"[ T_,]*%[HI]:%M", format)[0]
        clocks = [Clock(keys, date_formats=(date,)), Clock(keys, format=format)]
        return None if format in UNITS_US else _best(columns, clocks)
    if columns[0].is_numeric and not all(map(_COMPACT_DATE.fullmatch, columns[0].sample[:3])):
        return None
    dated = [Clock(keys, date_formats=(each,)) for each in _DATE_FORMATS]
    return _best(columns, dated) or _best(columns, [Clock(keys, format=each) for each in _COMPACT_FORMATS])


def _best(columns: Sequence[Column], clocks: Sequence[Clock]) -> Clock | None:
    cells, counts = [column.cells for column in columns], []
    for clock in clocks:
        counts.append(np.count_nonzero(as_written(cells, clock)[0] != NO_TIME))
        if clock.date_formats == (ISO_DATE,) and 2 * counts[0] > len(cells[0]):
            return clock
    if 2 * max(counts) <= columns[0].n_filled:
        return None
    tied = [clock for clock, count in zip(clocks, counts, strict=True) if count == max(counts)]
    # May is spelt alike in full and in short, which is no doubt about what the dates mean.
    if any("%b" in each for each in tied[0].date_formats):
        return tied[0]
    return replace(tied[0], date_formats=tuple(each for clock in tied for each in clock.date_formats))


def _numeric_clocks(table: Table, format: str | None = None) -> list[Clock]:
    named = (
        [column for column in table.columns if _may_say_time(column.name)] if table.has_header else table.columns[:1]
    )
    pairs = (_of_seconds_and_fraction(table, pair) for pair in pairwise(table.columns))
    return [
        each for each in [_of_parts(named), *pairs, *(_of_number(table, column, format) for column in named)] if each
    ]


def _of_parts(columns: Sequence[Column]) -> Clock | None:
    """Year, month, day and so on, each in a column of its own."""
    parts: dict[str, Column] = {}
    for code, names in _PARTS.items():
        found = [column for column in columns if " ".join(words(column.name)) in names]
        if not found:
            break
        parts[code] = found[0]
    if len(parts) < 3:
        return None
    keys, format = tuple(column.key for column in parts.values()), " ".join(parts)
    formats = (format, format.replace("%Y", "%y"), f"{format}.%f")
    return _best(list(parts.values()), [Clock(keys, format=each) for each in formats])


def _of_seconds_and_fraction(table: Table, columns: Sequence[Column]) -> Clock | None:
    """Whole seconds and the rest in two columns, as ROS writes `stamp.sec` and `stamp.nanosec`."""
    said = [words(column.name) for column in columns]
    if len(said) != 2 or not all(said) or said[0][:-1] != said[1][:-1] or said[0][-1] not in _UNIT_WORDS["s"]:
        return None
    unit = next((unit for unit in ("ms", "us", "ns") if said[1][-1] in _UNIT_WORDS[unit]), None)
    whole = _of_number(table, columns[0], "s", is_time=True) if unit and not columns[0].is_fractional else None
    if (
        unit is None
        or whole is None
        or _values_of(columns[1], whole.decimal_mark).max(initial=0) * UNITS_US[unit] >= 1e6
    ):
        return None
    return replace(whole, keys=(columns[0].key, columns[1].key), units=("s", unit))


def _of_number(table: Table, column: Column, format: str | None, is_time: bool = False) -> Clock | None:
    """Time from the Unix epoch is known by its size. Elapsed time is known by its name, and by its running on."""
    if not (column.is_numeric or mostly(column, is_reading)):
        return None
    values = _values_of(column, mark := _mark_of(table, column))
    if not len(values) or 2 * len(values) <= column.n_filled or (format is not None and format not in UNITS_US):
        return None
    keys, size = (column.key,), float(np.median(values))
    steps = np.diff(values)
    runs_on = max(np.count_nonzero(steps >= 0), np.count_nonzero(steps <= 0)) >= 0.9 * len(steps)
    is_stamp = says_stamp(column.name)
    for unit in [format] if format else ["s", "ms", "us", "ns"]:
        if _EPOCH_RANGE_S[0] < size * UNITS_US[unit] / 1e6 < _EPOCH_RANGE_S[1] and (runs_on or is_stamp or is_time):
            return Clock(keys, (unit,), decimal_mark=mark)
    # Seconds since midnight are of the same size, but have fewer decimals than a fraction of a day needs.
    is_days = format == "d" or "date" in column.name.casefold() or (values != values.round(3)).any()
    named = [unit for unit, names in _UNIT_WORDS.items() if names.intersection(words(column.name))]
    if (is_stamp or is_time) and is_days and format in (None, "d") and not named:
        low, high = np.quantile(values, [0.1, 0.9])
        if _SERIAL_RANGE[0] < low <= high < _SERIAL_RANGE[1]:
            return Clock(keys, ("d",), count=Count.SPREADSHEET, decimal_mark=mark)
    if is_time or (_says_elapsed(column.name) and np.count_nonzero(steps >= 0) >= 0.9 * len(steps)):
        step = 0 if format or named or not steps.any() else float(f"{np.median(abs(steps[steps != 0])):.1g}")
        return Clock(keys, (format or [*named, "s"][0],), count=Count.START, assumed_step=step, decimal_mark=mark)
    return None


def _says_elapsed(name: str) -> bool:
    """`Time (s)` does. `reaction_time` does not, and nor do `T` and `t1`, which are most often temperatures."""
    said = set(words(name))
    others = said - _ELAPSED_WORDS - _FILLERS - set().union(*_UNIT_WORDS.values())
    return bool(said & _ELAPSED_WORDS) and not others and name != "T" and not name[-1].isdigit()
