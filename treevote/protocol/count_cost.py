"""Rough prices of the ways to bring votes to the coordinator, in bits."""

import math
from collections.abc import Sequence

import numpy as np

from treevote.numerics.arrays import Array, entropy

# The headers of a query and its reply on one link.
ROUND_BITS = 8 * 90
# A tree that stands for any other, where a price decides the result, has this many children to a node.
USUAL_CHILDREN = 4
# The variance of the score that one node gives one cluster, in points.
_SCORE_VARIANCE = 4


def loads(sizes: Sequence[int], indices: Sequence[int]) -> Array:
    """For each link of a tree with these subtree sizes, how many of these nodes lie beyond it."""
    before = np.r_[0, np.bincount(indices, minlength=len(sizes)).cumsum()]
    return before[np.arange(len(sizes)) + sizes] - before[:-1]


def busiest(sizes: Sequence[int], by_link: Array) -> float:
    """The most that one node carries, on its own link and its children's."""
    carried = by_link.tolist()
    for node, size in enumerate(sizes):
        child = node + 1
        while child < node + size:
            carried[node] += by_link[child]
            child += sizes[child]
    return float(max(carried))


def usual_sizes(n_nodes: int) -> Array:
    """The subtree sizes, in no order, of a full tree with `USUAL_CHILDREN`."""
    sizes, first, last = np.zeros(n_nodes, np.int64), np.arange(n_nodes), np.arange(n_nodes)
    while first[0] < n_nodes:
        sizes += (np.minimum(last + 1, n_nodes) - first).clip(0)
        first, last = USUAL_CHILDREN * first + 1, USUAL_CHILDREN * (last + 1)
    return sizes


def mask_bits(share: float) -> float:
    """Per object, to name that share of them."""
    return entropy(np.array([share, 1 - share])) / math.log(2)


def label_bits(labels: Array) -> float:
    """Per label, for one node's labels in the order of their objects. Long runs cost little."""
    alone = entropy(np.bincount(labels)) / math.log(2)
    changes = np.count_nonzero(labels[1:] != labels[:-1]) / max(len(labels) - 1, 1)
    return min(alone, mask_bits(changes) + changes * max(alone, 1))


def sum_bits(n_votes: Array, n_clusters: int, stray_share: float, is_scored: bool) -> Array:
    """Per object, for a tally of so many votes, of which `stray_share` go against the winner."""
    spread = 2 * math.pi * math.e * n_votes
    bits = math.log2(n_clusters) + (n_clusters - 1) / 2 * np.log2(1 + spread * stray_share / max(n_clusters - 1, 1))
    return bits + is_scored * n_clusters / 2 * np.log2(1 + spread * _SCORE_VARIANCE)
