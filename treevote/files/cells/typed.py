"""Typed values, from NumPy, Arrow, pandas or polars, as the text that a CSV file would hold.

Nothing here imports pandas. Arrow's `to_numpy` and `array` do, wherever it is installed, so they are not used.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, time, timedelta, timezone
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from treevote.ensemble.clustering import Array, rename
from treevote.errors import InputError
from treevote.files.cells.arrow import Cells, array_of, numbers_of, texts_of
from treevote.files.cells.cells import is_arrow, text_of
from treevote.files.cells.cells import is_frame as is_frame
from treevote.files.cells.table import Column, Table, coded, distinct_names, tidied

IN_MEMORY = Path("The table")


def table_of(frame: Any, path: Path = IN_MEMORY) -> Table:
    """A pandas index comes first, unless it only counts the rows. Columns of lists or records are left out."""
    named = [*_index_levels(frame.index), *frame.items()] if hasattr(frame, "index") else _arrow_columns(frame)
    names = distinct_names(text_of(name).strip() for name, _ in named)
    columns = [column_of(place, values, names[place - 1]) for place, (_, values) in enumerate(named, 1)]
    return Table(path, columns, np.arange(1, len(frame) + 1), has_header=True)


def column_of(place: int, values: Any, name: str = "") -> Column:
    kind = values.dtype.kind if isinstance(getattr(values, "dtype", None), np.dtype) else ""
    if kind == "f":
        return Column(place, array_of(np.asarray(values, np.float64)), name)
    has_zone = hasattr(getattr(values, "dtype", None), "tz")
    if (kind == "M" or has_zone) and (texts := _time_texts(values, has_zone)) is not None:
        return Column(place, texts, name)
    if getattr(values, "type", None) == pa.float64() and not values.null_count:
        return Column(place, values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values, name)
    return coded_column(place, *factorize(values), name)


def _time_texts(values: Any, has_zone: bool) -> Cells | None:
    """NumPy's or pandas' times as `str` writes them, far sooner. None if one is missing, or finer than that shows."""
    import pyarrow.compute as pc

    wall = np.asarray(values.array.tz_localize(None) if has_zone else values)
    if not ((micros := wall.astype("M8[us]")) == wall).all():
        return None
    seconds, fractions = np.divmod(micros.view(np.int64), 1_000_000)
    parts = [array_of(seconds).cast(pa.timestamp("s")).cast(pa.string())]
    parts.append(_spelt(fractions, lambda fraction: f".{fraction:06}" if fraction else ""))
    if has_zone:
        offsets = (wall - np.asarray(values.array.tz_convert(None))) // np.timedelta64(1, "s")
        parts.append(_spelt(offsets, lambda offset: str(time(tzinfo=timezone(timedelta(seconds=offset))))[8:]))
    return pc.binary_join_element_wise(*parts, texts_of([""])[0])


def _spelt(numbers: Array, spell: Callable[[int], str]) -> Cells:
    distinct, codes = np.unique(numbers, return_inverse=True)
    return texts_of(list(map(spell, distinct.tolist())), codes)


def coded_column(place: int, codes: Array, distinct: Iterable[Any], name: str = "") -> Column:
    """Row `i` holds `distinct[codes[i]]`, or nothing where the code is -1."""
    texts = [*map(text_of, distinct), ""]
    used = np.zeros(len(texts), bool)
    used[codes] = True
    merged: dict[str, int] = {}
    renaming = [
        merged.setdefault(text, len(merged)) if use else 0 for text, use in zip(texts, used.tolist(), strict=True)
    ]
    return Column(place, tidied(rename(codes.astype(np.int64, copy=False), np.array(renaming)), list(merged)), name)


def factorize(values: Any) -> tuple[Array, list[Any]]:
    """Each value's position among the distinct ones, and those. A missing value has -1, or is None or NaN."""
    if hasattr(values, "factorize"):
        try:
            codes, distinct = values.factorize()
        except TypeError:  # lists or dicts
            codes, distinct = values.astype(str).factorize()
        return codes, distinct.tolist()
    if is_arrow(values):
        return _factorized_arrow(values)
    if isinstance(values, np.ndarray) and values.dtype != object:
        distinct, codes = np.unique(values, return_inverse=True)
        return codes, distinct.tolist()
    return coded(list(map(text_of, values)))


def _index_levels(index: Any) -> list[tuple[Any, Any]]:
    if index.names == [None] and index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))):
        return []
    return [(name, index.get_level_values(level)) for level, name in enumerate(index.names)]


def _arrow_columns(frame: Any) -> list[tuple[Any, Any]]:
    table = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index: list[tuple[Any, Any]] = []
    for level in stored:
        if isinstance(level, dict):
            numbers = np.arange(level["start"], level["stop"], level["step"])
            # A table that was filtered or joined to others keeps the range that pandas once wrote.
            if len(numbers) == len(table) and (level["name"] or (level["start"], level["step"]) != (0, 1)):
                index.append((level["name"], numbers))
        elif level in table.column_names:
            values, unnamed = table[level], level.startswith("__index_level_")
            if (
                not unnamed
                or len(stored) > 1
                or not pa.types.is_integer(values.type)
                or values.to_pylist() != list(range(len(table)))
            ):
                index.append(("" if unnamed else level, values))
    return index + [
        (name, values)
        for name, values in zip(table.column_names, table.columns, strict=True)
        if name not in stored and not pa.types.is_nested(getattr(values.type, "storage_type", values.type))
    ]


def _factorized_arrow(values: Any) -> tuple[Array, list[Any]]:
    array = values.to_arrow() if hasattr(values, "to_arrow") else values
    if pa.types.is_nested(array.type):
        raise InputError("it holds lists or records, and not one value a row")
    if not len(array):
        return np.empty(0, np.int64), []
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    is_uuid = getattr(array.type, "extension_name", "") == "arrow.uuid"
    array = getattr(array, "storage", array)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode() if array.null_count else array
    if pa.types.is_null(array.type):
        return np.full(len(array), -1), []
    if pa.types.is_float16(array.type):
        array = array.cast(pa.float64())
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode(null_encoding="encode")
    codes, distinct = numbers_of(array.indices.cast(pa.int64()), np.int64), _python_values(array.dictionary)
    # Without the extension type, as older Arrow reads it, a UUID is known only by its size.
    if is_uuid or array.dictionary.type == pa.binary(16):
        distinct = [each and str(UUID(bytes=each)) for each in distinct]
    return codes, distinct


def _python_values(array: Any) -> list[Any]:
    """Times that Python's own types cannot hold become text."""
    kind = array.type
    try:
        if pa.types.is_timestamp(kind):
            moments = array.cast(pa.timestamp("us")).to_pylist()
            return moments if kind.tz is None else _in_zone(moments, kind.tz)
        if getattr(kind, "unit", "") == "ns":
            array = array.cast(pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us"))
        return array.to_pylist()
    except (ValueError, OverflowError, KeyError):
        return array.cast(pa.string()).to_pylist()


def _in_zone(moments: list[Any], zone: str) -> list[Any]:
    """Moments in UTC as the same moments in `zone`. Arrow's own conversion imports pandas."""
    local = datetime.strptime(zone, "%z").tzinfo if zone[0] in "+-" else UTC if zone == "UTC" else ZoneInfo(zone)
    return [moment and moment.replace(tzinfo=UTC).astimezone(local) for moment in moments]
