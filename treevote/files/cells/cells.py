"""What the text of one cell means: a number, a label, a missing mark or a formula."""

import re
import unicodedata
from decimal import Decimal
from typing import Any

MISSING_MARKS = frozenset({"", "NA", "NaN", "nan", "NAN", "N/A", "n/a", "#N/A", "<NA>"})
SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!"})

_NUMBER = re.compile(r"[-+]?(\d+([.,' ]\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
# No leading zero, since 007 is a code, and no 1,000, which may be a thousand.
_PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,30})(\.\d*|,0{1,2})?([eE][-+]?\d{1,2})?")
_FORMULA = re.compile(r"'*[-=+@\t\r]")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?")


def is_frame(value: Any) -> bool:
    """Whether it is a table of pandas, polars or Arrow."""
    return hasattr(value, "columns") and not hasattr(value, "collect")


def is_arrow(values: Any) -> bool:
    """Whether it is a column of Arrow or polars."""
    return hasattr(values, "to_pylist") or hasattr(values, "to_arrow")


def text_of(value: Any) -> str:
    """A typed value as the text that a CSV file would hold."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def plain(text: str) -> str:
    """The text without the typographic forms of letters, digits, spaces and signs."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")


def is_number(text: str) -> bool:
    """Whether it is a number, in any of the ways that locales write one."""
    return text.isdecimal() or _NUMBER.fullmatch(plain(text)) is not None


def label_of(text: str) -> int | str:
    """Whole numbers are one label however they are spelt: 3, 3.0 and 3e0. So are full-width and plain letters."""
    text = plain(text)
    if _PLAIN_NUMBER.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if number == int(number):
            return int(number)
    return text


def is_fraction(text: str) -> bool:
    return is_number(text) and not text.isdigit() and isinstance(label_of(text), str)


def outline(text: str) -> str:
    """The text without its numbers, which ids or column names of one series share."""
    return re.sub(r"\d+", "0", text)


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. `unguard` undoes it exactly."""
    return "'" + text if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
