"""Ids that some tool has respelt, so that one object would count as two.

Spreadsheets drop leading zeros, R writes 100000 as 1e+05 and a-1 as a.1, and people change letter case.
"""

import re

from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.phrases import quoted

_POINT_ZERO = re.compile(r"\.(?<=\d\.)0+(?=\n)")
_EXPONENT = re.compile(r"\n(\d(?:\.\d+)?e\+\d\d)(?=\n)")
_LEADING_ZEROS = re.compile(r"0(?<![\d.]0)0*(?=\d)")
_JOINERS = str.maketrans("_. ", "---")
# Fewer doubles than this many, or than this share of the objects, may be chance.
_MANY = 3
_MANY_SHARE = 0.02


def check_spelling(union: Ids, n_most: int) -> list[str]:
    """Refuse ids of which many are doubles, and give a note on a few. `n_most` is the most ids that one node holds."""
    if len(union) == n_most:
        return []
    texts = union.texts()
    keys = _keys(texts)
    n_objects = len(set(keys))
    n_doubles = len(texts) - n_objects
    if not n_doubles:
        return []
    spelt: dict[str, str] = {}
    one, other = next(
        (spelt[key], text) for key, text in zip(keys, texts, strict=True) if spelt.setdefault(key, text) != text
    )
    # With fewer objects than one node holds, that node itself tells such ids apart.
    if n_objects >= n_most and n_doubles >= max(_MANY, _MANY_SHARE * n_objects):
        raise InputError(
            f"The nodes spell their ids in different ways, such as {quoted(one)} and {quoted(other)}. Ids are text, so "
            f"{n_objects:,} objects would count as {len(texts):,}. Spell the ids alike in every file; "
            "a spreadsheet keeps them only in a column formatted as text."
        )
    return [f"Ids are text, so {quoted(one)} and {quoted(other)} count as two objects. Are they one?"]


def _keys(texts: list[str]) -> list[str]:
    """What the spellings of one id share. They are worked on as one text, which is several times as fast."""
    lines = "\n".join(["", *(text.replace("\n", " ") for text in texts), ""]).casefold()
    lines = _EXPONENT.sub(lambda number: f"\n{float(number[1]):.0f}", _POINT_ZERO.sub("", lines))
    return _LEADING_ZEROS.sub("", lines).translate(_JOINERS).split("\n")[1:-1]
