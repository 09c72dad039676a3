"""Solving a panel by its graph: cut the objects into small pieces, then link the pieces. It suits any nodes.

Two objects are joined by every cluster that they share, with the weight that Huang, Wang and Lai (2018) give a
cluster: less the more the other nodes scatter it. Everything is computed from the clusters' overlaps, so no
matrix of objects by objects is made, unless they are few.
"""

from collections.abc import Iterator

import numpy as np

from treevote.ensemble.clustering import MISSING, Array, Clustering
from treevote.ensemble.coassociation.linkage import average_link
from treevote.ensemble.coassociation.pair_votes import coassociation
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.matrices import dense, matrix, non_zeros
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.numerics.arrays import unit_rows
from treevote.numerics.k_means import k_means_codes
from treevote.numerics.subspace import leading_vectors

# The paper's theta: bits of scatter per node that divide a cluster's weight by e.
_SCATTER_BITS = 0.4
# The walk runs until the weakest direction that the pieces need has faded to this.
_FADE = 0.4
_ROUNDS = 4


def even_weights(panel: LabelSample) -> Array:
    """The weight of each row as a link between two of its objects: its node's voice, shared among them."""
    return panel.by_row(panel.independence * panel.weights) / np.maximum(panel.row_sizes, 1)


def cluster_weights(panel: LabelSample) -> Array:
    """The even weights, less for a cluster that the other nodes scatter."""
    one, other, counts = non_zeros(panel.overlaps)
    sizes = np.maximum(panel.row_sizes, 1).astype(np.float64)
    voice = panel.by_row(panel.independence * panel.weights)
    shares = counts / sizes[one]
    scatter = np.bincount(one, -shares * np.log2(shares) * voice[other], len(sizes))
    return even_weights(panel) * np.exp(-scatter / (_SCATTER_BITS * (panel.independence @ panel.weights)))


def cut_into_pieces(panel: LabelSample, link_weights: Array, n_pieces: int, seed: int) -> Array:
    """At most `n_pieces` tight groups: k-means on where a random walk from each object gets to."""
    members = panel.members
    degrees = members @ (link_weights * panel.row_sizes)
    scale = np.sqrt(link_weights / link_weights.max())[:, None].astype(np.float32)
    inverse = np.divide(link_weights.max(), degrees, out=np.zeros(len(degrees)), where=degrees > 0)
    walk = members.T @ (members * inverse[:, None].astype(np.float32))
    if walk.size * 20 > walk.shape[0] ** 2:
        walk = dense(walk)

    random, rank = np.random.default_rng(seed % 2**64), min(len(scale), n_pieces + n_pieces // 3 + 8)
    start = random.random((len(scale), rank), np.float32) - np.float32(0.5)
    vectors, values = leading_vectors(lambda block: scale * (walk @ (scale * block)), start, rank, _ROUNDS, degree=2)
    values = np.clip(values, 1e-6, 1 - 1e-4)
    steps = max(0.5, np.log(_FADE) / np.log(values[min(n_pieces, rank) - 1]))
    points = unit_rows(members @ (scale * vectors * (values / values[0]) ** (steps - 0.5))).astype(np.float32)
    return by_size(np.where(degrees > 0, k_means_codes(points, n_pieces, random, 1) + 1, MISSING))


def likeness(panel: LabelSample, link_weights: Array, pieces: Array) -> Array:
    """The mean weight of the links between the objects of each two pieces."""
    cells, n_rows = panel.cells(pieces), len(link_weights)
    shares = cells.count / np.bincount(pieces)[1:][cells.column] * np.sqrt(link_weights[cells.row])
    profiles = matrix(shares, np.bincount(cells.row, minlength=n_rows), cells.column, cells.n_columns)
    return dense(profiles.T @ profiles)


def link(panel: LabelSample, link_weights: Array, pieces: Array, k: int) -> Array:
    """Join pieces by average link until there are at most `k`."""
    if pieces.max() <= k:
        return pieces
    joined = average_link(likeness(panel, link_weights, pieces), np.bincount(pieces)[1:], k)
    return by_size(np.r_[MISSING, joined + 1][pieces])


def link_objects(panel: LabelSample, k: int) -> Array:
    """Average link on the objects themselves, by the share of the nodes that saw both of two which joined them."""
    together = dense((panel.members * panel.by_row(panel.independence).astype(np.float32)) @ panel.members.T)
    seen = (panel.labels != MISSING).astype(np.float32)
    together /= np.maximum((seen.T * panel.independence.astype(np.float32)) @ seen, 1)
    return by_size(
        (average_link(together, np.ones(panel.n_objects), min(k, panel.n_objects)) + 1) * (panel.n_votes > 0)
    )


def link_patterns(panel: LabelSample, k: int) -> Iterator[Array]:
    """What `eac` makes of every object, if the nodes label them in few enough ways for that to be quick."""
    patterns = Patterns.of([Clustering(own, n) for own, n in zip(panel.labels, panel.n_clusters, strict=True)])
    if k <= len(patterns) <= tuning.LINKED_PATTERNS:
        clusters = average_link(coassociation(patterns.labels, panel.weights), patterns.counts, k)
        yield by_size(np.append(clusters + 1, MISSING)[patterns.of_object])
