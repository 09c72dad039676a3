"""Delimited text as a grid of cells. Which rows are data is decided later."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, pairwise, repeat
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.tables.dialect import SPACES, arrange, split
from treevote.files.tables.table import Column, Table
from treevote.limits import MAX_NODES, MAX_OBJECTS, check_memory, check_size

_HEAD_LINES = 200
_MAX_COLUMNS = MAX_NODES + 100  # room for ids and remarks
_TYPED_ROWS = 30
_LARGE_BYTES = 1_000_000

# A column's codes, and its distinct cells as the file spells them.
_Raw = tuple[Array, list[str]]


def read_delimited(path: Path, data: bytes) -> Table:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if decoded.contains_replacement_characters or "\0" in text:
        raise InputError(
            f"{path}: it holds NUL bytes, or others that are not text in UTF-8, Windows-1252, "
            "or UTF-16 with a byte-order mark. Save it as CSV in UTF-8."
        )
    if "\r" in text:
        # Python's csv module doubles the CR on Windows, unless the file is opened with care.
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    head = text.rstrip("\n ").split("\n", _HEAD_LINES)
    rest = [head.pop()] if len(head) > _HEAD_LINES else []
    _refuse_too_wide(path, head)
    separator, lines = arrange(path, head)
    rows = [split(line, separator) for line in lines if line]
    if not any(map(any, rows)):
        raise InputError(f"{path}: the file is empty.")
    width = max(map(len, rows))
    # pandas pads a short row to the one above, so a made-up header of full width pads them all.
    utf8 = "\n".join([separator.join(['""'] * width), *(line or "" for line in lines), *rest]).encode()
    n_lines = int(np.count_nonzero(np.frombuffer(utf8, np.uint8) == ord("\n")))
    if n_lines > MAX_OBJECTS + _HEAD_LINES:
        check_size(n_lines, 1)
    check_memory(4 * len(utf8) + (10 * width + 250) * n_lines, f"Reading {path}")
    raw = _parse(path, utf8, separator, [_narrow_type(rows, place) for place in range(width)])
    columns = [Column.of(place, *each) for place, each in enumerate(raw, 1)]
    table = Table(path, columns, np.arange(1, len(raw[0][0]) + 1), separator)
    if table.n_rows < n_lines:
        table = _renumbered(table, raw)
    skipped = [row for row, line in enumerate(lines) if line is None]
    table = table.without(np.union1d(skipped, _blank_lines(table, utf8)).astype(np.int64))
    if separator == SPACES:
        _refuse_short_rows(table)
    return table


def _refuse_too_wide(path: Path, head: list[str]) -> None:
    line = head[len(head) // 2]
    n_columns = 1 + (max(map(line.count, ",;\t|")) or len(line.split()) - 1)
    if n_columns > _MAX_COLUMNS:
        raise InputError(
            f"{path}: it has {n_columns:,} columns, and the limit is {_MAX_COLUMNS:,}. "
            "Is it transposed? It needs a row per object."
        )


def _narrow_type(rows: list[list[str]], place: int) -> str:
    """Short cells are read as fixed-width bytes, which spares making a Python string of each."""
    longest = max((len(row[place].encode()) for row in rows[-_TYPED_ROWS:] if place < len(row)), default=0)
    return "S4" if longest <= 2 else "S8" if longest <= 5 else "O"


def _parse(path: Path, utf8: bytes, separator: str, types: list[str]) -> list[_Raw]:
    """pandas lets go of the interpreter's lock while it parses, so a large file is read in pieces, on every core."""
    import pandas as pd

    def parse(piece: bytes, types: list[str]) -> list[Array]:
        frame = pd.read_csv(
            io.BytesIO(piece),
            sep=r"\s+" if separator == SPACES else separator,
            header=0,
            names=range(len(types)),
            dtype=dict(enumerate(types)) if set(types) != {"O"} else object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
        return [np.asarray(cells, kind) for (_, cells), kind in zip(frame.items(), types, strict=True)]

    any_width = ["O"] * len(types)
    n_threads = min(os.cpu_count() or 1, 4)
    with ThreadPoolExecutor(n_threads) as pool:
        try:
            # The first piece has the header, whose cells are longer than those below.
            pieces = list(pool.map(parse, _pieces(utf8, n_threads), chain([any_width], repeat(types))))
        except pd.errors.ParserError:
            # A cut may have fallen inside a quoted cell, and a piece does not know its line numbers.
            try:
                pieces = [parse(utf8, any_width)]
            except pd.errors.ParserError as error:
                raise _explained(path, str(error)) from None
        raw = list((pool.map if len(pieces) > 1 else map)(_factorized, zip(*pieces, strict=True)))
    del pieces
    whole = [each for each in raw if each is not None]
    if len(whole) < len(raw):
        return _parse(path, utf8, separator, [kind if each else "O" for kind, each in zip(types, raw, strict=True)])
    return whole


def _pieces(utf8: bytes, n_threads: int) -> Iterator[bytes]:
    """A small file whole. Of a large one the first lines, then equal parts, each under the made-up header."""
    top = re.match(rb"(.*\n)(?:.*\n){%d}" % _HEAD_LINES, utf8)
    if top is None or len(utf8) - top.end() < _LARGE_BYTES:
        yield utf8
        return
    yield top[0]
    starts = np.linspace(top.end() - 1, len(utf8), n_threads + 1).astype(int).tolist()
    for start, stop in pairwise(utf8.find(b"\n", start) + 1 or len(utf8) for start in starts):
        if start < stop:
            yield b"".join([top[1], memoryview(utf8)[start:stop]])


def _factorized(pieces: Sequence[Array]) -> _Raw | None:
    """None if a cell fills its fixed width, and so may have been cut short."""
    import pandas as pd

    if pieces[-1].dtype == object:
        codes, distinct = pd.factorize(np.concatenate(pieces))
        return codes, distinct.tolist()
    cells = np.concatenate(pieces[1:])
    codes, distinct = pd.factorize(cells.view(f"u{cells.itemsize}"), size_hint=1_024)
    encoded = distinct.view(cells.dtype).tolist()
    if max(map(len, encoded)) == cells.itemsize:
        return None
    code_of = {each.decode(): code for code, each in enumerate(encoded)}
    top = [code_of.setdefault(text, len(code_of)) for text in pieces[0]]
    return np.concatenate([top, codes], dtype=np.min_scalar_type(len(code_of)), casting="unsafe"), list(code_of)


def _explained(path: Path, complaint: str) -> InputError:
    if wide := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", complaint):
        return InputError(
            f"{path}, line {int(wide[2]) - 1}: it has {wide[3]} cells, and the lines above have {wide[1]}. "
            "Put a cell that holds the separator in double quotes."
        )
    if unclosed := re.search(r"EOF inside string starting at row (\d+)", complaint):
        return InputError(f"{path}, line {unclosed[1]}: a double quote is opened and never closed.")
    return InputError(f"{path}: it cannot be read as a table ({complaint.strip()}).")


def _renumbered(table: Table, raw: list[_Raw]) -> Table:
    """Count the line breaks inside quoted cells, and refuse a cell in which stray quotes have swallowed rows."""
    breaks = sum(np.array([text.count("\n") for text in texts])[codes] for codes, texts in raw)
    table = replace(table, lines=table.lines + np.cumsum(breaks) - breaks)
    for row in np.flatnonzero(breaks).tolist():
        for cell in (texts[codes[row]] for codes, texts in raw):
            if "\n" in cell and cell.count(table.separator) >= cell.count("\n") * (len(raw) - 1):
                raise table.error("a double quote opens a cell that runs on over other rows. Remove or close it.", row)
    return table


def _blank_lines(table: Table, utf8: bytes) -> Array:
    """Rows that are no object. A row of bare separators may be one, and so may a gap in a single column."""
    empty = table.empty_rows()
    if not len(empty) or len(table.columns) == 1:
        return empty[:0]
    lines = utf8.split(b"\n")
    return empty[[table.separator.encode() not in lines[line].strip(b" ") for line in table.lines[empty]]]


def _refuse_short_rows(table: Table) -> None:
    first, last = table.columns[0], table.columns[-1]
    if len(table.columns) > 2 or first.counts.max() > 1:
        for row in np.flatnonzero(last.holds({""}) & ~first.holds({"", "```"}))[:1].tolist():
            raise table.error(
                "it has fewer cells than other lines, and spaces do not show which one is missing. "
                "Write NA for it, or part the cells with commas or tabs.",
                row,
            )
