"""The descent for the `matching` metric: match each node to the consensus, move each object to its majority."""

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.distances.metrics import matched_cells, partners_of_rows
from treevote.ensemble.median.descent import UNPLACED, Descent, Solution


class MatchingDescent(Descent):
    """It keeps one tally, and changes only the votes of those clusters whose partner has changed."""

    def __init__(self, patterns: Patterns, weights: Array, k: int) -> None:
        super().__init__(patterns, weights, k, "matching")
        self._spans = [slice(*span) for span in zip(self.starts, [*self.starts[1:], len(self.owners)], strict=True)]
        self._partners = np.full(len(self.owners), UNPLACED)
        self._tally = np.zeros((len(patterns), k), np.min_scalar_type(-2 * int(weights.sum()) - 1))

    def scores(self, solution: Solution) -> Array:
        """The tally, which the next call overwrites."""
        assert solution.partners is not None
        return self._recount(solution.partners)

    def polish(self, solution: Solution, max_work: float) -> Solution:
        """Match each node anew, allowing for the majorities that its own votes would tip.

        This is the best matching of one node given all the others, so it finds moves of many objects at once
        that neither matching nor majority makes alone.
        """
        solution = self.descend(solution)
        n_nodes, node, n_unchanged = len(self.starts), 0, 0
        limit = self.work + max_work
        while n_unchanged < n_nodes and self.work < limit:
            tally = self.scores(solution)
            near_top = tally > (tally.max(axis=1) - 2 * int(self.weights.max()))[:, None]
            close = np.flatnonzero(near_top.sum(axis=1) > 1)
            votes, settled = tally[close], solution.tables - self._count(close, solution.clusters)
            partners = None
            self.work += 6 * tally.size
            while partners is None and n_unchanged < n_nodes and self.work < limit:
                partners = self._rematched(node, close, votes, settled)
                node, n_unchanged = (node + 1) % n_nodes, n_unchanged + 1
            if partners is not None:
                moves = self._moves(solution.clusters, self._recount(partners))
                trial = self.descend(self.solution(self._moved(solution.clusters, *moves), solution))
                if trial.objective < solution.objective:
                    solution, n_unchanged = trial, 0
        return solution

    def _rematched(self, node: int, close: Array, votes: Array, settled: Array) -> Array | None:
        """All partners, with better ones for `node`, if it has any. Only the `close` patterns can be tipped."""
        span, weight, labels = self._spans[node], int(self.weights[node]), self.patterns.labels[node, close]
        old = self._partners[span]
        others = votes.copy()
        voted = np.flatnonzero(old[labels] != UNPLACED)
        others[voted, old[labels[voted]]] -= weight
        lead = others - (others.max(axis=1) - weight)[:, None]
        tipped, targets = np.divmod(np.flatnonzero(lead > 0), self.k)
        gains = settled[span] * weight
        cells = labels[tipped].astype(np.intp) * self.k + targets
        np.add.at(gains.ravel(), cells, lead[tipped, targets] * self.patterns.counts[close[tipped]])
        gains[0] = 0
        new = np.r_[UNPLACED, partners_of_rows(gains[1:], self.starts[:1])]
        self.work += 4 * votes.size + 60 * len(close) + 20 * len(tipped) + 20 * gains.size + 100_000
        if matched_cells(gains, new).sum() <= matched_cells(gains, old).sum():
            return None
        return np.r_[self._partners[: span.start], new, self._partners[span.stop :]]

    def _measured(self, clusters: Array, tables: Array) -> Solution:
        partners = partners_of_rows(tables, self.starts)
        partners[self.starts] = UNPLACED
        self.work += 20 * tables.size + 4_000 * len(self.starts) + 50_000
        parted = tables.sum(axis=1) - matched_cells(tables, partners)
        return Solution(clusters, tables, 2.0 * (self.row_weights @ parted), partners)

    def _recount(self, partners: Array) -> Array:
        changed = partners != self._partners
        for node in np.unique(self.owners[changed]).tolist():
            span, labels, weight = self._spans[node], self.patterns.labels[node], int(self.weights[node])
            voters = np.flatnonzero(changed[span].take(labels))
            for choices, change in ((self._partners, -weight), (partners, weight)):
                columns = choices[span].take(labels[voters])
                self._tally.ravel()[(voters * self.k + columns)[columns != UNPLACED]] += change
            self.work += 2 * len(labels) + 25 * len(voters) + 20_000
        self._partners = partners
        return self._tally
