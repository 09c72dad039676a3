"""The one reader: any file that treevote takes, as a `Table` of its data rows under their column names."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.cells import cluster_lines
from treevote.files.cells.decoding import as_utf8
from treevote.files.cells.delimited import read_delimited
from treevote.files.cells.h5ad import read_obs
from treevote.files.cells.margins import trimmed
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import WHAT_A_TABLE_IS, Table
from treevote.files.cells.typed import table_of
from treevote.files.cells.workbook import read_sheet
from treevote.limits import check_memory, check_size

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".npy", ".h5ad", *_WORKBOOKS, *_PARQUET}
# What other tools write, and a table reader could only misread.
_NO_TABLES = {".arff", ".clstr", ".ftree", ".tree", ".json", ".jsonl", ".xml", ".html", ".rds", ".pkl", ".npz", ".zip"}
_BLOCK_BYTES = 1 << 26


def read_table(path: Path, reading: ReadOptions, *, of_labels: bool = False) -> Table:
    """`of_labels` also allows for a file with a line for each cluster, which becomes a table of ids and labels."""
    suffix = _unpacked(path).suffix.lower()
    if is_array(path):
        raise InputError(f"{path}: a .npy file has no names in it, and this table needs them. Save it as CSV.")
    if suffix in _NO_TABLES:
        raise InputError(f"{path}: treevote does not read {suffix} files. {WHAT_A_TABLE_IS}")
    if suffix == ".h5ad":
        # The rest of such a file may be far larger than the memory.
        return read_obs(path, path if path == _unpacked(path) and path.is_file() else io.BytesIO(_contents(path)))
    data = _contents(path)
    if suffix in _PARQUET:
        return _parquet(path, data)
    if suffix in _WORKBOOKS:
        grid = read_sheet(path, data, reading.sheet)
        if reading.cluster_per_line:
            return cluster_lines.as_table(path, list(map(grid.row, range(grid.n_rows))))
        return trimmed(grid, reading.header)
    utf8, encoding = as_utf8(path, data, reading.encoding)
    del data
    unasked = of_labels and not (reading.columns or reading.id_column or reading.wide_by_cluster or reading.header)
    if reading.cluster_per_line or (unasked and cluster_lines.shows_in(utf8)):
        table = cluster_lines.as_table(path, cluster_lines.cells_of(utf8))
    else:
        table = trimmed(read_delimited(path, utf8), reading.header)
    return replace(table, encoding=encoding)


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


def _parquet(path: Path, data: bytes) -> Table:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        shape = file.metadata
        check_size(shape.num_rows, 1)
        check_memory((12 * shape.num_columns + 150) * shape.num_rows, f"Reading {path}")
        table = table_of(file.read(), path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: it is not a whole Parquet file ({error}).") from None
    if not table.n_rows or not table.columns:
        raise InputError(f"{path}: the table has no rows of single values.")
    return table
