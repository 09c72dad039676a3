"""What was found out about a log from a sample of its rows. These are plain values, which a daemon can keep."""

from enum import Enum
from pathlib import Path

import msgspec

from treevote.errors import InputError, Message, Option, Public
from treevote.files.cells.messages import listing, said
from treevote.files.logs.options import UNITS_US
from treevote.phrases import quoted, words

_VALUE_WORDS = {"value", "val", "state", "reading", "payload"}


class NoTimeError(InputError):
    """The file is a table, and no log."""


class Count(Enum):
    """What a clock counts from."""

    EPOCH = "epoch"
    START = "start"  # of its logger, so it may begin again
    MIDNIGHT = "midnight"
    SPREADSHEET = "spreadsheet"  # days on the wall clock


class Clock(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a log writes its time, in the columns with these keys."""

    keys: tuple[str, ...]
    units: tuple[str, ...] = ()  # of a number in each column
    date_formats: tuple[str, ...] = ()  # of a date with a time of day after it; several, if the rows fit them equally
    format: str = ""  # of the whole text
    zone: str | None = None
    count: Count = Count.EPOCH
    rate: float = 0  # rows a second, if there are no keys
    lag_us: int = 0  # how long before its stamp a row is counted
    assumed_step: float = 0  # the usual step, where nothing but custom says that its unit is seconds
    has_strange_zone: bool = False  # its name gives a zone's abbreviation, which could mean several
    decimal_mark: str = "."  # of all the log's numbers


class Layout(msgspec.Struct, frozen=True, omit_defaults=True):
    """The roles of the columns, by their keys. The cells at `sensors` say whose readings a row holds."""

    clock: Clock
    sensors: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()  # the values in which a text is a failed reading, and no category
    passed: tuple[str, ...] = ()  # left out. A column that appears later is judged by its name
    private: tuple[str, ...] = ()  # the columns whose own names could be readings
    has_public_sensors: bool = False  # their columns plainly say so, or the user named them
    units: dict[str, tuple[str, ...]] = {}

    @property
    def time_name(self) -> str:
        return " ".join(self.clock.keys) or "row"

    @property
    def time_title(self) -> Public:
        return Public(quoted("…" if set(self.clock.keys) & set(self.private) else self.time_name))

    def question(self, window_ms: int | None) -> Message | None:
        """What must be settled before rows can be put in windows."""
        clock, column = self.clock, self.time_title
        if len(clock.date_formats) > 1:
            choices = listing([Option("time_format", each) for each in clock.date_formats], "or")
            template = "the day and month in column {column} could be either way round. Pass {choices}"
            return said(template, column=column, choices=choices)
        if clock.has_strange_zone:
            template = "column {column} names a zone that could mean several. Pass one, as in {--timezone Asia/Seoul}"
            return said(template, column=column)
        if window_ms and 1_000 * clock.assumed_step > 2 * window_ms:
            fits = [unit for unit in ("ms", "us") if clock.assumed_step * UNITS_US[unit] <= 1_000 * window_ms]
            template = "column {column} names no unit, and as seconds its steps dwarf a window. Pass {likely}, or {s}"
            likely, seconds = (Option("time_format", unit) for unit in ([*fits, "ns"][0], "s"))
            return said(template, column=column, likely=likely, s=seconds)
        return None

    def refuse_doubt(self, path: Path, window_ms: int | None) -> None:
        if question := self.question(window_ms):
            raise InputError("{path}: {question}.", path=path, question=question)


def says_value(name: str) -> bool:
    """Whether the name, such as `value` or `state`, says nothing of what is measured."""
    return " ".join(words(name)) in _VALUE_WORDS
