"""Distances from one clustering to many, and between all pairs, in bounded memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.distances.metrics import Metric
from treevote.ensemble.one_thread import one_thread

# Contingency tables are measured together, about this many cells at a time.
_BATCH_CELLS = 250_000


@dataclass(frozen=True)
class _Bundle:
    """A few clusterings as one, whose labels number the combinations of theirs.

    One pass over the objects then counts the tables of every pair from two bundles. `members`, shape
    (n_clusters of all, n_codes), says which clusters each code stands for; it is None for a lone clustering.
    """

    nodes: range
    codes: Array
    n_codes: int
    members: Array | None

    @classmethod
    def of(cls, clusterings: Sequence[Clustering], nodes: range) -> Self:
        radices = [clusterings[node].n_clusters + 1 for node in nodes]
        if len(nodes) == 1:
            return cls(nodes, clusterings[nodes[0]].labels, radices[0], None)
        codes = clusterings[nodes[0]].labels.astype(np.uint8)
        for node, radix in zip(nodes[1:], radices[1:], strict=True):
            codes *= radix
            np.add(codes, clusterings[node].labels, out=codes, casting="unsafe")
        digits = np.unravel_index(np.arange(math.prod(radices)), radices)
        members = [np.eye(radix)[1:, digit] for radix, digit in zip(radices, digits, strict=True)]
        return cls(nodes, codes, math.prod(radices), np.concatenate(members))

    def by_cluster(self, by_code: Array) -> Array:
        return by_code[1:] if self.members is None else self.members @ by_code


def distances_to(consensus: Clustering, clusterings: Sequence[Clustering], metric: Metric) -> Array:
    """Shape (n_nodes,). Every clustering must have a cluster."""
    bundles, own, distances = list(_bundles(clusterings)), _Bundle.of([consensus], range(1)), []
    for batch in _batches([each.n_codes * consensus.n_clusters for each in bundles]):
        sizes = [clusterings[node].n_clusters for place in batch for node in bundles[place].nodes]
        distances.append(metric.distances(_tables(bundles[batch.start : batch.stop], own), _starts(sizes)))
    return np.concatenate(distances)


def distance_matrix(clusterings: Sequence[Clustering], metric: Metric) -> Array:
    """Shape (n_nodes, n_nodes). Every clustering must have a cluster."""
    sizes = [each.n_clusters for each in clusterings]
    bundles = list(_bundles(clusterings))
    matrix = np.zeros((len(sizes), len(sizes)), np.int64 if metric.step else np.float64)
    for position, bundle in enumerate(bundles):
        own_sizes = sizes[bundle.nodes.start : bundle.nodes.stop]
        others = bundles[: position + (len(bundle.nodes) > 1)]
        for batch in _batches([other.n_codes * sum(own_sizes) for other in others]):
            nodes = slice(others[batch[0]].nodes.start, others[batch[-1]].nodes.stop)
            tables = np.split(_tables(others[batch.start : batch.stop], bundle), _starts(own_sizes)[1:], axis=1)
            for node, table in zip(bundle.nodes, tables, strict=True):
                matrix[node, nodes] = metric.distances(table, _starts(sizes[nodes]))
    lower = np.tril(matrix, -1)
    return lower + lower.T


def overlap_matrix(clusterings: Sequence[Clustering]) -> Array:
    """The objects that each two clusters share, with a row and a column for every cluster of every node."""
    n_clusters = sum(each.n_clusters for each in clusterings)
    bundles = list(_bundles(clusterings))
    lower = np.zeros((n_clusters, n_clusters), np.int32)
    for position, bundle in enumerate(bundles):
        tables = _tables(bundles[: position + 1], bundle)
        lower[len(tables) - tables.shape[1] : len(tables), : len(tables)] = tables.T
    return np.maximum(lower, lower.T)


def _tables(others: Sequence[_Bundle], bundle: _Bundle) -> Array:
    """A row for each cluster of `others`, and a column for each cluster of `bundle`."""
    from scipy.sparse import csr_array

    height = max(other.n_codes for other in others)
    own = np.multiply(bundle.codes, height, dtype=np.min_scalar_type(bundle.n_codes * height), casting="unsafe")
    # A sparse row adds up its repeated cells, over twice as fast as `bincount` counts them.
    ends, summed = np.array([0, len(own)], np.int32), np.empty_like(own)
    cells = csr_array((np.ones(len(own), np.int32), own.astype(np.int32), ends), (1, bundle.n_codes * height))
    by_code = []
    with one_thread():
        for other in others:
            cells.indices[:] = np.add(own, other.codes, out=summed, casting="unsafe")
            by_code.append(other.by_cluster(cells.toarray().reshape(-1, height).T[: other.n_codes]))
        return bundle.by_cluster(np.concatenate(by_code).T).T.astype(np.int64, copy=False)


def _bundles(clusterings: Sequence[Clustering]) -> Iterator[_Bundle]:
    # The table of two bundles should cost less to add up than it did to count.
    max_codes = min(256, math.isqrt(max(clusterings[0].n_objects, 4096)))
    first, n_codes = 0, 1
    for node, clustering in enumerate(clusterings):
        if node > first and n_codes * (clustering.n_clusters + 1) > max_codes:
            yield _Bundle.of(clusterings, range(first, node))
            first, n_codes = node, 1
        n_codes *= clustering.n_clusters + 1
    yield _Bundle.of(clusterings, range(first, len(clusterings)))


def _batches(n_cells: Sequence[int]) -> Iterator[range]:
    first = held = 0
    for position, size in enumerate(n_cells, 1):
        held += size
        if held >= _BATCH_CELLS or position == len(n_cells):
            yield range(first, position)
            first, held = position, 0


def _starts(sizes: Sequence[int]) -> Array:
    return np.cumsum([0, *sizes[:-1]])
