"""Cells as numbers: with a decimal point or comma, marks between thousands or a unit, or as `on` and `off`."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from treevote.ensemble.clustering import Array
from treevote.files.cells.arrow import Cells, is_typed, mapped, numbers_of
from treevote.files.cells.cells import MISSING_MARKS, SPREADSHEET_ERRORS, is_number, plain
from treevote.files.cells.table import Column, Table

_FAILURE_WORDS = {"unavailable", "unknown", "none", "null", "nil", "err", "error", "fail", "failed", "timeout", "ovf"}
_FAILURE_WORDS |= {"inf", "-inf", *map(str.casefold, MISSING_MARKS | SPREADSHEET_ERRORS)}
_SWITCHES = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0}
_PREFIXES = {
    "n": 1e-9,
    "u": 1e-6,
    "μ": 1e-6,
    "m": 1e-3,
    "c": 1e-2,
    "": 1,
    "h": 1e2,
    "k": 1e3,
    "K": 1e3,
    "M": 1e6,
    "G": 1e9,
}
_SCALED = re.compile(
    rf"([{''.join(_PREFIXES)}]?)((?:Wh?|VA?h?|[vV][aA][rR]h?|Ah?|Pa|bar|Hz|Ω|Ohm|lx|[JNBSgmsLl])(?:/\w+)?)"
)
# What is surely a unit, even with no space before it.
UNIT = rf"(?:%(?: ?(?:RH|rh))?|[°*º] ?[CF]|°|[CFK]|pp[mb]|dB[mA]?|rpm|lux|{_SCALED.pattern})"
_UNIT = re.compile(rf"(?<=\d)(?: ?{UNIT}| [^\W\d][\w/]{{0,5}})$")
_NEGATIVE = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")  # as accounts write it
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?"),
}


def says_failure(text: str) -> bool:
    """Whether it is what loggers write in place of a reading, such as `---` or `unavailable`."""
    return text.casefold() in _FAILURE_WORDS or not any(map(str.isalnum, text))


def is_reading(text: str) -> bool:
    """Whether it is a number, with or without a unit, or the state of a switch."""
    return is_number(text) or is_number(_parted(text)[0]) or text.casefold() in _SWITCHES


def is_value(text: str) -> bool:
    """Whether it is a reading, or stands in place of one."""
    return is_reading(text) or says_failure(text)


def decimal_mark(texts: Iterable[str], separator: str) -> str:
    """The mark that more cells show beyond doubt, or "" if every comma could as well part thousands."""
    numbers = _numbers(texts)
    commas = any("," in text for text in numbers)
    return _shown_mark(numbers) or ("." if not commas else "," if separator == ";" else "")


def units_of(column: Column) -> tuple[str, ...]:
    """The commonest unit of each quantity in the column: W alone, if most cells are in W and some in kW."""
    units = Counter(_parted(text)[1] for text in column.sample if text[-1].isalpha())
    scaled = [found for unit, _ in units.most_common() if (found := _SCALED.fullmatch(unit))]
    return tuple({found[2]: found[0] for found in reversed(scaled)}.values())


def numbers_in(
    cells: Cells, mark: str = ".", missing: Collection[str] = (), units: Sequence[str] = ()
) -> tuple[Array, Array]:
    """Each cell's number or NaN, and whether it holds something else. A mark in `missing` matches in any spelling.

    A number whose unit differs from one of `units` only in its prefix is scaled to that one.
    """
    values = None
    if is_typed(cells):
        values = numbers_of(cells, np.float64)
        failed = np.isinf(values)
    elif mark == ".":
        with suppress(pa.ArrowInvalid):
            cells[:20].cast(pa.float64())  # a cast that fails on every row is slow
            values = numbers_of(cells.cast(pa.float64()), np.float64)
            failed = ~np.isfinite(values)
    if values is None:
        values = mapped(cells, partial(_number, mark=mark, units=units), np.float64)
        failed = np.isinf(values)
    if missing:
        failed |= np.isin(values, [_number(text, mark) for text in missing])
    return np.where(failed, np.nan, values), failed


def read_numbers(table: Table, columns: Sequence[Column], missing: Collection[int | str] = MISSING_MARKS) -> Array:
    """Shape (n_rows, n_columns), with NaN where a cell is one of `missing`. Any other cell must be a number."""
    marks = set(map(str, missing))
    samples = [[] if is_typed(column.cells) else _numbers(column.sample) for column in columns]
    overall = decimal_mark((text for sample in samples for text in sample), table.separator)
    numbers = np.empty((table.n_rows, len(columns)))
    for place, (column, sample) in enumerate(zip(columns, samples, strict=True)):
        mark = _shown_mark(sample) or overall
        if not mark and (doubtful := [text for text in column.sample if "," in text]):
            raise table.error(
                "column {column} holds a number like 1,234, which could be about one or a thousand. "
                "Write a decimal point only.",
                column.first_row(doubtful[0]),
                column=column.title,
            )
        values, failed = numbers_in(column.cells, mark or ".", units=units_of(column) if sample else ())
        rows = np.flatnonzero(failed)
        if len(rows) and len(rows := rows[~column.at(rows).holds(marks)]):
            raise table.error(
                "column {column} holds something that is not a number, or is infinite. Mend the cell, or empty it.",
                int(rows[0]),
                column=column.title,
            )
        numbers[:, place] = values
    numbers[np.isin(numbers, [_number(text, overall or ".") for text in marks if is_number(text)])] = np.nan
    return numbers


def _numbers(texts: Iterable[str]) -> list[str]:
    """The numbers among the texts, without their units."""
    return [number for text in texts if is_number(number := text if text[-1:].isdigit() else _parted(text)[0])]


def _shown_mark(numbers: Sequence[str]) -> str:
    shown = {
        mark: sum(mark in text and not _GROUPED[other].fullmatch(plain(text)) for text in numbers)
        for mark, other in (".,", ",.")
    }
    return max(shown, key=shown.__getitem__) if any(shown.values()) else ""


def _parted(cell: str) -> tuple[str, str]:
    """The cell without its unit, and the unit."""
    text = plain(cell.replace("º", "°")).strip()
    if text[-1:] in ")-" and (owed := _NEGATIVE.fullmatch(text)):
        return f"-{owed[1] or owed[2]}", ""
    unit = _UNIT.search(text)
    return (text[: unit.start()], unit[0].strip()) if unit else (text, "")


def _number(cell: str, mark: str, units: Sequence[str] = ()) -> float:
    """NaN for an empty cell, and infinity for one that holds no number."""
    if cell[-1:].isdigit() and "_" not in cell and (mark == "." or "." not in cell):
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    text, unit = _parted(cell)
    if not is_number(text):
        return _SWITCHES.get(text.casefold(), math.inf) if text else math.nan
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(r"[,' ]" if mark == "." else r"[.' ]", "", text)
    try:
        return float(text.replace(",", ".")) * _scale(unit, units)
    except ValueError:
        return math.inf


def _scale(unit: str, units: Sequence[str]) -> float:
    """What turns a number in `unit` into one in whichever of `units` measures the same thing."""
    own = _SCALED.fullmatch(unit)
    alike = [each for each in map(_SCALED.fullmatch, units) if own and each and each[2] == own[2]]
    return _PREFIXES[own[1]] / _PREFIXES[alike[0][1]] if own and alike else 1.0
