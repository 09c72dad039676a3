"""How the nodes vote on pairs of objects: together or apart. There are N² pairs, so they come a tile at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.limits import check_memory

# Long rows suit NumPy's inner loop, and the whole tile fits in the processor's cache.
_TILE_ROWS, _TILE_COLUMNS = 32, 8192


@dataclass(frozen=True)
class Tile:
    """`turnout` is the weight of the nodes that labelled both of a pair, and `together` of those that joined it."""

    rows: slice
    columns: slice
    together: Array
    turnout: Array | float


def pair_votes(labels: Array, weights: Array, n_rows: int | None = None) -> Iterator[Tile]:
    """Tiles of the upper triangle, for `labels` of shape (n_nodes, n). One on the diagonal has `rows == columns`.

    With `n_rows`, the triangle ends after so many rows.
    """
    n_objects = labels.shape[1]
    n_rows = n_rows or n_objects
    labels = labels.astype(np.min_scalar_type(int(labels.max()) + 1), copy=False)
    complete = labels.all()
    # Two missing labels are no vote for together, so one side's are made to equal nothing.
    left = labels if complete else np.where(labels == MISSING, labels.max() + 1, labels)
    alike = [np.flatnonzero(weights == weight) for weight in np.unique(weights)]
    teams = [nodes[start : start + 255] for nodes in alike for start in range(0, len(nodes), 255)]
    for top in range(0, n_rows, _TILE_ROWS):
        rows = slice(top, min(top + _TILE_ROWS, n_rows))
        beyond = [slice(start, start + _TILE_COLUMNS) for start in range(rows.stop, n_objects, _TILE_COLUMNS)]
        for columns in [rows, *beyond]:
            first, second = left[:, rows], labels[:, columns]
            together = np.zeros((first.shape[1], second.shape[1]))
            for team in teams:
                together += weights[team[0]] * _count_equal(first, second, team)
            turnout = weights.sum() if complete else ((labels[:, rows] != MISSING).T * weights) @ (second != MISSING)
            yield Tile(rows, columns, together, turnout)


def coassociation(labels: Array, weights: Array) -> Array:
    """The share of each pair's turnout that joined it, or 0 without any; shape (n, n)."""
    n_objects = labels.shape[1]
    # Whoever clusters the matrix may need a copy of much of it.
    check_memory(
        2 * 4 * n_objects**2,
        f"The co-association matrix of {n_objects:,} differently labelled objects",
        'Use the method "vote" or "median", which need no such matrix.',
    )
    shares = np.empty((n_objects, n_objects), np.float32)
    for tile in pair_votes(labels, weights):
        share = tile.together / np.maximum(tile.turnout, weights.min())
        shares[tile.rows, tile.columns] = share
        shares[tile.columns, tile.rows] = share.T
    return shares


def _count_equal(first: Array, second: Array, nodes: Array) -> Array:
    if len(nodes) * second.shape[1] <= 4 * _TILE_COLUMNS:
        return np.add.reduce((first[nodes, :, None] == second[nodes, None]).view(np.uint8), dtype=np.uint8)
    counts = np.zeros((first.shape[1], second.shape[1]), np.uint8)
    equal = np.empty(counts.shape, bool)
    for node in nodes.tolist():
        counts += np.equal(first[node, :, None], second[node], out=equal).view(np.uint8)
    return counts
