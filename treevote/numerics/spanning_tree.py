"""Single link that stray points cannot derail: the minimum spanning tree, cut at long edges that part many points."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class SpanningTree:
    """Each point but the first has an edge to its parent.

    An edge's runt (Stuetzle, 2003) is the size of the smaller of the two groups that single link joins with it.
    """

    parents: Array
    lengths: Array
    runts: Array

    @classmethod
    def of(cls, points: Array) -> Self:
        """By Prim's algorithm, in quadratic time and linear memory."""
        squares, doubled = np.einsum("ij,ij->i", points, points), -2 * points
        parents, lengths = np.zeros(len(points), np.intp), np.zeros(len(points))
        least, waiting, newest = np.full(len(points), np.inf, points.dtype), squares.copy(), 0
        for _ in range(len(points) - 1):
            least[newest] = waiting[newest] = np.inf
            distances = doubled @ points[newest] + waiting + squares[newest]
            parents[distances < least] = newest
            newest = int(np.minimum(least, distances, out=least).argmin())
            lengths[newest] = least[newest]
        return cls(parents, np.sqrt(lengths.clip(min=0)), _runts(parents, lengths))

    def cut(self, k: int, power: float) -> Array:
        """Codes from 0, once the edges with the largest product of length and `runt ** power` are gone."""
        tops = self.parents.copy()
        gone = 1 + np.argsort(-(self.lengths * self.runts**power)[1:], kind="stable")[: k - 1]
        tops[gone] = gone
        for _ in range(len(tops).bit_length()):
            tops = tops[tops]
        return np.unique(tops, return_inverse=True)[1]


def _runts(parents: Array, lengths: Array) -> Array:
    groups, runts = [[point] for point in range(len(parents))], np.zeros(len(parents))
    for point in (1 + np.argsort(lengths[1:], kind="stable")).tolist():
        smaller, larger = sorted((groups[point], groups[parents[point]]), key=len)
        runts[point] = len(smaller)
        larger += smaller
        for member in smaller:
            groups[member] = larger
    return runts
