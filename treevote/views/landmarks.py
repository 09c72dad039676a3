"""A sample of one view's points, the ways to cut it into clusters, and which of those cuts is best."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from treevote.numerics.arrays import Array, unit_rows
from treevote.numerics.graph import Graph
from treevote.numerics.k_means import k_means_codes
from treevote.numerics.mixture import mixture
from treevote.numerics.spanning_tree import SpanningTree
from treevote.views import tuning

_PADDING = 0.001


class Landmarks:
    """Every cut gives codes from 0 for `points`. The graph and the tree hold each distinct point once."""

    def __init__(self, points: Array, random: np.random.Generator, most_clusters: int, least_clusters: int) -> None:
        self.points, self._random, self._most, self._least = points, random, most_clusters, least_clusters
        self.distinct, self._firsts, self._places, self._copies = np.unique(
            points, return_index=True, return_inverse=True, return_counts=True, axis=0
        )
        self._k_means: dict[int, Array] = {}

    @cached_property
    def graph(self) -> Graph:
        # With more neighbours than a cluster has members, every cut would leak.
        count = min(tuning.NEIGHBOURS, max(len(self.distinct) // (2 * self._least), 2), len(self.distinct) - 1)
        return Graph.of(self.distinct.astype(np.float64), count)

    @cached_property
    def _vectors(self) -> Array:
        return self.graph.embedding(self._most, _PADDING, self._random)

    @cached_property
    def _tree(self) -> SpanningTree:
        return SpanningTree.of(self.distinct.astype(np.float64))

    def by_k_means(self, k: int, n_starts: int = 0) -> Array:
        if k not in self._k_means:
            self._k_means[k] = k_means_codes(self.points, k, self._random, n_starts)
        return self._k_means[k]

    def by_mixture(self, k: int, one_shape: bool) -> Array:
        return mixture(self.points, self.by_k_means(k), tuning.MIXTURE_STEPS, one_shape)[0].argmax(axis=1)

    def by_graph(self, k: int, n_starts: int = 0) -> Array:
        return k_means_codes(unit_rows(self._vectors[:, :k]), k, self._random, n_starts)[self._places]

    def by_tree(self, k: int, power: float) -> Array:
        return self._tree.cut(k, power)[self._places]

    def leaks(self, codes: Array) -> Array:
        return self.graph.leaks(codes[self._firsts], self._copies)

    def walk(self, shares: Array) -> Array:
        """For each point, the mean row of `shares` at the points that a short random walk from it reaches."""
        steps, shares = self.graph.weights / self.graph.weights.sum(axis=1, keepdims=True), shares[self._firsts]
        stays = 1 - 1 / self._copies[:, None]
        for _ in range(tuning.WALK_STEPS):
            shares = stays * shares + (1 - stays) * np.einsum("ij,ijk->ik", steps, shares[self.graph.ends])
        return shares[self._places]


Method = Callable[[Landmarks, int], Array]
METHODS: Sequence[Method] = (
    Landmarks.by_k_means,
    lambda landmarks, k: landmarks.by_mixture(k, one_shape=True),
    lambda landmarks, k: landmarks.by_mixture(k, one_shape=False),
    Landmarks.by_graph,
    lambda landmarks, k: landmarks.by_tree(k, power=1),
    lambda landmarks, k: landmarks.by_tree(k, power=0.3),
)


def best_cut(landmarks: Landmarks, k: int) -> tuple[Array, float]:
    """The cut whose clusters leak least, and its merit. Among those that leak alike, the best Gaussian fit wins."""
    cuts = _whole([method(landmarks, k) for method in METHODS], k)
    fits = np.array([mixture(landmarks.points, codes, 1)[1] for codes in cuts])
    merits = tuning.FIT_WEIGHT * (fits - fits.max()) / np.sqrt(landmarks.points.shape[1])
    merits -= [np.log(landmarks.leaks(codes).mean()) for codes in cuts]
    return cuts[int(merits.argmax())], float(merits.max())


def quick_cut(landmarks: Landmarks, k: int) -> Array:
    """The least leaky of the cuts that are cheap enough to try at many counts."""
    cuts = [landmarks.by_k_means(k, 1), landmarks.by_graph(k, 1), landmarks.by_tree(k, 1), landmarks.by_tree(k, 0.3)]
    return min(_whole(cuts, k), key=lambda codes: landmarks.leaks(codes).mean())


def _whole(cuts: list[Array], k: int) -> list[Array]:
    """Those with `k` clusters, or else the first."""
    return [codes for codes in cuts if np.count_nonzero(np.bincount(codes)) == k] or cuts[:1]
