"""The model's likelihood with the tables integrated out. It chooses between solutions, and which pieces to join.

It is a sum over clusters, so a change is judged by the clusters that it touches, and overfit gains nothing.
"""

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.graph_start import even_weights, likeness
from treevote.ensemble.solver.sample import LabelSample, by_size


class Marginal:
    """For a cluster, each node has one main label and strays evenly, or else draws by any shares (a Dirichlet).

    `counts` has shape (n_clusters, n_rows), for the rows of `nodes`. It sets how much each node strays.
    """

    def __init__(self, panel: LabelSample, counts: Array, nodes: Array | slice = slice(None)) -> None:
        n_rows = panel.n_clusters[nodes]
        self._starts, self._voices, self._shares = (
            np.cumsum(n_rows) - n_rows,
            panel.independence[nodes],
            panel.object_shares[nodes],
        )
        sizes, top = self._sizes(counts), np.maximum.reduceat(counts, self._starts, axis=1)
        self._caution = tuning.ONE_NODES_SPLIT * panel.n_objects / len(panel.rows)
        n_labels = np.maximum(n_rows, 2)
        # One large cluster that a node divides must not pass for noise in all.
        heed = 1 / np.maximum(sizes / tuning.STRAY_OBJECTS, 1)
        straying = (((sizes - top) * heed).sum(axis=0) + 0.5) / ((np.maximum(sizes - 1, 0) * heed).sum(axis=0) + 1)
        straying = np.minimum(straying, 1 - 1 / n_labels)
        self._log_main, self._log_stray, self._log_labels = np.log([1 - straying, straying / (n_labels - 1), n_labels])
        self._log_factorial = _log_rising(np.ones(1), sizes.sum(axis=0).max())[0]
        distinct, kind = np.unique(n_labels, return_inverse=True)
        self._log_rising = _log_rising(1 / distinct, counts.sum(axis=0).max())
        self._offsets = np.repeat(kind * self._log_rising.shape[1], n_rows)

    def of_labels(self, counts: Array) -> Array:
        """The log-likelihood of each cluster's labels. A cluster may be the union of those first given."""
        sizes, top = self._sizes(counts), np.maximum.reduceat(counts, self._starts, axis=1)
        free = np.add.reduceat(self._log_rising.take(counts + self._offsets), self._starts, axis=1)
        plain = top * self._log_main + (sizes - top) * self._log_stray - self._log_labels
        return np.maximum(free - self._log_factorial[sizes], plain) @ self._voices

    def of(self, counts: Array, is_cautious: bool = True) -> Array:
        """With the prior, by which the objects that one node sees tend to few clusters. Caution makes it count more."""
        prior = self._log_factorial[self._sizes(counts)] @ self._shares
        return self.of_labels(counts) + (1 + is_cautious * self._caution) * prior

    def _sizes(self, counts: Array) -> Array:
        return np.add.reduceat(counts, self._starts, axis=1)


def log_likelihood(panel: LabelSample, solution: Array, is_cautious: bool = True) -> float:
    """Up to a term that depends only on the panel and the number of clusters."""
    counts = _counts(panel, solution)
    return float(Marginal(panel, counts).of(counts, is_cautious).sum())


def join_likeliest(panel: LabelSample, pieces: Array, k: int, least_gain: float = -np.inf) -> Array:
    """Join the pieces whose union gains the most, until `k` are left or none gains enough."""
    if (n_pieces := int(pieces.max())) <= k:
        return pieces
    counts, sizes, group = _counts(panel, pieces), np.bincount(pieces)[1:], np.arange(n_pieces)
    marginal = Marginal(panel, counts)
    links: Array = likeness(panel, even_weights(panel), pieces) * np.outer(sizes, sizes)
    alone, alive = marginal.of(counts), np.arange(n_pieces)
    present = np.add.reduceat(counts, panel.starts, axis=1).astype(np.float32)
    known = np.full((n_pieces, n_pieces), np.nan)
    while len(alive) > k:
        alike = links[np.ix_(alive, alive)]
        alike = alike / np.sqrt(np.outer(alike.diagonal(), alike.diagonal()))
        one, other = _neighbours(alike, None if panel.is_whole else present[alive])
        first, second = alive[one], alive[other]
        new = np.isnan(known[first, second])
        known[first[new], second[new]] = marginal.of(counts[first[new]] + counts[second[new]])
        gains = known[first, second] - alone[first] - alone[second]
        gains -= tuning.APART * np.minimum(sizes[first], sizes[second]) * (1 - alike[one, other])
        # A join changes what its pieces gain from others, so only the better half of those needed are made at once.
        best = np.argsort(-gains, kind="stable")[: (len(alive) - k + 1) // 2]
        best = best[gains[best] > least_gain]
        if not len(best):
            break
        for kept, joined in zip(first[best], second[best], strict=True):
            if not np.isnan(known[kept, joined]):
                for summed in (counts, sizes, present, links, links.T):
                    summed[kept] += summed[joined]
                alone[kept], group[group == joined] = known[kept, joined], kept
                known[[kept, joined]] = known[:, [kept, joined]] = np.nan
        alive = np.unique(group)
    return by_size(np.r_[MISSING, group + 1][pieces])


def _neighbours(alike: Array, present: Array | None) -> tuple[Array, Array]:
    """The pairs worth weighing: the most alike, and in case none is, those that the nodes see least together."""
    n_pieces = len(alike)
    apart = np.diag(np.full(n_pieces, np.inf))
    nearest = np.argsort(apart - alike, axis=1, kind="stable")[:, : min(tuning.JOIN_NEIGHBOURS, n_pieces - 1)]
    if present is not None:
        nearest = np.c_[nearest, (np.sqrt(present) @ np.sqrt(present).T + apart).argmin(axis=1)]
    pairs = np.sort(np.c_[np.repeat(np.arange(n_pieces), nearest.shape[1]), nearest.ravel()])
    return np.divmod(np.unique(pairs @ [n_pieces, 1]), n_pieces)


def _log_rising(firsts: Array, most: int) -> Array:
    """For each first factor `a`, the log of a · (a + 1) · … with from 0 to `most` factors."""
    return np.c_[np.zeros(len(firsts)), np.log(firsts[:, None] + np.arange(most)).cumsum(axis=1)]


def _counts(panel: LabelSample, solution: Array) -> Array:
    return np.ascontiguousarray(panel.tables(solution, int(solution.max())).T)
