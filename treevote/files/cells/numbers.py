"""Columns of numbers, with a decimal point or a decimal comma, and with or without marks between thousands."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells.cells import MISSING_MARKS, is_number, plain
from treevote.files.cells.table import Column, Table

_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?(\d+|\d{1,3}([,' ]\d{3})+)?(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(\d+|\d{1,3}([.' ]\d{3})+)?(,\d*)?([eE][-+]?\d+)?"),
}


def read_numbers(table: Table, columns: Sequence[Column], missing: Collection[int | str] = MISSING_MARKS) -> Array:
    """Shape (n_rows, n_columns), with NaN where a cell is missing. No message repeats a cell: it may be private."""
    commas = any("," in "".join(column.texts) for column in columns)
    marks = [_decimal_marks(column) if commas else {"."} for column in columns]
    overall = set().union(*marks) or ({","} if table.separator == ";" else set())
    marked = [float(mark) for mark in missing if "." in _readings(str(mark)) and not set(str(mark)) & set(",' ")]
    numbers = np.empty((table.n_rows, len(columns)))
    for place, (column, own) in enumerate(zip(columns, marks, strict=True)):
        texts = ["nan" if text in missing else text for text in column.texts]
        try:
            if commas or "_" in "".join(texts):
                raise ValueError
            values = np.array(texts, float)
        except ValueError:
            values = np.array([_number(table, column, text, own or overall) for text in texts])
        numbers[:, place] = np.where(np.isin(values, marked), np.nan, values)[column.codes]
        for row in np.flatnonzero(np.isinf(numbers[:, place]))[:1].tolist():
            raise table.error(f"column {column.title} holds an infinite number. Mend the cell, or empty it.", row)
    return numbers


def _readings(text: str) -> set[str]:
    """The decimal marks under which it is a number."""
    return {mark for mark, pattern in _GROUPED.items() if is_number(text) and pattern.fullmatch(text)}


def _decimal_marks(column: Column) -> set[str]:
    """Those that some cell shows beyond doubt."""
    return {_sole_mark(text) for text in map(plain, column.texts)} - {""}


def _sole_mark(text: str) -> str:
    readings = _readings(text)
    if len(readings) == 2 and not _EITHER.fullmatch(text):
        # 0,125 groups no thousands.
        readings &= set(text)
    return readings.pop() if len(readings) == 1 else ""


def _number(table: Table, column: Column, cell: str, marks: set[str]) -> float:
    text = plain(cell)
    if text.lower().lstrip("+-") in ("nan", "inf", "infinity"):
        return float(text)
    if not _readings(text):
        problem = "holds something that is not a number. Mend the cell, or empty it"
    elif _EITHER.fullmatch(text) and len(marks) != 1:
        problem = "holds a number like 1,234, which could be about one or a thousand. Write a decimal point only"
    else:
        mark = next(iter(marks)) if _EITHER.fullmatch(text) else _sole_mark(text) or "."
        return float(re.sub(r"[' .]" if mark == "," else r"[' ,]", "", text).replace(",", "."))
    raise table.error(f"column {column.title} {problem}.", int(np.argmax(column.holds({cell}))))
