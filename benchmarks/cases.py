"""Synthetic ensembles that stress a consensus method, and the plain method that `vote` is held against.

A case takes a random generator and gives labels, shape (n_nodes, n_objects) with -1 for missing, and their truth.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from treevote.ensemble.clustering import Array, canonical
from treevote.ensemble.distances.truth import TruthScore, score
from treevote.ensemble.matching import cross_count
from treevote.simulation import synthetic

Case = Callable[[np.random.Generator], tuple[Array, Array]]
N_OBJECTS = 22_632


def scored(labels: Array, truth: Array) -> TruthScore:
    return score(canonical(labels + 1), canonical(truth + 1))


def noisy_copy(random: np.random.Generator, truth: Array, noise: float, n_merges: int = 1) -> Array:
    return synthetic.noisy_copy(random, canonical(truth, None), noise, n_merges).labels.astype(np.int16) - 1


def plain(
    noise: float,
    n_nodes: int = 100,
    k: int = 10,
    n_objects: int = N_OBJECTS,
    n_merges: int = 1,
    shares: Callable[[np.random.Generator], Array] | None = None,
) -> Case:
    """The benchmark ensemble: each node moves a share of the objects, then merges pairs of clusters."""

    def make(random: np.random.Generator) -> tuple[Array, Array]:
        sizes = random.dirichlet(np.full(k, 3)) if shares is None else shares(random)
        truth = random.permutation(np.r_[np.arange(k), random.choice(k, n_objects - k, p=sizes / sizes.sum())])
        return np.stack([noisy_copy(random, truth, noise, n_merges) for _ in range(n_nodes)]), truth

    return make


def rare(noise: float, n_nodes: int = 100) -> Case:
    """The last cluster holds 0.2% of the objects."""
    return plain(noise, n_nodes, shares=lambda random: np.r_[0.998 * random.dirichlet(np.full(9, 3)), 0.002])


def none_small(noise: float) -> Case:
    """No cluster is under 3% of the objects."""
    return plain(noise, shares=lambda random: 0.03 + 0.7 * random.dirichlet(np.ones(10)))


def zipf(k: int, n_nodes: int, n_objects: int = 50_000) -> Case:
    return plain(0.25, n_nodes, k, n_objects, shares=lambda _: 1 / np.arange(1, k + 1))


def tiny_clusters(random: np.random.Generator) -> tuple[Array, Array]:
    truth = random.permutation(np.repeat(np.arange(400), random.integers(1, 11, 400)))
    return np.stack([noisy_copy(random, truth, 0.2) for _ in range(7)]), truth


def with_junk(random: np.random.Generator) -> tuple[Array, Array]:
    """The first 20 of 100 nodes are constant, and the next 20 random."""
    labels, truth = plain(0.4)(random)
    labels[:20], labels[20:40] = 0, random.integers(10, size=(20, len(truth)))
    return labels, truth


def thinly_labelled(random: np.random.Generator) -> tuple[Array, Array]:
    labels, truth = plain(0.4)(random)
    labels[random.random(labels.shape) > 0.3] = -1
    return labels, truth


def stretches(share: float, noise: float, n_objects: int = N_OBJECTS) -> Case:
    """Each node sees one stretch of the objects."""

    def make(random: np.random.Generator) -> tuple[Array, Array]:
        labels, truth = plain(noise, n_objects=n_objects)(random)
        return _in_stretches(random, labels, share), truth

    return make


def near_copies(random: np.random.Generator) -> tuple[Array, Array]:
    labels, truth = plain(0.3, 10)(random)
    bad = noisy_copy(random, truth, 0.7)
    labels[:3] = [noisy_copy(random, bad, 0.03, 0) for _ in range(3)]
    return labels, truth


def coarse(random: np.random.Generator) -> tuple[Array, Array]:
    """12 nodes see the 10 classes as 2 or 3 groups, with 5% noise. At least 3 nodes part any two classes."""
    truth = plain(0, 1)(random)[1]
    while True:
        groups = np.array([random.permutation(np.arange(10) % random.integers(2, 4)) for _ in range(12)])
        if ((groups[:, :, None] != groups[:, None]).sum(axis=0) + 3 * np.eye(10)).min() >= 3:
            return np.stack([noisy_copy(random, each[truth], 0.05, 0) for each in groups]), truth


def match_and_majority(labels: Array, truth: Array) -> Array:
    """Match each node to the consensus and take the majority, five times. It is handed the truth as its start."""
    consensus, k = truth, truth.max() + 1
    for _ in range(5):
        votes = np.zeros((len(truth), k + 1), np.uint8)
        for own in labels:
            rows, columns = linear_sum_assignment(-cross_count(own + 1, own.max() + 1, consensus + 1, k))
            choice = np.full(own.max() + 2, k)
            choice[rows] = columns
            votes[np.arange(len(truth)), choice[own]] += 1
        consensus = votes[:, :k].argmax(axis=1)
    return consensus


def sparse_votes(noise: float) -> Case:
    """50 nodes each label a random tenth of 500 objects, in five clusters of unequal sizes."""

    def make(random: np.random.Generator) -> tuple[Array, Array]:
        labels, truth = plain(noise, 50, 5, 500, 0, lambda _: np.array([8, 5, 4, 2, 1]))(random)
        labels[random.random(labels.shape) > 0.1] = -1
        is_seen = (labels >= 0).any(axis=0)
        return labels[:, is_seen], truth[is_seen]

    return make


def sorted_stretches(noise: float) -> Case:
    """20 nodes each see 30% of the objects, which are sorted by cluster. So each sees only some of the ten clusters."""

    def make(random: np.random.Generator) -> tuple[Array, Array]:
        truth = np.sort(plain(0, 1, n_objects=3_000)(random)[1])
        return _in_stretches(random, np.stack([noisy_copy(random, truth, noise, 0) for _ in range(20)]), 0.3), truth

    return make


def outnumbered(n_random: int, their_k: int) -> Case:
    """Five good nodes with eight clusters come first, and the rest are random."""

    def make(random: np.random.Generator) -> tuple[Array, Array]:
        labels, truth = plain(0.05, 5, 8, 3_000, 0)(random)
        return np.r_[labels, random.integers(their_k, size=(n_random, len(truth)))], truth

    return make


def _in_stretches(random: np.random.Generator, labels: Array, share: float) -> Array:
    length = int(share * labels.shape[1])
    for own, start in zip(labels, np.linspace(0, labels.shape[1] - length, len(labels)).astype(int), strict=True):
        own[:start] = own[start + length :] = -1
    return labels[random.permutation(len(labels))]
