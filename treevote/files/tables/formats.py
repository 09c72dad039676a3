"""The one reader: any file that treevote takes, as a `Table` of its data rows under their column names."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.tables.delimited import read_delimited
from treevote.files.tables.margins import trimmed
from treevote.files.tables.options import ReadOptions
from treevote.files.tables.table import Column, Table
from treevote.limits import check_memory, check_size
from treevote.phrases import listed, quoted

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".npy", *_WORKBOOKS, *_PARQUET}
_BLOCK_BYTES = 1 << 26


def read_table(path: Path, reading: ReadOptions) -> Table:
    suffix = _unpacked(path).suffix.lower()
    if is_array(path):
        raise InputError(f"{path}: a .npy file has no names in it, and this table needs them. Save it as CSV.")
    data = _contents(path)
    if suffix in _PARQUET:
        return _parquet(path, data)
    grid = _sheet(path, data, reading.sheet) if suffix in _WORKBOOKS else read_delimited(path, data)
    return trimmed(grid, reading.header)


def is_array(path: Path) -> bool:
    return _unpacked(path).suffix.lower() == ".npy"


def read_array(path: Path) -> Array:
    """A `.npy` file of one or two dimensions."""
    data = _contents(path)
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TokenError) as error:
        hint = " Save text with `.astype(str)`." if "allow_pickle" in str(error) else ""
        raise InputError(f"{path}: it is not a whole .npy file of numbers or text ({error}).{hint}") from None
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "biufSU":
        raise InputError(f"{path}: it holds {array.dtype} in shape {array.shape}, not a vector or a table.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def bare_name(path: Path) -> str:
    """`pi-07.csv.gz` gives pi-07."""
    path = _unpacked(path)
    return path.stem if path.suffix.lower() in _SUFFIXES else path.name


def column_of(place: int, values: Any, name: str = "") -> Column:
    """Typed values, as the text that a CSV file would hold."""
    import pandas as pd

    codes, distinct = pd.factorize(values)
    # The code of a missing value is -1, which picks the last text.
    texts = np.array([*map(_text, distinct.tolist()), *[""] * bool((codes < 0).any())], object)
    renaming, merged = pd.factorize(texts)
    return Column.of(place, renaming[codes], merged.tolist(), name)


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def _contents(path: Path) -> bytes:
    blocks: list[bytes] = []
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            while block := file.read(_BLOCK_BYTES):
                blocks.append(block)
                check_memory(5 * sum(map(len, blocks)), f"Reading {path}")
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.") from None
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path}: it cannot be read ({getattr(error, 'strerror', None) or error}).") from None
    if not blocks:
        raise InputError(f"{path}: the file is empty.")
    return b"".join(blocks)


def _of_frame(path: Path, frame: Any, has_header: bool) -> Table:
    columns = [
        column_of(place, values, _text(name).strip() if has_header else "")
        for place, (name, values) in enumerate(frame.items(), 1)
    ]
    return Table(path, columns, np.arange(1, len(frame) + 1), has_header=has_header)


def _parquet(path: Path, data: bytes) -> Table:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet

    try:
        shape = pyarrow.parquet.read_metadata(io.BytesIO(data))
        check_size(shape.num_rows, 1)
        check_memory((12 * shape.num_columns + 150) * shape.num_rows, f"Reading {path}")
        # Arrow's types keep a large integer id exact in a column that also has gaps.
        frame = pd.read_parquet(io.BytesIO(data), dtype_backend="pyarrow")
        if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
            frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
        if frame.empty:
            raise InputError(f"{path}: the table has no rows.")
        nested = [
            name for name, kind in frame.dtypes.items() if pa.types.is_nested(getattr(kind, "pyarrow_dtype", pa.null()))
        ]
        return _of_frame(path, frame.drop(columns=nested), has_header=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: it is not a whole Parquet file ({error}).") from None


def _sheet(path: Path, data: bytes, wanted: str | None) -> Table:
    import pandas as pd
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(io.BytesIO(data), None, engine="calamine", header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise InputError(f"{path}: it is not a whole, unlocked workbook ({error}).") from None
    names = [name for name, frame in sheets.items() if not frame.empty]
    if not names:
        raise InputError(f"{path}: the workbook is empty.")
    if wanted is not None:
        chosen = [name for name in names if name.casefold() == wanted.casefold()]
    else:
        chosen = [name for name in names if not _is_prose(sheets[name])] or names
    if len(chosen) != 1:
        raise InputError(f"{path}: it has the sheets {listed(map(quoted, names))}. Choose one of them with --sheet.")
    grid = _of_frame(path, sheets[chosen[0]], has_header=False)
    first = min(int(np.argmin(column.holds({""}))) for column in grid.columns if column.texts != [""])
    return grid.without(np.arange(first))


def _is_prose(sheet: Any) -> bool:
    """A sheet of notes: a few lines of text, none repeated."""
    cells = [cell for cell in sheet.head(50).to_numpy().ravel() if cell != ""]
    return sheet.shape[1] == 1 and all(isinstance(cell, str) for cell in cells) and len(set(cells)) == len(cells)
