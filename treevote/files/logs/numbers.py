"""A log's cells as readings. One that failed is NaN, and costs nothing else."""

import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from treevote.ensemble.clustering import Array
from treevote.files.cells.cells import MISSING_MARKS, SPREADSHEET_ERRORS, is_number, plain
from treevote.files.cells.typed import numbers_of
from treevote.files.logs.arrow import Texts, mapped

_FAILURE_WORDS = {"unavailable", "unknown", "none", "null", "nil", "err", "error", "fail", "failed", "timeout", "ovf"}
_FAILURE_WORDS |= {"inf", "-inf", *map(str.casefold, MISSING_MARKS | SPREADSHEET_ERRORS)}
_SWITCHES = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0}
_UNIT = re.compile(r"(?<=\d)( ?(%|°[CF]?)| [^\W\d][\w/]{0,5})$")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?"),
}


def says_failure(text: str) -> bool:
    """What loggers write in place of a reading, such as `---` or `unavailable`."""
    return text.casefold() in _FAILURE_WORDS or not any(map(str.isalnum, text))


def is_reading(text: str) -> bool:
    return is_number(_UNIT.sub("", text)) or text.casefold() in _SWITCHES


def decimal_mark(texts: Iterable[str], separator: str) -> str:
    """The mark that more cells show beyond doubt, or "" if every comma could as well part thousands."""
    numbers = [text for each in texts if is_number(text := _UNIT.sub("", plain(each)))]
    shown = {
        mark: sum(mark in text and not _GROUPED[other].fullmatch(text) for text in numbers)
        for mark, other in (".,", ",.")
    }
    if any(shown.values()):
        return max(shown, key=shown.__getitem__)
    return "." if not any("," in text for text in numbers) else "," if separator == ";" else ""


def numbers_in(cells: Texts, mark: str = ".", missing: Collection[str] = ()) -> tuple[Array, Array]:
    """Each cell's number or NaN, and whether it holds something else. A mark in `missing` matches in any spelling."""
    values = None
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            values = numbers_of(cells.cast(pa.float64()), np.float64)
            failed = ~np.isfinite(values)
    if values is None:
        values = mapped(cells, partial(_number, mark=mark), np.float64)
        failed = np.isinf(values)
    if missing:
        failed |= np.isin(values, [_number(text, mark) for text in missing])
    return np.where(failed, np.nan, values), failed


def _number(cell: str, mark: str) -> float:
    """NaN for an empty cell, and infinity for one that holds no number."""
    text = _UNIT.sub("", plain(cell).strip())
    if not is_number(text):
        return _SWITCHES.get(text.casefold(), math.inf) if text else math.nan
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(r"[,' ]" if mark == "." else r"[.' ]", "", text)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.inf
