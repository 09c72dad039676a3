"""Whole lines of keyed records as columns. A nested key is written with dots, as in `ENERGY.Power`."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import Message
from treevote.files.cells.arrow import Cells, array_of, texts_of
from treevote.files.cells.cells import text_of
from treevote.files.cells.messages import refusal
from treevote.files.cells.position import MAX_DEPTH, MAX_KEYS, MAX_RECORD_BYTES
from treevote.files.cells.records import JSON, TOO_DEEP, Fields, payload_of, record_of
from treevote.files.cells.table import Column, Table

_NOTHING: Fields = {}
_EXACT = 2.0**53  # a float cannot hold every whole number beyond this
_ENVELOPE = {"tst", "topic", "payloadlen", "payload"}  # of `mosquitto_sub -F %j`


def split_records(path: Path, utf8: bytes, line: int, keys: Collection[str] | None) -> tuple[Table, list[str]]:
    """The table of these `keys`, or of all, and the keys that were found. `utf8` starts on line number `line`."""
    records, lines, torn = _records(utf8)
    columns: dict[str, Column] = {}
    found, too_deep = dict[str, None](), set[int]()
    for key, values, kinds in _flattened(records, "", too_deep):
        if len(found) == MAX_KEYS and key not in found:
            raise refusal(path, "its records have more than {limit} different keys.", limit=MAX_KEYS)
        found[key] = None
        if keys is None or key in keys:
            columns[key] = Column(len(found), _cells(values, kinds), key)
    torn |= dict.fromkeys(lines[sorted(too_deep)].tolist(), TOO_DEEP)
    torn = {line + n: cause for n, cause in sorted(torn.items())}
    table = Table(path, list(columns.values()), lines + line, ",", has_header=True, torn=torn)
    return table.without(np.array(list(too_deep), int)), list(found)


def _records(utf8: bytes) -> tuple[list[Fields], Array, dict[int, Message]]:
    """The records, the line of each counting from 0, and what is wrong with each line that gives none."""
    ends = np.flatnonzero(np.frombuffer(utf8, np.uint8) == ord("\n"))
    if utf8.startswith(b"{") and np.diff(ends, prepend=0).max() <= MAX_RECORD_BYTES:
        with suppress(msgspec.DecodeError, RecursionError):
            if len(whole := JSON.decode_lines(utf8)) == len(ends):
                return whole, np.arange(len(ends)), {}
    read = [{} if line.startswith("#") else record_of(line) for line in utf8.decode().split("\n")[:-1]]
    lines = [n for n, record in enumerate(read) if record and isinstance(record, dict)]
    torn = {n: cause for n, cause in enumerate(read) if isinstance(cause, Message)}
    return [record for record in read if record and isinstance(record, dict)], np.array(lines, np.int64), torn


def _flattened(
    records: list[Fields], prefix: str, too_deep: set[int], depth: int = 1
) -> Iterator[tuple[str, list[Any], set[type]]]:
    """Each key that holds single values, its value in each record, and their types. Rows too deep join `too_deep`."""
    keys = dict.fromkeys(chain.from_iterable(records))
    if depth == 1 and keys.keys() >= _ENVELOPE:
        records = list(map(_opened, records))
        keys = dict.fromkeys(chain.from_iterable(records))
    if len(keys) > MAX_KEYS:
        yield from ((f"{prefix}{key}", [None] * len(records), set()) for key in keys)  # for the caller to refuse
    for key in keys:
        values = list(map(dict.get, records, repeat(key)))
        if (kinds := set(map(type, values))) & {dict, list}:
            inner = list(map(_members, values))
            values = [None if isinstance(value, dict | list) else value for value in values]
            if depth == MAX_DEPTH:
                too_deep.update(row for row, members in enumerate(inner) if members)
            else:
                yield from _flattened(inner, f"{prefix}{key}.", too_deep, depth + 1)
            if values.count(None) == len(values):
                continue
        yield f"{prefix}{key}".strip() or "value", values, kinds


def _opened(record: Fields) -> Fields:
    """A message that `mosquitto_sub` wrote as JSON, with its payload in place of the broker's own figures."""
    payload = record.get("payload")
    cells = payload if isinstance(payload, dict) else payload_of(text_of(payload), True)
    own = {"time": record.get("tst"), "topic": record.get("topic")}
    return own | (cells if isinstance(cells, dict) else {}) | own


def _members(value: Any) -> Fields:
    """What an object or a list holds, by key or by place counting from 1."""
    if isinstance(value, list):
        return {str(place): member for place, member in enumerate(value, 1)}
    return value if isinstance(value, dict) else _NOTHING


def _cells(values: list[Any], kinds: set[type]) -> Cells:
    if kinds <= {int, float, type(None), dict, list}:
        with suppress(OverflowError):
            numbers = np.array(values, np.float64)
            if int not in kinds or not (abs(numbers) > _EXACT).any():
                return array_of(numbers)
    if kinds != {str}:
        values = [str(value).lower() if isinstance(value, bool) else text_of(value) for value in values]
    return texts_of(values)
