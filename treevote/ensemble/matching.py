"""Contingency tables, the best one-to-one matching of clusters, and the distance of Ding, Su and Xu."""

import math
from collections.abc import Sequence

import numpy as np
from lap import lapjv

from treevote.ensemble.clustering import Array, Clustering


def cross_count(first: Array, n_first: int, second: Array, n_second: int) -> Array:
    """The table, shape (n_first, n_second), of objects in each pair of clusters. Missing labels count nowhere."""
    n_cells = (n_first + 1) * (n_second + 1)
    cells = np.multiply(first, n_second + 1, dtype=np.min_scalar_type(n_cells), casting="unsafe")
    np.add(cells, second, out=cells, casting="unsafe")
    if cells.dtype == np.uint8 and len(cells) >= 4 * 256 * n_cells:
        # Counting two objects at a time halves the work.
        pairs = np.bincount(cells[: len(cells) & ~1].view(np.uint16), minlength=256 * n_cells).reshape(-1, 256)[
            :, :n_cells
        ]
        counts = pairs.sum(axis=0) + pairs.sum(axis=1)
        counts[cells[-1]] += len(cells) % 2
    else:
        counts = np.bincount(cells, minlength=n_cells)
    return counts.reshape(n_first + 1, n_second + 1)[1:, 1:]


def contingency(first: Clustering, second: Clustering) -> Array:
    return cross_count(first.labels, first.n_clusters, second.labels, second.n_clusters)


def best_matching(table: Array) -> tuple[Array, Array]:
    """Rows, ascending, and their columns in the one-to-one matching with the largest sum."""
    n_rows, n_columns = table.shape
    if n_rows > n_columns:
        columns, rows = best_matching(table.T)
        order = rows.argsort()
        return rows[order], columns[order]
    rows = np.arange(n_rows)
    favourites = table.argmax(axis=1) if n_rows else rows
    if len(set(favourites.tolist())) == n_rows:
        return rows, favourites
    if n_columns > max(2 * n_rows, 32):
        # The solver needs a square table. The other rows cannot take all of a row's `n_rows` best columns.
        useful = np.unique(np.argsort(table, axis=1, kind="stable")[:, -n_rows:])
        return rows, useful[_assignment(table[:, useful])]
    return rows, _assignment(table)


def _assignment(table: Array) -> Array:
    """Each row's column, for a table that is no taller than it is wide."""
    costs = np.zeros((table.shape[1], table.shape[1]))
    np.subtract(table.max(axis=1, keepdims=True), table, out=costs[: len(table)])
    # `lapjv` takes a million for infinity. Scaling by a power of two rounds nothing.
    costs *= 2.0 ** -math.frexp(costs.max())[1]
    return lapjv(costs, return_cost=False)[0][: len(table)].astype(np.intp)


def matched(table: Array) -> int:
    """How many objects the best matching keeps together."""
    return int(table[best_matching(table)].sum())


def associations(tables: Sequence[Array]) -> list[tuple[int, int, int]]:
    """For each table: Pearson's chi-squared beyond what chance gives, its degrees of freedom, and the most it could be.

    The tables have the same columns, and a row or more each. Each term is rounded before the sum, so that every
    platform gets the same integers.
    """
    stacked, heights = np.concatenate(tables), np.array([len(table) for table in tables])
    starts, owners = np.cumsum(heights) - heights, np.repeat(np.arange(len(tables)), heights)
    rows, columns = stacked.sum(axis=1), np.add.reduceat(stacked, starts, dtype=np.int64)
    n_objects = columns.sum(axis=1)
    n_rows, n_columns = np.bincount(owners[rows > 0], minlength=len(tables)), np.count_nonzero(columns, axis=1)
    row, column = np.nonzero(stacked)
    owner, cells = owners[row], stacked[row, column]
    terms = (cells / rows[row]) * (cells / columns[owner, column]) * (256 * n_objects)[owner]
    freedom = np.maximum(n_rows - 1, 0) * np.maximum(n_columns - 1, 0)
    excess = np.bincount(owner, np.rint(terms), len(tables)).astype(np.int64) // 256 - n_objects - freedom
    most = n_objects * np.maximum(np.minimum(n_rows, n_columns) - 1, 0) - freedom
    return list(zip(excess.tolist(), freedom.tolist(), most.tolist(), strict=True))


def table_distance(table: Array) -> int:
    """Definition 2 on the objects that both labelled: twice those that the best matching parts (Remark 1)."""
    return 2 * (int(table.sum()) - matched(table))
