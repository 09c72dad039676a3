"""Cells as numbers: with a decimal point or comma, marks between thousands or a unit, or as `on` and `off`."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa

from treevote.ensemble.clustering import Array
from treevote.files.cells.arrow import Cells, is_typed, mapped, numbers_of
from treevote.files.cells.cells import MISSING_MARKS, SPREADSHEET_ERRORS, is_number, label_of, plain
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
    return not text[-1:].isdigit() and (text.casefold() in _FAILURE_WORDS or not any(map(str.isalnum, text)))


def is_reading(text: str) -> bool:
    """Whether it is a number, with or without a unit, or the state of a switch."""
    return is_number(text) or is_number(_parted(text)[0]) or text.casefold() in _SWITCHES


def is_value(text: str) -> bool:
    """Whether it is a reading, or stands in place of one."""
    return is_reading(text) or says_failure(text)


def decimal_mark(texts: Iterable[str], separator: str) -> str:
    """The mark that more cells show beyond doubt, or "" if every comma could as well part thousands."""
    texts = list(texts)
    if not _numbers(text for text in texts if "," in text):
        return "."
    return _shown_mark(_numbers(texts)) or ("," if separator == ";" else "")


def units_of(column: Column) -> tuple[str, ...]:
    """The commonest unit of each quantity in the column: W alone, if most cells are in W and some in kW."""
    units = Counter(_parted(text)[1] for text in column.sample if text[-1].isalpha())
    scaled = [found for unit, _ in units.most_common() if (found := _SCALED.fullmatch(unit))]
    return tuple({found[2]: found[0] for found in reversed(scaled)}.values())


def numbers_in(
    cells: Cells, mark: str = ".", missing: frozenset[int | str] | None = None, units: Sequence[str] = ()
) -> tuple[Array, Array]:
    """Each cell's number or NaN, and whether it holds something else. A mark in `missing` matches in any spelling.

    A number whose unit differs from one of `units` only in its prefix is scaled to that one.
    """
    values = _plain_numbers(cells) if mark == "." or is_typed(cells) else None
    if values is None:
        values = mapped(cells, partial(_number, mark=mark, units=units), np.float64)
    failed = np.isinf(values)
    if missing:
        failed |= np.isin(values, _marked_numbers(missing, mark))
    return np.where(failed, np.nan, values), failed


def is_marked(text: str, missing: frozenset[int | str], mark: str) -> bool:
    """Whether the cell is one of `ReadOptions.marks`, in any spelling."""
    return label_of(text) in missing or _number(text, mark) in _marked_numbers(missing, mark)


@lru_cache(4)
def _marked_numbers(missing: frozenset[int | str], mark: str) -> list[float]:
    return [number for each in missing if math.isfinite(number := _number(str(each), mark))]


def read_numbers(table: Table, columns: Sequence[Column], missing: Collection[int | str] | None = None) -> Array:
    """Shape (n_rows, n_columns). A cell that is no number must be one of `missing`, or by default `says_failure`."""
    read = {column: _plain_numbers(column.cells) for column in columns}
    # One decimal comma puts each point of the table in doubt, since it may part thousands.
    has_commas = any("," in text for column in columns if read[column] is None for text in column.sample)
    spelt = {c: _numbers(c.sample) for c in columns if read[c] is None or (has_commas and not is_typed(c.cells))}
    overall = decimal_mark(chain(*spelt.values()), table.separator) if has_commas else "."
    marks, numbers = frozenset(missing or ()), np.empty((table.n_rows, len(columns)))
    for place, column in enumerate(columns):
        values = read[column]
        if values is None or column in spelt:
            mark = _shown_mark(spelt[column]) or overall
            if not mark and (doubtful := [text for text in column.sample if "," in text]):
                template = "column {column} holds a number like 1,234, which could be about one or a thousand."
                raise table.error(template, column.first_row(doubtful[0]), column=column)
            values = mapped(column.cells, partial(_number, mark=mark or ".", units=units_of(column)), np.float64)
        if len(rows := np.flatnonzero(np.isinf(values))):
            failed = column.at(rows)
            says_missing = says_failure if missing is None else partial(is_marked, missing=marks, mark=overall or ".")
            if not (is_missing := failed.holds(set(filter(says_missing, failed.texts)))).all():
                template = "column {column} holds something that is not a number. Mend the cell, or empty it."
                raise table.error(template, int(rows[np.argmin(is_missing)]), column=column)
        numbers[:, place] = values
    numbers[np.isin(numbers, [math.inf, -math.inf, *_marked_numbers(marks, overall or ".")])] = np.nan
    return numbers


def _plain_numbers(cells: Cells) -> Array | None:
    """What `_number` would give, far sooner. None unless every cell is a bare number with a decimal point."""
    if is_typed(cells):
        return numbers_of(cells, np.float64)
    try:
        cells[:20].cast(pa.float64())  # a cast that fails on every row is slow
        values = numbers_of(cells.cast(pa.float64()), np.float64)
    except pa.ArrowInvalid:
        return None
    return np.where(np.isnan(values), math.inf, values)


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
