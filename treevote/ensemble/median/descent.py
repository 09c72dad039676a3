"""Downhill moves of objects between exactly `k` clusters, for any of the metrics.

Everything here is in terms of patterns, so objects that no node tells apart move as one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.distances.metrics import METRICS, owner_of_rows
from treevote.numerics.arrays import blocks

UNPLACED = -1
# A smaller gain than this is rounding.
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Solution:
    """`tables` stacks every node's contingency table against `clusters`, each under an empty row for `MISSING`."""

    clusters: Array
    tables: Array
    objective: float
    partners: Array | None = None  # for `matching`: the cluster that each row is matched to, or `UNPLACED`


class Descent:
    """`work` adds up a rough cost of everything done so far, in nanoseconds, so that a search can stop repeatably."""

    def __init__(self, patterns: Patterns, weights: Array, k: int, metric: str) -> None:
        self.patterns, self.weights, self.k, self.metric = patterns, weights, k, metric
        heights = patterns.labels.max(axis=1).astype(np.intp) + 1
        self.starts = np.cumsum(heights) - heights
        self.owners = owner_of_rows(self.starts, int(heights.sum()))
        self.row_weights = weights[self.owners]
        self.row_weights[self.starts] = 0
        self.by_pattern = np.ascontiguousarray(patterns.labels.T)
        self.work = 0.0

    def solution(self, clusters: Array, near: Solution | None = None) -> Solution:
        """Measure `clusters`, counting only the patterns that differ from those of `near`."""
        moved = np.flatnonzero(clusters != (UNPLACED if near is None else near.clusters))
        if near is None or 2 * len(moved) > len(clusters):
            return self._measured(clusters, self._count(np.arange(len(clusters)), clusters))
        return self._measured(clusters, near.tables + self._count(moved, clusters) - self._count(moved, near.clusters))

    def completed(self, solution: Solution) -> Solution:
        """Place every pattern, and give each empty cluster the pattern that loses least by going there."""
        if (solution.clusters == UNPLACED).any():
            best = self.scores(solution).argmax(axis=1)
            solution = self.solution(np.where(solution.clusters == UNPLACED, best, solution.clusters), solution)
        sizes = np.bincount(solution.clusters, minlength=self.k)
        if sizes.all():
            return solution
        scores, clusters = self.scores(solution), solution.clusters.copy()
        own = scores[np.arange(len(clusters)), clusters].astype(np.float64)
        for empty in np.flatnonzero(sizes == 0):
            founder = np.where(sizes[clusters] > 1, (own - scores[:, empty]) * self.patterns.counts, np.inf).argmin()
            sizes[clusters[founder]] -= 1
            clusters[founder] = empty
        return self.solution(clusters, solution)

    def descend(self, solution: Solution, max_work: float = np.inf) -> Solution:
        """Move patterns until the scores show no gain that keeps `k` clusters, or the work is spent."""
        limit = self.work + max_work
        while self.work < limit:
            movers, targets = self._moves(solution.clusters, self.scores(solution))
            # Each move gains alone, but moves can spoil each other. Then the better half is tried.
            while len(movers):
                trial = self.solution(self._moved(solution.clusters, movers, targets), solution)
                if trial.objective < solution.objective:
                    break
                movers = movers[: len(movers) // 2]
            else:
                return solution
            solution = trial
        return solution

    def polish(self, solution: Solution, max_work: float) -> Solution:
        """Descend to the end, then spend up to `max_work` on any dearer moves that the metric has."""
        return self.descend(solution)

    def scores(self, solution: Solution) -> Array:
        """Shape (n_patterns, k). One object's move gains at least its new cluster's score less its own cluster's."""
        from scipy.sparse import csr_array

        joining, staying = (self.row_weights[:, None] * gain for gain in _GAINS[self.metric](self, solution.tables))
        scores = np.empty((len(self.patterns), self.k))
        for block in blocks(len(scores), 16 * len(self.starts)):
            rows = self.by_pattern[block] + self.starts
            ends = np.arange(0, rows.size + 1, len(self.starts))
            scores[block] = csr_array((np.ones(rows.size), rows.ravel(), ends), (len(rows), len(joining))) @ joining
            own = solution.clusters[block]
            placed = np.flatnonzero(own != UNPLACED)
            scores[block.start + placed, own[placed]] = staying.take(rows * self.k + own[:, None]).sum(axis=1)[placed]
        self.work += self.by_pattern.size * (8 + self.k / 2) + 40 * joining.size + 150_000
        return scores

    def _measured(self, clusters: Array, tables: Array) -> Solution:
        self.work += 10 * tables.size + 50_000
        return Solution(clusters, tables, float(self.weights @ METRICS[self.metric].distances(tables, self.starts)))

    def _count(self, chosen: Array, clusters: Array) -> Array:
        """The stacked tables of just the `chosen` patterns."""
        chosen = chosen[clusters[chosen] != UNPLACED]
        tables = np.zeros((len(self.owners), self.k), np.int64)
        for block in blocks(len(chosen), 16 * len(self.starts)):
            some = chosen[block]
            cells = (self.by_pattern[some] + self.starts) * self.k + clusters[some, None]
            np.add.at(tables.ravel(), cells.ravel(), self.patterns.counts[some].repeat(len(self.starts)))
        tables[self.starts] = 0
        self.work += 8 * len(chosen) * len(self.starts) + 2 * tables.size + 30_000
        return tables

    def _moves(self, clusters: Array, scores: Array) -> tuple[Array, Array]:
        """The patterns that would gain by moving, best first, and every pattern's best cluster."""
        everyone, targets = np.arange(len(clusters)), scores.argmax(axis=1)
        gains = scores[everyone, targets] - scores[everyone, clusters]
        is_alone = np.bincount(clusters, minlength=self.k)[clusters] == 1
        movers = np.flatnonzero((gains > _TOLERANCE) & ~is_alone)
        self.work += scores.size + 50 * len(clusters) + 40_000
        return movers[np.argsort(-(gains * self.patterns.counts)[movers], kind="stable")], targets

    def _moved(self, clusters: Array, movers: Array, targets: Array) -> Array:
        """Make the moves, but for the last out of any cluster that would be left empty."""
        moved = clusters.copy()
        moved[movers] = targets[movers]
        while len(emptied := np.flatnonzero(np.bincount(moved, minlength=self.k) == 0)):
            for cluster in emptied:
                moved[movers[clusters[movers] == cluster][-1]] = cluster
        return moved


def _van_dongen_gains(descent: Descent, tables: Array) -> tuple[Array, Array]:
    """A row or column's largest cell grows with an object that joins, and shrinks, unless tied, when one leaves."""
    tops_row = tables == tables.max(axis=1, keepdims=True)
    tops_column = tables == np.maximum.reduceat(tables, descent.starts)[descent.owners]
    alone_in_row = tops_row & (tops_row.sum(axis=1, keepdims=True) == 1)
    alone_in_column = tops_column & (np.add.reduceat(tops_column, descent.starts, dtype=int) == 1)[descent.owners]
    return tops_row.astype(int) + tops_column, alone_in_row.astype(int) + alone_in_column


def _sum_gains(increment: Callable[[Array], Array]) -> Callable[[Descent, Array], tuple[Array, Array]]:
    """For a metric Σ f(row sums) + Σ f(column sums) − 2 Σ f(cells), where `increment(n)` is f(n + 1) − f(n)."""

    def gains(descent: Descent, tables: Array) -> tuple[Array, Array]:
        sizes = np.add.reduceat(tables, descent.starts)
        joining = 2 * increment(tables) - increment(sizes)[descent.owners]
        staying = 2 * increment(np.maximum(tables - 1, 0)) - increment(np.maximum(sizes - 1, 0))[descent.owners]
        return joining, staying

    return gains


# For each row and cluster: what one object gains by joining the cell, and what it gains by not leaving it.
_GAINS = {
    "van-dongen": _van_dongen_gains,
    "mirkin": _sum_gains(lambda n: 2 * n + 1),
    "vi": _sum_gains(lambda n: np.log1p(n) + n * np.log1p(1 / np.maximum(n, 1))),
}
