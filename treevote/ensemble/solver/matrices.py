"""Matrices that are mostly zeros. Small ones are dense, since importing SciPy would take longer than their work."""

from typing import Any

import numpy as np

from treevote.ensemble.clustering import Array

_SMALL_CELLS = 20_000


def matrix(values: Array, row_lengths: Array, columns: Array, n_columns: int) -> Any:
    """From its non-zero cells, row by row. Use only `@`, `*` and `.T` on it, which both kinds have."""
    shape = len(row_lengths), n_columns
    if shape[0] * n_columns <= _SMALL_CELLS:
        cells = np.zeros(shape, values.dtype)
        cells[np.repeat(np.arange(shape[0]), row_lengths), columns] = values
        return cells
    from scipy.sparse import csr_array

    return csr_array((values, columns.astype(np.int32), np.r_[0, row_lengths.cumsum()].astype(np.int32)), shape)


def dense(cells: Any) -> Array:
    return cells if isinstance(cells, np.ndarray) else cells.toarray()


def non_zeros(cells: Any) -> tuple[Array, Array, Array]:
    """The row, column and value of each cell that is not zero."""
    if isinstance(cells, np.ndarray):
        places = np.flatnonzero(cells != 0)
        return *np.divmod(places, cells.shape[1]), cells.take(places)
    cells = cells.tocoo()
    return cells.row.astype(np.intp), cells.col.astype(np.intp), cells.data
