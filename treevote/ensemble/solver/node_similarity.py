"""How the nodes of a panel are related to each other, before anything is solved."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.matrices import dense, divided, matrix


@dataclass(frozen=True, eq=False)
class NodeSimilarity:
    """For each two nodes: Pearson's chi-squared less its degrees of `freedom`, and the `most` that that could be."""

    excess: Array
    freedom: Array
    most: Array
    n_shared: Array

    @classmethod
    def of(cls, overlaps: Any, n_rows: Array) -> Self:
        """From the matrix of the objects that each two clusters share. Node `i` has `n_rows[i]` clusters."""
        n_nodes, starts = len(n_rows), np.cumsum(n_rows) - n_rows
        node = np.repeat(np.arange(n_nodes), n_rows)
        # A cluster's margin in the table with another node counts only the objects that that node labelled.
        membership = matrix(np.ones(len(node), np.float32), np.ones_like(node), node, n_nodes)
        with one_thread():
            margins = dense(overlaps @ membership).astype(np.float64)
            shares = divided(overlaps, margins, node)
            fit = dense(membership.T @ ((shares * shares.T) @ membership))
        used = np.maximum(np.add.reduceat(margins > 0, starts, dtype=np.int64) - 1, 0) * ~np.eye(n_nodes, dtype=bool)
        freedom, shared = used * used.T, np.add.reduceat(margins, starts)
        excess = np.where(freedom > 0, shared * (fit - 1) - freedom * shared / np.maximum(shared - 1, 1), 0)
        return cls(excess, freedom, shared * np.minimum(used, used.T) - freedom, shared)

    def strengths(self) -> Array:
        """Each node's association with all the others, in standard errors above chance."""
        return self.excess.sum(axis=1) / np.sqrt(2 * np.maximum(self.freedom.sum(axis=1), 1))

    @cached_property
    def related(self) -> Array:
        """Which nodes clearly have something in common with another node, or with all the others together."""
        noise = np.sqrt(2 * self.freedom, dtype=np.float32)
        # A chance likeness to one node is also one to that node's like, so such sums vary more than independent ones.
        sizes = np.maximum(self.n_shared.diagonal(), 1)
        echoes = np.clip(self.excess / np.maximum(self.most, 1), 0, 1) * self.n_shared**2 / np.outer(sizes, sizes)
        with one_thread():
            variances = (noise * (noise + noise @ echoes.astype(np.float32))).sum(axis=1)
        by_pair, by_sum = (
            self.excess / np.maximum(noise, 1),
            self.excess.sum(axis=1) / np.sqrt(np.maximum(variances, 1)),
        )
        return np.maximum(by_pair.max(axis=1), by_sum) > tuning.RELATED

    def unrelated(self) -> Array:
        """Which nodes have nothing in common with the related ones, though they share objects enough to show it."""
        related = self.related
        among = np.ix_(related, related)
        usual = self.excess[among].sum() / max(self.most[among].sum(), 1)
        expected, noise = usual * (self.most @ related), np.sqrt(2 * np.maximum(self.freedom @ related, 1))
        return ~related & (expected > tuning.RELATED * noise) & (self.excess @ related < expected / 5)

    def is_chance(self) -> bool:
        """Whether the nodes agree no more than shuffled labels would. Each pair is in the sums twice."""
        excess = self.excess.sum()
        return bool(excess < 4 * np.sqrt(4 * self.freedom.sum()) and excess < 0.1 * self.most.sum() and self.most.any())

    def shared_errors(self) -> Array:
        """How far each two nodes repeat each other's errors, from 0 to 1.

        If errors are independent, Cramér's V of nodes i and j is a product of their reliabilities, and any two
        witnesses p and q give i's as the root of V(i,p) · V(i,q) / V(p,q). What V has beyond that product is shared
        error. So good nodes that agree because they are right do not count as copies.
        """
        n_nodes = len(self.excess)
        if n_nodes < 4:
            return np.eye(n_nodes)
        likeness = np.sqrt(np.clip(self.excess / np.maximum(self.most, 1), 0, 1))
        # A node's own copies would vouch for its errors.
        as_witness = likeness * (likeness < tuning.COPY) * self.related
        witnesses = np.argsort(-self.n_shared * (as_witness > 0), axis=1, kind="stable")[:, : tuning.WITNESSES]
        p, q = (witnesses[:, each] for each in np.triu_indices(witnesses.shape[1], 1))
        own = np.arange(n_nodes)[:, None]
        estimates = np.sort(as_witness[own, p] * as_witness[own, q] / np.where(likeness[p, q] > 0, likeness[p, q], -1))
        n_usable = np.count_nonzero(estimates > 0, axis=1)
        squares = np.where(n_usable, estimates[own[:, 0], -1 - n_usable // 2], 1).clip(max=1)
        # Nodes with hardly any errors have none to share.
        errors = np.maximum(1 - squares, 2 * (1 - tuning.COPY))
        beyond = likeness - np.sqrt(np.outer(squares, squares))
        shared_errors = (beyond / np.sqrt(np.outer(errors, errors))).clip(max=1)
        is_clear = (shared_errors > tuning.SHARED_ERRORS) & (beyond * np.sqrt(self.n_shared) > tuning.CLEAR)
        return np.where(is_clear, shared_errors, np.eye(n_nodes))
