"""Some nodes' labels for some objects: what the coordinator solves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.matching import matched
from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.solver.node_similarity import NodeSimilarity

# Objects enough, for a typical node, to see how the nodes are related.
_KINSHIP_OBJECTS = 2_000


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
    def members(self) -> Any:
        """The sparse matrix, shape (n_objects, n_rows), with a 1 where an object is in a cluster."""
        from scipy.sparse import csr_array

        labelled = (self.labels != MISSING).T
        rows = (self.labels + (self.starts[:, None] - 1).astype(np.int32)).T[labelled]
        pointers = np.r_[0, labelled.sum(axis=1).cumsum()].astype(np.int32)
        return csr_array((np.ones(len(rows), np.float32), rows, pointers), (self.n_objects, self.n_clusters.sum()))

    @cached_property
    def overlaps(self) -> Any:
        """The sparse matrix of the objects that each two rows share."""
        from scipy.sparse import csr_array

        members = self.members
        # Dense products are far faster per term, and exact for counts like these.
        if members.shape[1] * self.n_objects > 40 * members.nnz or members.nnz > 2_000_000:
            return (members.T @ members).tocsr()
        dense = members.toarray()
        with one_thread():
            return csr_array(dense.T @ dense)

    @cached_property
    def node_similarity(self) -> NodeSimilarity:
        wanted = _KINSHIP_OBJECTS * self.labels.size // max(int(np.count_nonzero(self.labels)), 1)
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

    def is_connected(self) -> bool:
        """Whether shared objects link every node to every other."""
        from scipy.sparse.csgraph import connected_components

        return bool(self.labels.all(axis=1).any()) or connected_components(self.shared_objects)[0] == 1

    @cached_property
    def shared_objects(self) -> Array:
        """How many objects each two nodes both labelled."""
        labelled = (self.labels != MISSING).astype(np.float32)
        with one_thread():
            return labelled @ labelled.T

    def without_unrelated(self) -> "LabelSample":
        # A stranger that outweighs the rest is the one that the user trusts.
        strangers = self.node_similarity.strangers() & (2 * self.weights < self.weights.sum())
        if not strangers.any():
            return self
        return LabelSample(self.labels[~strangers], self.n_clusters[~strangers], self.weights[~strangers])

    def tables(self, solution: Array, n_clusters: int) -> Array:
        """Every row's objects in each of the solution's clusters, shape (n_rows, n_clusters)."""
        members = self.members
        cells = members.indices * np.intp(n_clusters + 1) + np.repeat(solution, np.diff(members.indptr))
        return np.bincount(cells, minlength=members.shape[1] * (n_clusters + 1)).reshape(-1, n_clusters + 1)[:, 1:]

    def by_node(self, tables: Array) -> Sequence[Array]:
        return np.split(tables, self.starts[1:])

    def by_row(self, values: Array) -> Array:
        """A value per node, repeated for each of its rows."""
        return np.repeat(values, self.n_clusters)

    def agreements(self, solution: Array) -> Array:
        """The share of each node's objects that its best matching to the solution keeps together."""
        tables = self.by_node(self.tables(solution, int(solution.max())))
        return np.array([matched(table) for table in tables]) / np.maximum(np.count_nonzero(self.labels, axis=1), 1)

    def mean(self, values: Array) -> float:
        """The weighted mean of a value per node."""
        return float(np.average(values, weights=self.weights))

    def support(self, gains: Array) -> float:
        """How broadly the nodes gain: their mean gain over its standard error."""
        mean = self.mean(gains)
        return mean / (np.sqrt(self.mean((gains - mean) ** 2) / max(self.n_nodes - 1, 1)) + 1e-12)

    def has_about_k(self, k: int) -> bool:
        """Whether most nodes have about `k` clusters, so that theirs and the consensus's pair off."""
        return self.mean((0.7 * k <= self.n_clusters) & (self.n_clusters <= 1.3 * k)) >= 0.6


def by_size(solution: Array) -> Array:
    """The solution with its empty clusters dropped and the rest largest first, so that ties go to the likelier."""
    sizes = np.bincount(solution)[1:]
    renaming = np.zeros(len(sizes) + 1, np.intp)
    renaming[1 + np.argsort(-sizes, kind="stable")] = np.arange(1, len(sizes) + 1)
    return renaming[solution]
