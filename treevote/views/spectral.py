"""Spectral embedding of a graph of nearest neighbours, regularised as by Qin and Rohe (2013)."""

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.voting.tally import blocks
from treevote.views.discriminant import squared_distances

_NEIGHBOURS = 10
# Each degree is padded by this share of the mean, so that small stray pieces do not take the leading vectors.
_PADDING = 0.1
_SPARE_VECTORS = 10
_MOST_FILTERS = 20
# The vectors have settled when a filter raises their values by less than this.
_SETTLED = 1e-5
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

    # A block of vectors under a Chebyshev filter: ARPACK misses repeated eigenvalues, which separate groups give.
    vectors, cut = random.standard_normal((n_points, min(n_vectors + _SPARE_VECTORS, n_points))), 0.0
    reached = -np.inf
    for _ in range(_MOST_FILTERS):
        centre, radius = (cut - 1) / 2, (cut + 1) / 2
        earlier, vectors = vectors, (graph @ vectors - centre * vectors) / radius
        for _ in range(_DEGREE - 1):
            earlier, vectors = vectors, 2 * (graph @ vectors - centre * vectors) / radius - earlier
        basis = np.linalg.qr(vectors)[0]
        values, rotation = np.linalg.eigh(basis.T @ (graph @ basis))
        vectors, cut = basis @ rotation[:, ::-1], max(values[0], 0)
        before, reached = reached, values[-n_vectors:].mean()
        if reached - before < _SETTLED:
            break
    return vectors[:, :n_vectors]


def neighbours(points: Array, count: int) -> Array:
    """The `count` nearest other points of each, in no order."""
    found = np.empty((len(points), count), np.int32)
    for block in blocks(len(points), len(points)):
        distances = squared_distances(points[block], points)
        distances[np.arange(len(distances)), np.arange(block.start, block.stop)] = np.inf
        found[block] = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return found


def unit_rows(matrix: Array) -> Array:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
