"""Small operations on arrays that have a row for each object."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from treevote.limits import BLOCK_CELLS

Array = npt.NDArray[Any]


def blocks(n_objects: int, cells_per_object: int, least: int = 256) -> Iterator[slice]:
    """Stretches of objects small enough to hold, and to send, at once."""
    size = max(least, BLOCK_CELLS // max(cells_per_object, 1))
    return (slice(start, min(start + size, n_objects)) for start in range(0, n_objects, size))


def evenly(rows: Array, most: int) -> Array:
    """At most `most` of the rows, evenly spaced."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def ascending_set(*arrays: Array) -> Array:
    """Every value of these integer arrays once. On a million that differ, NumPy's `unique` takes 50 times as long."""
    values = np.sort(np.concatenate(arrays, axis=None))
    return values[np.r_[True, values[1:] != values[:-1]][: len(values)]]


def ranks(values: Array) -> Array:
    """Each value's place in ascending order. Equal values keep their order."""
    return np.argsort(np.argsort(values, kind="stable"))


def unit_rows(matrix: Array) -> Array:
    """Each row divided by its length. A row of zeros stays so."""
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)


def squared_distances(points: Array, centres: Array) -> Array:
    """Shape (len(points), len(centres))."""
    distances = points @ (-2 * centres.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", centres, centres)
    return np.maximum(distances, 0, out=distances)


def cluster_means(points: Array, codes: Array, n_clusters: int) -> tuple[Array, Array]:
    """The mean and the size of each cluster. `codes` count from 0, and an empty cluster's mean is 0."""
    sizes = np.bincount(codes, minlength=n_clusters)
    cells = (codes[:, None] * points.shape[1] + np.arange(points.shape[1])).ravel()
    sums = np.bincount(cells, points.ravel(), n_clusters * points.shape[1]).reshape(n_clusters, points.shape[1])
    return sums / np.maximum(sizes, 1)[:, None], sizes


def entropy(counts: Array) -> float:
    """In nats."""
    # Sorted, equal counts give equal sums to the last bit, so that a perfect clustering scores exactly 1.
    shares = np.sort(counts[counts > 0]) / max(counts.sum(), 1)
    return float(-(shares * np.log(shares)).sum())
