"""Matrices that are mostly zeros. Small or well-filled ones are dense, which is faster and needs no SciPy."""

from typing import Any

import numpy as np

from treevote.ensemble.clustering import Array

_SMALL_CELLS = 20_000
_FILLED_CELLS = 1_000_000
_CELLS_PER_VALUE = 12


def matrix(values: Array, row_lengths: Array, columns: Array, n_columns: int) -> Any:
    """From its non-zero cells, row by row. Use only `@`, `*` and `.T` on it, which both kinds have."""
    shape = len(row_lengths), n_columns
    if shape[0] * n_columns <= np.clip(_CELLS_PER_VALUE * len(values), _SMALL_CELLS, _FILLED_CELLS):
        cells = np.zeros(shape, values.dtype)
        cells.ravel()[np.repeat(np.arange(shape[0]) * n_columns, row_lengths) + columns] = values
        return cells
    from scipy.sparse import csr_array

    return csr_array((values, columns.astype(np.int32), np.r_[0, row_lengths.cumsum()].astype(np.int32)), shape)


def dense(cells: Any) -> Array:
    return cells if isinstance(cells, np.ndarray) else cells.toarray()


def divided(cells: Any, totals: Array, groups: Array) -> Any:
    """Each cell over its row's total for the group of its column. `totals` has shape (n_rows, n_groups)."""
    if isinstance(cells, np.ndarray):
        shares = np.maximum(totals, 1).take(groups, axis=1)
        return np.divide(cells, shares, out=shares)
    shares = cells.tocoo().astype(np.float64)
    shares.data /= totals[shares.row, groups[shares.col]]
    return shares.tocsr()


def non_zeros(cells: Any) -> tuple[Array, Array, Array]:
    """The row, column and value of each cell that is not zero."""
    if isinstance(cells, np.ndarray):
        places = np.flatnonzero(cells != 0)
        return *np.divmod(places, cells.shape[1]), cells.take(places)
    cells = cells.tocoo()
    return cells.row.astype(np.intp), cells.col.astype(np.intp), cells.data
