"""How the nodes of a panel are related to each other, before anything is solved."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from treevote.ensemble.clustering import Array

# A node is a stranger if its association with the rest is under the first figure, in standard errors, while the
# better nodes' is over the second.
_UNRELATED, _RELATED = 3, 12
# Two nodes echo each other when their errors are this closely correlated.
_ECHO = 0.4
_WITNESSES = 16


@dataclass(frozen=True, eq=False)
class NodeSimilarity:
    """For each two nodes: Pearson's chi-squared less its degrees of `freedom`, and the `most` that that could be."""

    excess: Array
    freedom: Array
    most: Array

    @classmethod
    def of(cls, overlaps: Any, n_rows: Array) -> Self:
        """From the sparse matrix of the objects that each two clusters share. Node `i` has `n_rows[i]` of them."""
        n_nodes, starts, cells = len(n_rows), np.cumsum(n_rows) - n_rows, overlaps.tocoo()
        node = np.repeat(np.arange(n_nodes), n_rows)
        first, second, counts = node[cells.row], node[cells.col], cells.data.astype(np.float64)
        # A cluster's margin in the table with another node counts only the objects that that node labelled.
        margins = np.bincount(cells.row * np.intp(n_nodes) + second, counts, len(node) * n_nodes).reshape(-1, n_nodes)
        terms = counts**2 / (margins[cells.row, second] * margins[cells.col, first])
        fit = np.bincount(first * n_nodes + second, terms, n_nodes**2).reshape(n_nodes, n_nodes)
        used = np.maximum(np.add.reduceat(margins > 0, starts, dtype=np.int64) - 1, 0) * ~np.eye(n_nodes, dtype=bool)
        freedom, shared = used * used.T, np.add.reduceat(margins, starts)
        excess = np.where(freedom > 0, shared * (fit - 1) - freedom, 0)
        return cls(excess, freedom, shared * np.minimum(used, used.T) - freedom)

    def strengths(self) -> Array:
        """Each node's association with all the others, in standard errors above chance."""
        return self.excess.sum(axis=1) / np.sqrt(2 * np.maximum(self.freedom.sum(axis=1), 1))

    def strangers(self) -> Array:
        """Which nodes have nothing in common with the rest, as random ones do."""
        strengths = self.strengths()
        return (strengths < _UNRELATED) & (np.quantile(strengths, 0.75, method="higher") > _RELATED)

    def is_chance(self) -> bool:
        """Whether the nodes agree no more than shuffled labels would. Each pair is in the sums twice."""
        excess = self.excess.sum()
        return bool(excess < 4 * np.sqrt(4 * self.freedom.sum()) and excess < 0.1 * self.most.sum() and self.most.any())

    def shared_errors(self) -> Array:
        """How far each two nodes repeat each other's errors, from 0 to 1.

        If errors are independent, Cramér's V of nodes i and j is a product of their reliabilities, and any two
        witnesses p and q give i's as the root of V(i,p) · V(i,q) / V(p,q). What V has beyond that product is an echo.
        So good nodes that agree because they are right do not count as copies.
        """
        n_nodes = len(self.excess)
        likeness = np.sqrt(np.clip(self.excess / np.maximum(self.most, 1), 0, 1))
        p, q = np.triu_indices(min(n_nodes, _WITNESSES), 1)
        estimates = np.sort(likeness[:, p] * likeness[:, q] / np.where(likeness[p, q] > 0, likeness[p, q], -1), axis=1)
        n_usable = np.count_nonzero(estimates > 0, axis=1)
        if n_nodes < 4 or n_usable.min() == 0:
            return np.eye(n_nodes)
        squares = np.minimum(estimates[np.arange(n_nodes), len(p) - 1 - n_usable // 2], 0.9)
        shared_errors = (likeness - np.sqrt(np.outer(squares, squares))) / np.sqrt(np.outer(1 - squares, 1 - squares))
        return np.where(shared_errors > _ECHO, np.minimum(shared_errors, 1), np.eye(n_nodes))
