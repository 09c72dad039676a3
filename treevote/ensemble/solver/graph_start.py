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
from treevote.ensemble.randomness import random_bytes
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.matrices import dense, matrix
from treevote.ensemble.solver.sample import LabelSample, by_size

# The paper's theta: bits of scatter per node that divide a cluster's weight by e.
_SCATTER_BITS = 0.4
# The walk runs until the weakest direction that the pieces need has faded to this.
_FADE = 0.4
_POWER_STEPS = 12
_LLOYD_STEPS = 15


def even_weights(panel: LabelSample) -> Array:
    """The weight of each row as a link between two of its objects: its node's voice, shared among them."""
    return panel.by_row(panel.independence * panel.weights) / np.maximum(panel.row_sizes, 1)


def cluster_weights(panel: LabelSample) -> Array:
    """The even weights, less for a cluster that the other nodes scatter."""
    one, other, counts = panel.overlaps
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

    rank = min(len(scale), n_pieces + n_pieces // 3 + 8)
    basis = np.frombuffer(random_bytes(seed, "diffusion", len(scale) * rank), np.int8).reshape(-1, rank) + np.float32(
        0.5
    )
    for step in range(_POWER_STEPS):
        basis = scale * (walk @ (scale * basis))
        if step % 2:
            basis = np.linalg.qr(basis)[0]
    values, vectors = np.linalg.eigh(basis.T @ (scale * (walk @ (scale * basis))))
    values = np.clip(values[::-1], 1e-6, 1 - 1e-4)
    steps = max(0.5, np.log(_FADE) / np.log(values[min(n_pieces, rank) - 1]))
    points = members @ (scale * (basis @ vectors[:, ::-1]) * (values / values[0]) ** (steps - 0.5))
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-30)
    return by_size(np.where(degrees > 0, _k_means(points.astype(np.float32), n_pieces, seed) + 1, MISSING))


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


def _k_means(points: Array, n_centres: int, seed: int) -> Array:
    """Lloyd's algorithm from a greedy k-means++ start, for points of unit length. Returns clusters from 0.

    scikit-learn's would cost the coordinator a second and 45 MB to import, and its threads make sums irreproducible.
    """
    dice = np.frombuffer(random_bytes(seed, "k-means", 16 * n_centres), "<u4").reshape(-1, 4) / 2**32
    nearest, chosen = np.full(len(points), 2, np.float32), []
    for throw in dice:
        spread = np.cumsum(nearest, dtype=np.float64)
        if nearest.max() < 1e-5:
            break
        tried = np.searchsorted(spread, throw * spread[-1]).clip(max=len(points) - 1)
        gaps = np.minimum(nearest, np.maximum(1 - points[tried] @ points.T, 0))
        best = gaps.sum(axis=1).argmin()
        nearest = gaps[best]
        chosen.append(tried[best])
    centres, clusters, ones = points[chosen], np.zeros(len(points), np.intp), np.ones(len(points), np.intp)
    for _ in range(_LLOYD_STEPS):
        previous, clusters = clusters, (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        if np.count_nonzero(previous != clusters) <= len(points) // 200:
            break
        sums = matrix(ones.astype(np.float32), ones, clusters, len(centres)).T @ points
        centres = sums / np.maximum(np.bincount(clusters, minlength=len(centres)), 1)[:, None].astype(np.float32)
    return clusters
