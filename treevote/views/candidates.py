"""Consensus clusterings of a sample for which nodes sent several clusterings each. Only labels are used here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treevote.ensemble.clustering import MISSING, Array, canonical
from treevote.ensemble.matching import cross_count
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.solver.solve import solve
from treevote.numerics.arrays import unit_rows
from treevote.numerics.k_means import k_means, nearest
from treevote.numerics.subspace import leading_axes
from treevote.views import tuning
from treevote.views.choose_k import fleet_levels
from treevote.views.holding import MAX_CLUSTERINGS
from treevote.views.pool import Member

# The embedding's axes are weighted by these powers of their singular values. No one power suits all data.
_POWERS = (1.5, 2, 3)
# Without k, the objects on which all the nodes' own clusterings coincide are a cluster if they are this share.
_CROSSED_SHARE = 0.01
_SHARED = tuple(place for place in range(MAX_CLUSTERINGS) if place != Member.OWN_COUNT)
_AXES_PER_CLUSTER = 3
_MOST_AXES = 320
_STARTS = 6
# Agreement divides information by this power of the consensus's entropy: 1 would favour few clusters, and 0.5 many.
_ENTROPY_POWER = 0.75
_IMAGINED_OBJECTS = (0.3, 1, 3, 10, 30, 100, 1_000)


@dataclass(frozen=True, eq=False)
class Views:
    """`labels[i]` has shape (n_clusterings, n_objects): node `i`'s pool, or its one clustering."""

    labels: Sequence[Array]
    weights: Array

    def members(self, places: Sequence[int] = _SHARED) -> list[Array]:
        """Each node's clusterings at these places of its pool. A node that has none there gives its first."""
        return [labels[[place for place in places if place < len(labels)] or [0]] for labels in self.labels]

    def sample(self, *places: int) -> LabelSample:
        """Those clusterings as voters, which share their node's weight."""
        kept = self.members(places)
        depth = math.lcm(*map(len, kept))
        weights = [
            np.full(len(each), depth * weight // len(each)) for each, weight in zip(kept, self.weights, strict=True)
        ]
        compact = np.array([by_size(row.astype(np.intp)) for each in kept for row in each], np.uint16)
        return LabelSample(compact, compact.max(axis=1).astype(np.intp).clip(min=1), np.concatenate(weights))

    @cached_property
    def shared(self) -> LabelSample:
        return self.sample(*_SHARED)

    @cached_property
    def is_labelled(self) -> Array:
        return np.any([labels[0] != MISSING for labels in self.labels], axis=0)

    def information(self, solution: Array) -> Array:
        """The nats per object that the solution tells of each node's clusterings, on average over them."""
        return np.array([np.mean([_information(row, solution) for row in labels]) for labels in self.members()])

    def polished(self, solution: Array) -> Array:
        """The solution after some steps of a latent class model of the pools, unless that empties a cluster."""
        sample, k = self.shared, int(solution.max())
        voices = sample.by_row(tuning.POLISH_VOICES * sample.weights * len(self.labels) / sample.weights.sum())
        imagined = (sample.row_sizes / sample.by_row(sample.n_labelled).clip(min=1))[:, None] + 1e-9
        shares = np.eye(k + 1, dtype=np.float32)[solution, 1:]
        for _ in range(tuning.POLISH_STEPS):
            tables = sample.members.T @ shares + imagined
            tables /= np.add.reduceat(tables, sample.starts)[sample.node_of_row]
            nats = sample.members @ (voices[:, None] * np.log(tables)).astype(np.float32)
            nats += np.log(shares.sum(axis=0) + 1e-3)
            shares = np.exp(np.maximum(nats - nats.max(axis=1, keepdims=True), -30))
            shares *= self.is_labelled[:, None] / shares.sum(axis=1, keepdims=True)
        moved = by_size((shares.argmax(axis=1) + 1) * self.is_labelled)
        return moved if moved.max() == k else solution

    def agreement(self, solution: Array) -> float:
        """The nodes' information as a share of the entropies, so that solutions of any size can be compared."""
        entropies = [np.mean([entropy(row) for row in labels]) for labels in self.members()]
        scale = entropy(solution) ** _ENTROPY_POWER * np.average(entropies, weights=self.weights) ** (
            1 - _ENTROPY_POWER
        )
        return float(np.clip(np.average(self.information(solution), weights=self.weights) / max(scale, 1e-9), 0, 1))


class Embedding:
    """Each object as the sum of its clusters' places, which are the singular vectors of objects by clusters."""

    def __init__(self, views: Views, most_clusters: int) -> None:
        from scipy.sparse import csr_array

        self._is_labelled, sample = views.is_labelled, views.shared
        members = sample.members[np.flatnonzero(self._is_labelled)].astype(np.float64)
        matrix = csr_array(members * np.sqrt(sample.by_row(sample.weights) / np.maximum(members.sum(axis=0), 1)))
        axes, values = leading_axes(matrix, min(_AXES_PER_CLUSTER * most_clusters, max(_MOST_AXES, most_clusters)))
        self._places, self._values = (matrix @ axes).astype(np.float32), (values / values[0]).astype(np.float32)

    def cut(self, k: int, power: float, random: np.random.Generator, n_starts: int) -> Array:
        """A solution with `k` clusters, or fewer if fewer objects differ."""
        count = _AXES_PER_CLUSTER * k
        points = unit_rows(self._places[:, :count] * self._values[:count] ** (power - 1))
        solution = np.zeros(len(self._is_labelled), np.intp)
        solution[self._is_labelled] = nearest(points, k_means(points, k, random, n_starts)) + 1
        return by_size(solution)


def candidates(views: Views, k: int | None, most: int, seed: int) -> tuple[list[Array], dict[int, float]]:
    """Solutions for a referee, the likeliest to win first, and without `k`, the agreement for each number tried.

    The embedding is the best on most real data, but splits a cluster that holds most objects. The votes of the k-means
    clusterings do not.
    """
    random = np.random.default_rng(seed % 2**64)
    n_objects = int(views.is_labelled.sum())
    most = k or max(2, min(n_objects // 6, int(3 * np.sqrt(n_objects)), most))
    embedding, agreements = Embedding(views, most), {}
    chosen = k
    if chosen is None:

        def agreement(count: int) -> float | None:
            solution = embedding.cut(count, _POWERS[0], random, 2)
            return views.agreement(solution) if solution.max() == count else None

        levels = fleet_levels(agreement, most)
        agreements, chosen = dict(levels.fits), levels.best
    firsts, n_starts = views.sample(Member.BEST), max(_STARTS, min(200_000 // (n_objects * chosen), 20))
    found = [embedding.cut(chosen, power, random, n_starts) for power in _POWERS]
    found.append(solve(views.sample(Member.K_MEANS, Member.FINE_K_MEANS), chosen, seed).solution)
    found = [*map(views.polished, found), solve(firsts, chosen, seed).solution]
    if k is None:
        own_counts = {int(np.quantile(firsts.n_clusters, share, method="higher")) for share in (0.5, 1)}
        found += [solve(firsts, count, seed).solution for count in sorted(own_counts - {chosen, 1})]
    found.append(_crossed(views, k, random))
    distinct = {canonical(solution).digest: solution for solution in found}
    return [
        by_size(each) for each in distinct.values() if each.max() == k or (k is None and each.max() > 1)
    ], agreements


def entropy(labels: Array) -> float:
    sizes = np.bincount(labels)[1:]
    shares = sizes[sizes > 0] / max(sizes.sum(), 1)
    return float(-(shares * np.log(shares)).sum())


def _crossed(views: Views, k: int | None, random: np.random.Generator) -> Array:
    """k-means on the clusterings that suit each view alone. Where each view shows another trait, this combines them."""
    own = views.sample(Member.OWN_COUNT)
    labels, solution = own.labels[:, views.is_labelled], np.zeros(own.n_objects, np.intp)
    if own.n_clusters.sum() <= _MOST_AXES:
        count = k or int((np.unique(labels, axis=1, return_counts=True)[1] >= _CROSSED_SHARE * labels.shape[1]).sum())
        is_member = np.vstack(
            [row == np.arange(1, size + 1)[:, None] for row, size in zip(labels, own.n_clusters, strict=True)]
        )
        points = np.ascontiguousarray(is_member.T * np.sqrt(own.by_row(own.weights)), np.float32)
        solution[views.is_labelled] = nearest(points, k_means(points, max(count, 1), random)) + 1
    return by_size(solution)


def _information(labels: Array, solution: Array) -> float:
    """Mutual information, with each object's label forecast from the other objects, so that chance counts nothing."""
    table = cross_count(labels, int(labels.max()), solution, int(solution.max()))
    rows, columns = np.nonzero(table)
    if not len(rows):
        return 0.0
    counts, shares, sizes = table[rows, columns], (table.sum(axis=1) / table.sum())[rows], table.sum(axis=0)[columns]
    imagined = np.array(_IMAGINED_OBJECTS)[:, None]
    gains = np.log((counts - 1 + imagined * shares) / (sizes - 1 + imagined) / shares) @ counts
    return max(float(gains.max()), 0.0) / len(labels)
