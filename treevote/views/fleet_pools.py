"""The pools of several nodes, for a sample of the objects, and what they say of a solution. Only labels are used."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treevote.ensemble.clustering import MISSING
from treevote.ensemble.matching import cross_count
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.numerics.arrays import Array, entropy
from treevote.views import tuning
from treevote.views.pool import Member

# The members that are cut for the fleet, and not as suits one view alone.
SHARED = tuple(member for member in Member if member != Member.OWN_COUNT)
_IMAGINED_OBJECTS = np.array([0.3, 1, 3, 10, 30, 100, 1_000])[:, None]


@dataclass(frozen=True, eq=False)
class Pools:
    """`labels[i]` has shape (n_clusterings, n_objects): node `i`'s pool, or its one clustering."""

    labels: Sequence[Array]
    weights: Array

    def sample(self, *members: Member) -> LabelSample:
        """These members of each pool as voters, which share their node's weight."""
        kept = self._members(members)
        counts = np.array([len(each) for each in kept])
        compact = np.array([by_size(row.astype(np.intp)) for each in kept for row in each], np.uint16)
        weights = np.repeat(math.lcm(*counts) * self.weights // counts, counts)
        return LabelSample(compact, compact.max(axis=1).astype(np.intp).clip(min=1), weights)

    @cached_property
    def shared(self) -> LabelSample:
        return self.sample(*SHARED)

    @cached_property
    def is_labelled(self) -> Array:
        return np.any([labels[0] != MISSING for labels in self.labels], axis=0)

    def information(self, solution: Array) -> Array:
        """The nats per object that the solution tells of each node's clusterings, on average over them."""
        return np.array([np.mean([_information(row, solution) for row in each]) for each in self._members(SHARED)])

    def agreement(self, solution: Array) -> float:
        """The nodes' information as a share of the entropies, so that solutions of any size can be compared."""
        theirs = self.shared.mean(np.array([label_entropy(row) for row in self.shared.labels]))
        scale = label_entropy(solution) ** tuning.ENTROPY_POWER * theirs ** (1 - tuning.ENTROPY_POWER)
        return float(np.clip(np.average(self.information(solution), weights=self.weights) / max(scale, 1e-9), 0, 1))

    def polished(self, solution: Array) -> Array:
        """The solution after some steps of a latent class model of the pools, unless that empties a cluster."""
        sample, k = self.shared, int(solution.max())
        voices = sample.by_row(tuning.POLISH_VOICES * sample.weights * len(self.labels) / sample.weights.sum())
        imagined = (sample.row_sizes / sample.by_row(sample.n_labelled).clip(min=1))[:, None] + 1e-9
        shares = np.eye(k + 1, dtype=np.float32)[solution, 1:]
        for _ in range(tuning.POLISH_STEPS):
            tables = sample.members.T @ shares + imagined
            tables /= np.add.reduceat(tables, sample.starts)[sample.node_of_row]
            nats = sample.members @ (voices[:, None] * np.log(tables)).astype(np.float32)
            nats += np.log(shares.sum(axis=0) + 1e-3)
            shares = np.exp(np.maximum(nats - nats.max(axis=1, keepdims=True), -30))
            shares *= self.is_labelled[:, None] / shares.sum(axis=1, keepdims=True)
        moved = by_size((shares.argmax(axis=1) + 1) * self.is_labelled)
        return moved if moved.max() == k else solution

    def _members(self, members: Sequence[Member]) -> list[Array]:
        """A node that has none of them gives its first clustering."""
        return [
            labels[[member for member in members if member < len(labels)] or [Member.BEST]] for labels in self.labels
        ]


def label_entropy(labels: Array) -> float:
    return entropy(np.bincount(labels)[1:])


def _information(labels: Array, solution: Array) -> float:
    """Mutual information, with each object's label forecast from the other objects, so that chance counts nothing."""
    table = cross_count(labels, int(labels.max()), solution, int(solution.max()))
    rows, columns = np.nonzero(table)
    if not len(rows):
        return 0.0
    counts, shares, sizes = table[rows, columns], (table.sum(axis=1) / table.sum())[rows], table.sum(axis=0)[columns]
    gains = np.log((counts - 1 + _IMAGINED_OBJECTS * shares) / (sizes - 1 + _IMAGINED_OBJECTS) / shares) @ counts
    return max(float(gains.max()), 0.0) / len(labels)
