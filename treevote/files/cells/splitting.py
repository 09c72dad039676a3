"""Delimited text split into cells by `pyarrow.csv`, which takes only full rows with no space before a quote."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.cells.dialect import SPACES
from treevote.files.cells.typed import numbers_of

# A column's codes, and its distinct cells as the file spells them.
Cells = tuple[Array, list[str]]

_QUOTED = rb'("(?:[^"]++|"")*+")'
_BLOCK_BYTES = 1 << 19  # Arrow passes over a block once for each column, so it should fit the processor's cache
_BLOCK_BYTES_PER_COLUMN = 4_000  # each block costs time for every column
_MOST_BLOCK_BYTES = (1 << 31) - 1


def split_cells(path: Path, utf8: bytes, separator: str, width: int) -> list[Cells]:
    """`width` columns, with a row for every line, empty or short ones too. `utf8` ends with a line feed."""
    import pyarrow as pa

    if not separator.isascii():
        raise InputError(f"{path}: its cells are parted by {separator}. Use commas, semicolons or tabs.")
    mark = separator.encode()
    utf8 = _unpadded(utf8, mark)
    if has_quotes := b'"' in utf8:
        # Arrow closes an open quote at the end of the file without a word. It would swallow this empty row.
        utf8 += b"\n"
    try:
        table = _parse(utf8, separator, width)
    except pa.ArrowInvalid:
        try:
            table = _parse(_filled(path, utf8, separator, width), separator, width, lambda _: "error")
        except pa.ArrowInvalid:
            raise InputError(f"{path}: its rows cannot be told apart. Check its double quotes.") from None
    if has_quotes and (last := table.columns[-1][-1].as_py()):
        raise _unclosed(path, utf8.count(b"\n") - last.count("\n") + 1)
    columns = [_cells(column) for column in table.columns]
    return [_without_last(*each) for each in columns] if has_quotes else columns


def _parse(utf8: bytes, separator: str, width: int, on_ragged: Callable[[Any], str] | None = None) -> Any:
    """With `on_ragged`, on one thread and in one block, so that rows come in order and may be of any length."""
    import pyarrow as pa
    from pyarrow import csv

    names = list(map(str, range(width)))
    whole = on_ragged is not None
    block_bytes = min(len(utf8) + 1, _MOST_BLOCK_BYTES) if whole else max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * width)
    return csv.read_csv(
        pa.BufferReader(utf8),
        csv.ReadOptions(column_names=names, block_size=block_bytes, use_threads=not whole and len(utf8) > block_bytes),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in utf8,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string())), check_utf8=False),
    )


def _unpadded(utf8: bytes, mark: bytes) -> bytes:
    """Without spaces before a quoted cell, and with one space between cells where spaces part them."""
    if mark != SPACES.encode():
        if b'"' in utf8 and b' "' in utf8:
            return re.sub(rb"(?<![^\n%s]) *%s" % (re.escape(mark), _QUOTED), rb"\1", utf8)
        return utf8
    if b'"' in utf8:
        return re.sub(rb"(?m)(?<!\S)%s|^[ \t]+|[ \t]+$|[ \t]+(?= )" % _QUOTED, rb"\1", utf8.replace(b"\t", b" "))
    utf8 = utf8.replace(b"\t", b" ")
    while b"  " in utf8:
        utf8 = utf8.replace(b"  ", b" ")
    return utf8.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")


def _filled(path: Path, utf8: bytes, separator: str, width: int) -> bytes:
    """With empty cells added to each short row."""
    ragged: list[tuple[bytes, int]] = []

    def note(row: Any) -> str:
        ragged.append((row.text.encode(), row.actual_columns))
        return "skip"

    _parse(utf8, separator, width, note)
    utf8, parts, done = b"\n" + utf8, [], 0
    for text, n_cells in ragged:
        start = utf8.find(b"\n" + text + b"\n", done)
        if start < 0 or (b"\n" in text and not utf8[start + len(text) + 1 :].strip(b"\n") and text.count(b'"') % 2):
            raise _unclosed(path, utf8.count(b"\n", 0, utf8.rfind(text.rstrip(b"\n"))))
        if n_cells > width:
            line = utf8.count(b"\n", 0, start + 1)
            raise InputError(
                f"{path}, line {line}: it has {n_cells} cells, and the lines above have {width}. "
                "Put a cell that holds the separator in double quotes."
            )
        end = start + 1 + len(text)
        parts += [utf8[done:end], separator.encode() * (width - n_cells)]
        done = end
    return b"".join([*parts, utf8[done:]])[1:]


def _unclosed(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: a double quote is opened and never closed.")


def _cells(column: Any) -> Cells:
    chunks = column.unify_dictionaries().chunks
    texts = chunks[0].dictionary.to_pylist()
    codes = [numbers_of(chunk.indices, np.int32) for chunk in chunks]
    return np.concatenate(codes, dtype=np.min_scalar_type(len(texts)), casting="unsafe"), texts


def _without_last(codes: Array, texts: list[str]) -> Cells:
    """Texts are in order of first appearance, so one that only the last row holds is the last."""
    return codes[:-1], texts if codes[-1] in codes[:-1] else texts[:-1]
