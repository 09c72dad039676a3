"""Which columns of a table hold its time, and how they spell it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells.column_names import words
from treevote.files.cells.table import Column, Table, titles
from treevote.files.logs.arrow import Texts, texts_of
from treevote.files.logs.layout import Spelling
from treevote.files.logs.numbers import decimal_mark, numbers_in, says_failure
from treevote.files.logs.options import UNITS_US, LogOptions
from treevote.files.logs.times import CLOCK, ISO_DATE, NO_TIME, as_written

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\[?(?:[a-z]{{3}},? )?(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?![\d.])"
    rf"|\d\d?[- /]{_MONTH}[- /]\d\d|{_MONTH} +\d\d?,? \d)"
    r"|(?:19|20)\d{6}[T_ -]\d{6}",
    re.IGNORECASE,
)
_CLOCK = re.compile(CLOCK)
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
_PARTS = {
    "%Y": {"year", "yr", "yyyy", "yy"},
    "%m": {"month", "mon", "mo"},
    "%d": {"day", "dd", "dy"},
    "%H": {"hour", "hr", "hh"},
    "%M": {"minute", "min", "mn"},
    "%S": {"second", "sec", "ss"},
}
_UNIT_WORDS = {
    "ns": {"ns", "nanos", "nanoseconds"},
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
_FILLERS = {"in", "since", "start", "boot", "stamp", "rel", "relative", "run"}
_FEW_TEXTS = 20
_EPOCH_RANGE_S = (6e8, 4.2e9)  # 1989 to 2103
_SERIAL_RANGE = (36_526, 54_789)  # a spreadsheet's days from 2000 to 2049
_NAMED_ZONE = re.compile(r"\b(?:UTC|GMT)(?: ?[-+]\d\d?(?::?\d\d)?)?\b")


def is_date(text: str) -> bool:
    return _DATE.match(text) is not None


def is_clock(text: str) -> bool:
    return _CLOCK.fullmatch(text) is not None


def says_time(name: str) -> bool:
    return bool(_TIME_WORDS.intersection(words(name))) or _says_elapsed(name) or says_part(name)


def says_part(name: str) -> bool:
    return any(" ".join(words(name)) in names for names in _PARTS.values())


def mostly(column: Column, is_kind: Callable[[str], bool]) -> bool:
    """Whether most of the rows that hold its first few texts, failed readings aside, are of this kind."""
    pairs = zip(column.texts[:_FEW_TEXTS], column.counts[:_FEW_TEXTS].tolist(), strict=True)
    return sum(count if is_kind(text) else -count for text, count in pairs if not says_failure(text)) > 0


def cells_of(column: Column) -> Texts:
    return texts_of(column.texts, column.codes)


def values_of(column: Column) -> Array:
    """The numbers among its cells, in the order of the rows."""
    values = numbers_in(cells_of(column), decimal_mark(column.sample, "") or ".")[0]
    return values[~np.isnan(values)]


def time_columns(table: Table) -> list[Column]:
    """Every column that holds a time or a piece of one, whether or not it can be read."""
    found = {table.columns[place] for spelling in _numeric_spellings(table) for place in spelling.places}
    return [
        column for column in table.columns if column in found or mostly(column, is_date) or mostly(column, is_clock)
    ]


def find_time(table: Table, log: LogOptions) -> Spelling | None:
    """Of several times, a date comes before elapsed time, and then the one that tells most rows apart."""
    if log.time_column is None:
        spellings = [each for columns in _dated(table) if (each := _spelling(columns, log.time_format))]
        spellings += _numeric_spellings(table, log.time_format)
    elif log.time_column.casefold() == "none":
        return None
    else:
        spellings = [_named(table, log.time_column, log.time_format)]
    if not spellings:
        return None
    best = min(spellings, key=lambda each: (each.is_elapsed, -len(np.unique(written_in(table, each)))))
    named = _NAMED_ZONE.search(" ".join(table.columns[place].name.replace("_", " ") for place in best.places))
    return replace(best, zone=log.timezone or (named[0] if named else None))


def written_in(table: Table, spelling: Spelling) -> Array:
    columns = [table.columns[place] for place in spelling.places]
    return as_written(list(map(cells_of, columns)), spelling, decimal_mark(columns[0].sample, "") or ".")[0]


def _named(table: Table, name: str, format: str | None) -> Spelling:
    found = table.find_all([name])
    columns = [column for each in found.values() for column in each[:1]]
    if not columns or len(columns) < len(found):
        raise table.error(f"--time-column names none of its columns: {titles(table.columns)}.")
    spelling = _spelling(columns, format) or _of_parts(columns) or _of_number(columns[0], format, is_time=True)
    if spelling is None:
        way_out = "Check --time-format against them" if format else "Say how they are written with --time-format"
        raise table.error(f"the times in column {titles(columns)} cannot be read. {way_out}.")
    return spelling


def _dated(table: Table) -> Iterator[list[Column]]:
    """Each column of dates, with the nearest column of clocks if it has no clock of its own."""
    clocks = [column for column in table.columns if mostly(column, is_clock)]
    for column in table.columns:
        if mostly(column, is_date) or (says_time(column.name) and not mostly(column, is_clock)):
            if clocks and not any(":" in text for text in column.sample):
                yield [column, min(clocks, key=lambda clock: abs(clock.place - column.place - 0.5))]
            else:
                yield [column]


def _spelling(columns: Sequence[Column], format: str | None) -> Spelling | None:
    """The spelling as text that reads the most rows."""
    places = tuple(column.place - 1 for column in columns)
    if format is not None:
        # A clock of the usual kind needs no format, and is read much faster without one.
        date = re.split(r"[ T_,]*%[HI]:%M", format)[0]
        spellings = [Spelling(places, date_formats=(date,)), Spelling(places, format=format)]
        return None if format in UNITS_US else _best(columns, spellings)
    if columns[0].is_numeric and not all(re.fullmatch(r"(19|20)\d{6}(\d{6})?", text) for text in columns[0].sample[:3]):
        return _best(columns, [Spelling(places, date_formats=("%d.%m.%Y",))]) if mostly(columns[0], is_date) else None
    dated = [Spelling(places, date_formats=(each,)) for each in _DATE_FORMATS]
    return _best(columns, dated) or _best(columns, [Spelling(places, format=each) for each in _COMPACT_FORMATS])


def _best(columns: Sequence[Column], spellings: Sequence[Spelling]) -> Spelling | None:
    cells = list(map(cells_of, columns))
    read: list[Array] = []
    for spelling in spellings:
        read.append(as_written(cells, spelling)[0])
        if spelling.date_formats == (ISO_DATE,) and 2 * np.count_nonzero(read[0] != NO_TIME) > len(read[0]):
            return spelling
    counts = [np.count_nonzero(each != NO_TIME) for each in read]
    if 2 * max(counts, default=0) <= columns[0].n_filled:
        return None
    tied = [spelling for spelling, count in zip(spellings, counts, strict=False) if count == max(counts)]
    # May is spelt alike in full and in short, which is no doubt about what the dates mean.
    if any("%b" in each for each in tied[0].date_formats):
        return tied[0]
    return replace(tied[0], date_formats=tuple(each for spelling in tied for each in spelling.date_formats))


def _numeric_spellings(table: Table, format: str | None = None) -> list[Spelling]:
    named = [column for column in table.columns if says_time(column.name)] if table.has_header else table.columns[:1]
    found = [_of_parts(named), *(_of_number(column, format) for column in named)]
    return [spelling for spelling in found if spelling]


def _of_parts(columns: Sequence[Column]) -> Spelling | None:
    """Year, month, day and so on, each in a column of its own."""
    parts: dict[str, Column] = {}
    for code, names in _PARTS.items():
        found = [column for column in columns if " ".join(words(column.name)) in names]
        if not found:
            break
        parts[code] = found[0]
    if len(parts) < 3:
        return None
    places, format = tuple(column.place - 1 for column in parts.values()), " ".join(parts)
    formats = (format, format.replace("%Y", "%y"), f"{format}.%f")
    return _best(list(parts.values()), [Spelling(places, format=each) for each in formats])


def _of_number(column: Column, format: str | None, is_time: bool = False) -> Spelling | None:
    """Time from the Unix epoch is known by its size. Elapsed time is known by its name, and by its running on."""
    values = values_of(column)
    if 2 * len(values) <= column.n_filled or (format is not None and format not in UNITS_US):
        return None
    places, size = (column.place - 1,), float(np.median(values))
    steps = np.diff(values)
    runs_on = max(np.count_nonzero(steps >= 0), np.count_nonzero(steps <= 0)) >= 0.9 * len(steps)
    is_stamp = _says_elapsed(column.name) or bool((_TIME_WORDS - {"time"}).intersection(words(column.name)))
    for unit in [format] if format else ["s", "ms", "us", "ns"]:
        if _EPOCH_RANGE_S[0] < size * UNITS_US[unit] / 1e6 < _EPOCH_RANGE_S[1] and (runs_on or is_stamp or is_time):
            return Spelling(places, unit=unit)
    # Seconds since midnight are of the same size, but have fewer decimals than a fraction of a day needs.
    is_days = format == "d" or "date" in column.name.casefold() or (values != values.round(3)).any()
    has_unit = any(names.intersection(words(column.name)) for names in _UNIT_WORDS.values())
    if (is_stamp or is_time) and is_days and format in (None, "d") and not has_unit:
        low, high = np.quantile(values, [0.1, 0.9])
        if _SERIAL_RANGE[0] < low <= high < _SERIAL_RANGE[1]:
            return Spelling(places, unit="d", is_serial=True)
    if is_time or (_says_elapsed(column.name) and np.count_nonzero(steps >= 0) >= 0.9 * len(steps)):
        named = [unit for unit, names in _UNIT_WORDS.items() if names.intersection(words(column.name))]
        return Spelling(places, unit=format or [*named, "s"][0], is_elapsed=True)
    return None


def _says_elapsed(name: str) -> bool:
    """`Time (s)` does. `reaction_time` does not, and nor do `T` and `t1`, which are most often temperatures."""
    said = set(words(name))
    others = said - _ELAPSED_WORDS - _FILLERS - set().union(*_UNIT_WORDS.values())
    return bool(said & _ELAPSED_WORDS) and not others and name != "T" and not name[-1].isdigit()
