"""The formats that are not text, by a file's name: workbooks, Parquet, AnnData and NumPy's arrays."""

import io
from pathlib import Path
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from treevote.ensemble.clustering import Array
from treevote.errors import Public
from treevote.files.cells import cluster_lines
from treevote.files.cells.h5ad import read_obs
from treevote.files.cells.margins import trimmed, under_header
from treevote.files.cells.messages import refusal
from treevote.files.cells.opening import contents, is_compressed
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.suffixes import PARQUET, WORKBOOKS, is_array, suffix_of
from treevote.files.cells.table import WHAT_A_TABLE_IS, Table
from treevote.files.cells.typed import table_of
from treevote.files.cells.workbook import read_sheet
from treevote.limits import check_memory, check_size


def read_typed(path: Path, reading: ReadOptions) -> Table:
    """The table in a file that is not text."""
    suffix = suffix_of(path)
    if suffix in PARQUET:
        return _parquet(path)
    if suffix == ".h5ad":
        # The rest of such a file may be far larger than the memory.
        return read_obs(path, path if path.is_file() and not is_compressed(path) else io.BytesIO(contents(path)))
    if suffix in WORKBOOKS:
        grid = read_sheet(path, contents(path), reading.sheet)
        if reading.cluster_per_line:
            return cluster_lines.as_table(path, list(map(grid.row, range(grid.n_rows))))
        return trimmed(under_header(grid, reading))
    if is_array(path):
        raise refusal(path, "a .npy file has no names in it, and this table needs them. Save it as CSV.")
    raise refusal(path, "treevote does not read {suffix} files. {what}", suffix=Public(suffix), what=WHAT_A_TABLE_IS)


def read_array(path: Path) -> Array:
    """A `.npy` file of one or two dimensions."""
    data = contents(path)
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, MemoryError, SyntaxError, TokenError) as error:
        template = "it is not a whole .npy file of numbers or text ({error}). Text is saved with `.astype(str)`."
        raise refusal(path, template, error=error) from None
    if array.ndim not in (1, 2) or not array.size or array.dtype.kind not in "biufSU":
        held = Public(f"{array.dtype} in shape {array.shape}")
        raise refusal(path, "it holds {held}, not a vector or a table.", held=held)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _parquet(path: Path) -> Table:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(contents(path)))
        shape = file.metadata
        check_size(shape.num_rows, 1)
        check_memory((12 * shape.num_columns + 150) * shape.num_rows, f"Reading {path}")
        table = table_of(file.read(), path)
    except (pa.ArrowException, OSError) as error:
        raise refusal(path, "it is not a whole Parquet file ({error}).", error=error) from None
    if not table.n_rows or not table.columns:
        raise table.error("the table has no rows of single values.")
    return table
