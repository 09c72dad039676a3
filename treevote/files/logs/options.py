"""What a user can say about a log: its clock, its sensors, the kinds of its columns, and which windows to use."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from fnmatch import fnmatchcase
from fractions import Fraction
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from treevote.choices import Kind
from treevote.errors import InputError, Option, Public
from treevote.phrases import LENGTHS_MS, listed, printable, quoted

UNITS_US = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6, "min": 6e7, "h": 3.6e9, "d": 8.64e10}

_LENGTH = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(LENGTHS_MS)})")
_LONGEST_WINDOW_MS = 366 * LENGTHS_MS["d"]
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])([01]?\d)(?::?([0-5]\d))?")


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """Fields are the options of the same names."""

    time_column: str | None = None  # several, parted by commas, are read as one; "none" says that it is no log
    time_format: str | None = None  # as for strptime, or the unit of a number
    timezone: str | None = None  # by default, the machine's
    rate: float | None = None  # rows a second, in a file with no time
    sensor_column: str | None = None  # several, parted by commas; "none" says that there is one sensor
    kind: Mapping[str, str] | Sequence[str] | None = None  # by column or pattern, or as entries of COLUMN=KIND

    def __post_init__(self) -> None:
        zone_of(self.timezone)
        if self.time_format is not None and self.time_format not in UNITS_US:
            try:
                datetime.strptime(datetime.now(UTC).strftime(self.time_format), self.time_format)
                is_format = "%" in self.time_format
            except (ValueError, re.error):
                is_format = False
            if not is_format:
                raise InputError(
                    "{given} is neither a format such as '%d/%m/%Y %H:%M:%S' nor the unit of a number: {units}.",
                    given=Option("time_format", printable(self.time_format)),
                    units=Public(", ".join(UNITS_US)),
                )
        if self.rate is not None and not (isinstance(self.rate, int | float) and 1e-6 <= self.rate <= 1e6):
            raise InputError("{option} is the number of rows a second, up to a million.", option=Option("rate"))
        for pattern, kind in self._kinds():
            if not pattern or kind not in list(Kind):
                raise InputError(
                    "{given} is not COLUMN=KIND. The kinds are {kinds}.",
                    given=Option("kind", printable(f"{pattern}={kind}".removeprefix("="))),
                    kinds=Public(listed(Kind)),
                )

    def kind_of(self, *names: str) -> Kind | None:
        """What the user says of a column that goes by any of these names. The last entry that matches counts."""
        found = [kind for pattern, kind in self._kinds() if any(_matches(name, pattern) for name in names)]
        return Kind(found[-1]) if found else None

    def unmatched_kinds(self, names: Sequence[str]) -> list[str]:
        return [pattern for pattern, _ in self._kinds() if not any(_matches(name, pattern) for name in names)]

    def _kinds(self) -> list[tuple[str, str]]:
        if isinstance(self.kind, Mapping):
            return [(str(pattern), kind) for pattern, kind in self.kind.items()]
        entries = [self.kind] if isinstance(self.kind, str) else self.kind or ()
        return [(pattern.strip(), kind.strip()) for pattern, _, kind in (each.rpartition("=") for each in entries)]


def _matches(name: str, pattern: str) -> bool:
    return name.casefold() == pattern.casefold() or fnmatchcase(name.casefold(), pattern.casefold())


def zone_of(name: str | None) -> tzinfo | None:
    """None stands for the machine's zone, as it does in `datetime`."""
    if name is None:
        return None
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            "{option} {name} is not a zone that this machine knows. Give one such as Europe/Berlin, UTC or +01:00.",
            option=Option("timezone"),
            name=quoted(name),
        ) from None


def window_ms_of(text: str) -> int:
    """0 stands for `auto`."""
    if text.strip().casefold() == "auto":
        return 0
    length = _length_ms(text)
    if length is None or length.denominator != 1 or not 1 <= length <= _LONGEST_WINDOW_MS:
        raise InputError(
            "{option} {text} is not auto, nor a length such as 500ms, 5s, 5min, 1h or 1d, from 1ms to 366d.",
            option=Option("window"),
            text=quoted(text),
        )
    return int(length)


def moment_ms_of(text: str, option: str, zone: str | None = None) -> int:
    """A time in ISO 8601, or an age such as 30d, in milliseconds from the Unix epoch."""
    if (age_ms := _length_ms(text)) is not None:
        return max(0, time.time_ns() // 1_000_000 - int(age_ms))
    try:
        moment = datetime.fromisoformat(text.strip())
        return round(1_000 * moment.replace(tzinfo=moment.tzinfo or zone_of(zone)).timestamp())
    except (ValueError, OverflowError):
        raise InputError(
            "{option} {text} is neither a time such as 2026-03-01T08:00 nor an age such as 30d.",
            option=Option(option.removeprefix("--").replace("-", "_")) if option.startswith("--") else Public(option),
            text=quoted(text),
        ) from None


def _length_ms(text: str) -> Fraction | None:
    length = _LENGTH.fullmatch(text.strip())
    return Fraction(length[1]) * LENGTHS_MS[length[2]] if length else None
