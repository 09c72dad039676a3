"""Spectral embedding of a graph of nearest neighbours, regularised as by Qin and Rohe (2013)."""

import numpy as np

from treevote.numerics.arrays import Array, blocks, squared_distances
from treevote.numerics.subspace import leading_vectors

_NEIGHBOURS = 10
# Each degree is padded by this share of the mean, so that small stray pieces do not take the leading vectors.
_PADDING = 0.1
_SPARE_VECTORS = 10
_MOST_FILTERS = 20
_DEGREE = 12


def spectral_embedding(points: Array, n_vectors: int, random: np.random.Generator) -> Array:
    """The graph's leading eigenvectors as columns, the first first."""
    from scipy.sparse import csr_array

    n_points, count = len(points), min(_NEIGHBOURS, len(points) - 1)
    ends = neighbours(points, count).ravel()
    graph = csr_array((np.ones(len(ends)), ends, np.arange(n_points + 1) * count), (n_points, n_points))
    graph = graph + graph.T
    degrees = graph.sum(axis=1)
    scale = 1 / np.sqrt(degrees + _PADDING * degrees.mean())
    graph = csr_array(graph * scale[:, None] * scale)

    start = random.standard_normal((n_points, min(n_vectors + _SPARE_VECTORS, n_points)))
    return leading_vectors(graph.dot, start, n_vectors, _MOST_FILTERS, _DEGREE, floor=-1)[0]


def neighbours(points: Array, count: int) -> Array:
    """The `count` nearest other points of each, in no order."""
    found = np.empty((len(points), count), np.int32)
    for block in blocks(len(points), len(points)):
        distances = squared_distances(points[block], points)
        distances[np.arange(len(distances)), np.arange(block.start, block.stop)] = np.inf
        found[block] = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return found
