"""The graph that links each point to its nearest neighbours: how much a cut of it leaks, and its spectral embedding."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.numerics.arrays import Array, blocks, squared_distances
from treevote.numerics.subspace import leading_vectors

_SPARE_VECTORS = 10
_ROUNDS, _DEGREE = 20, 12
# The weight of links that every cluster is imagined to leak, so that a few stray points are no perfect cluster.
_IMAGINED_LEAK = 0.1


@dataclass(frozen=True, eq=False)
class Graph:
    """Point `i` has links to the points `ends[i]`, of `weights[i]`. Both have shape (n_points, n_neighbours)."""

    ends: Array
    weights: Array

    @classmethod
    def of(cls, points: Array, n_neighbours: int) -> Self:
        """A link's weight falls with its length, on the local scale of its ends (Zelnik-Manor and Perona, 2004)."""
        ends = np.empty((len(points), n_neighbours), np.int32)
        squares = np.empty(ends.shape)
        for block in blocks(len(points), len(points)):
            distances = squared_distances(points[block], points)
            distances[np.arange(len(distances)), np.arange(block.start, block.stop)] = np.inf
            ends[block] = np.argpartition(distances, n_neighbours - 1, axis=1)[:, :n_neighbours]
            squares[block] = np.take_along_axis(distances, ends[block], axis=1)
        scales = np.sqrt(squares.max(axis=1)) + 1e-12
        return cls(ends, np.exp(-2 * squares / (scales[:, None] * scales[ends])) + 1e-9)

    def leaks(self, codes: Array, copies: Array | int = 1) -> Array:
        """For each cluster, the share of its points' links that end outside it. A point's other `copies` leak none."""
        outside = np.einsum("ij,ij->i", self.weights, codes[self.ends] != codes[:, None])
        volumes = np.bincount(codes, self.weights.sum(axis=1) * copies)
        return (np.bincount(codes, outside) + _IMAGINED_LEAK) / (volumes + _IMAGINED_LEAK)

    def embedding(self, n_vectors: int, padding: float, random: np.random.Generator) -> Array:
        """The leading eigenvectors as columns. Each degree is padded by a share of the mean (Qin and Rohe, 2013)."""
        from scipy.sparse import csr_array

        n_points, count = self.ends.shape
        links = csr_array((self.weights.ravel(), self.ends.ravel(), np.arange(n_points + 1) * count), (n_points,) * 2)
        links = links + links.T
        degrees = links.sum(axis=1)
        scale = 1 / np.sqrt(degrees + padding * degrees.mean())
        links = csr_array(links * scale[:, None] * scale)
        start = random.standard_normal((n_points, min(n_vectors + _SPARE_VECTORS, n_points)))
        return leading_vectors(links.dot, start, n_vectors, _ROUNDS, _DEGREE, floor=-1)[0].astype(np.float32)
