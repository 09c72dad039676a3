"""Some nodes' labels for some objects: what the coordinator solves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.cells import Cells, count_pairs
from treevote.ensemble.solver.matrices import dense, matrix
from treevote.ensemble.solver.node_similarity import NodeSimilarity


@dataclass(frozen=True, eq=False)
class LabelSample:
    """`labels` has shape (n_nodes, n_objects). The nodes' clusters, end to end, are its rows of every table.

    A solution gives each object a cluster from 1, or `MISSING` while it has none.
    """

    labels: Array
    n_clusters: Array
    weights: Array

    @property
    def n_nodes(self) -> int:
        return len(self.labels)

    @property
    def n_objects(self) -> int:
        return self.labels.shape[1]

    @cached_property
    def starts(self) -> Array:
        """Each node's first row."""
        return np.cumsum(self.n_clusters) - self.n_clusters

    @cached_property
    def node_of_row(self) -> Array:
        return self.by_row(np.arange(self.n_nodes))

    @cached_property
    def n_votes(self) -> Array:
        """How many nodes labelled each object."""
        return np.count_nonzero(self.labels, axis=0)

    @cached_property
    def n_labelled(self) -> Array:
        return np.count_nonzero(self.labels, axis=1)

    @cached_property
    def is_whole(self) -> bool:
        return bool(self.labels.all())

    @cached_property
    def rows(self) -> Array:
        """The row of every label, object by object."""
        return (self.labels + (self.starts[:, None] - 1).astype(np.int32)).T[(self.labels != MISSING).T].astype(np.intp)

    @cached_property
    def row_sizes(self) -> Array:
        return np.bincount(self.rows, minlength=len(self.node_of_row))

    def by_label(self, values: Array) -> Array:
        """A value per object, repeated for each of its labels in `rows`."""
        return np.repeat(values, self.n_votes)

    @cached_property
    def object_of_label(self) -> Array:
        return self.by_label(np.arange(self.n_objects))

    @cached_property
    def members(self) -> Any:
        """The matrix, shape (n_objects, n_rows), with a 1 where an object is in a cluster."""
        return matrix(np.ones(len(self.rows), np.float32), self.n_votes, self.rows, len(self.node_of_row))

    @cached_property
    def witnesses(self) -> Any:
        """The matrix, shape (n_objects, n_nodes), that shares each object evenly among its nodes."""
        shares = self.by_label(1 / np.maximum(self.n_votes, 1)).astype(np.float32)
        return matrix(shares, self.n_votes, self.node_of_row[self.rows], self.n_nodes)

    @cached_property
    def object_shares(self) -> Array:
        """Each node's mean share of an object that it labelled."""
        shares = np.bincount(self.node_of_row[self.rows], self.by_label(1 / np.maximum(self.n_votes, 1)), self.n_nodes)
        return shares / np.maximum(self.n_labelled, 1)

    @cached_property
    def overlaps(self) -> Any:
        """The matrix of the objects that each two rows share."""
        # Dense products are far faster per term, and exact for counts like these.
        is_dense = len(self.node_of_row) * self.n_objects <= 40 * len(self.rows) <= 80_000_000
        members = dense(self.members) if is_dense else self.members
        with one_thread():
            return members.T @ members

    @cached_property
    def node_similarity(self) -> NodeSimilarity:
        wanted = tuning.SIMILARITY_OBJECTS * self.labels.size // max(int(np.count_nonzero(self.labels)), 1)
        return NodeSimilarity.of(self.head(wanted).overlaps, self.n_clusters)

    @cached_property
    def independence(self) -> Array:
        """How much each node's word adds: 1, or a share of 1 among near-copies."""
        return 1 / self.node_similarity.shared_errors().sum(axis=1)

    def head(self, n_objects: int) -> "LabelSample":
        """The first objects, which are a fair sample."""
        return (
            self
            if n_objects >= self.n_objects
            else LabelSample(self.labels[:, :n_objects], self.n_clusters, self.weights)
        )

    def padded(self, solution: Array) -> Array:
        """A solution of the first objects, as one of all."""
        return np.pad(solution, (0, self.n_objects - len(solution)))

    def is_connected(self) -> bool:
        """Whether shared objects link every node to every other."""
        reached = frontier = np.arange(self.n_nodes) == 0
        while frontier.any() and not self.is_whole:
            frontier = self.shared_objects[frontier].any(axis=0) & ~reached
            reached = reached | frontier
        return self.is_whole or bool(reached.all())

    @cached_property
    def shared_objects(self) -> Array:
        """How many objects each two nodes both labelled."""
        labelled = (self.labels != MISSING).astype(np.float32)
        with one_thread():
            return labelled @ labelled.T

    @cached_property
    def is_patchy(self) -> bool:
        """Whether each node sees a patch of its own, so that many share far fewer objects than chance would give."""
        if self.is_whole:
            return False
        by_chance = np.outer(self.n_labelled, self.n_labelled / self.n_objects)
        return bool(
            np.maximum(by_chance - np.sqrt(by_chance) - self.shared_objects, 0).sum() > tuning.PATCHY * by_chance.sum()
        )

    @cached_property
    def is_heeded(self) -> Array:
        """All but the unrelated nodes. One that outweighs the rest is the one that the user trusts, and stays."""
        return ~self.node_similarity.unrelated() | (2 * self.weights >= self.weights.sum())

    def without_unrelated(self) -> "LabelSample":
        kept = self.is_heeded
        return self if kept.all() else LabelSample(self.labels[kept], self.n_clusters[kept], self.weights[kept])

    def tables(self, solution: Array, n_clusters: int) -> Array:
        """Every row's objects in each of the solution's clusters, shape (n_rows, n_clusters)."""
        keys = self.rows * (n_clusters + 1) + self.by_label(solution)
        return np.bincount(keys, minlength=len(self.node_of_row) * (n_clusters + 1)).reshape(-1, n_clusters + 1)[:, 1:]

    def cells(self, solution: Array) -> Cells:
        k = int(solution.max())
        row, cluster, count = count_pairs(self.rows, self.by_label(solution), k)
        return Cells(row, self.node_of_row[row], cluster - 1, count, k)

    def by_node(self, tables: Array) -> Sequence[Array]:
        return np.split(tables, self.starts[1:])

    def by_row(self, values: Array) -> Array:
        """A value per node, repeated for each of its rows."""
        return np.repeat(values, self.n_clusters)

    def agreements(self, solution: Array) -> Array:
        """The share of each node's objects that a greedy matching to the solution keeps together."""
        cells = self.cells(solution)
        kept = np.bincount(cells.node, cells.count * cells.matching(cells.count), self.n_nodes)
        return kept / np.maximum(self.n_labelled, 1)

    def mean(self, values: Array) -> float:
        """The weighted mean of a value per node."""
        return float(np.average(values, weights=self.weights))

    def nodes_prefer(self, challenger: Array, holder: Array, support: float) -> bool:
        """Whether the nodes' mean gain in agreement is over `support` standard errors. One node alone makes 1."""
        gains = self.agreements(challenger) - self.agreements(holder)
        mean = self.mean(gains)
        return bool(mean > support * (np.sqrt(self.mean((gains - mean) ** 2) / max(self.n_nodes - 1, 1)) + 1e-12))

    def has_about_k(self, k: int) -> bool:
        """Whether most nodes have about `k` clusters, so that theirs and the consensus's pair off."""
        return self.mean(np.abs(self.n_clusters - k) <= tuning.ABOUT * k) > 0.5

    @property
    def usual_count(self) -> int:
        """The nodes' median number of clusters."""
        return int(np.sort(self.n_clusters)[self.n_nodes // 2])


def by_size(solution: Array) -> Array:
    """The solution with its empty clusters dropped and the rest largest first, so that ties go to the likelier."""
    sizes = np.bincount(solution)[1:]
    renaming = np.zeros(len(sizes) + 1, np.intp)
    renaming[1 + np.argsort(-sizes, kind="stable")] = np.arange(1, len(sizes) + 1)
    return renaming[solution]
