"""From the nodes' ratings of objects to sums, and from sums to states. Every live label is decided here.

A node's rating of an object is a row of bytes: a `Seen`, then each cluster's cost. An object's sums are its voters,
their weight, the weight of those that find it unfamiliar, and each cluster's cost. They are integers, so the order
of the votes does not matter. A window's state depends on its own sums and those of the `MEMORY` windows before it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import msgspec
import numpy as np

from treevote.numerics.arrays import Array, blocks
from treevote.views.sequence import hours_of

# In place of a cluster's number.
UNDECIDED, UNFAMILIAR = -1, -2
MEMORY = 12
COSTS_PER_NAT = 8
# However sure one node is, it cannot overrule many that are fairly sure.
MOST_NATS = 12
# A new state need not show in every sensor, so this share of the voters' weight can call an object unfamiliar.
_UNFAMILIAR_SHARE = 1 / 3
# With more states than this, there are too few windows to learn which follows which.
_MOST_CHAINED = 64
_IMAGINED_MOVES = 0.5
# No change of state is taken for rarer than this, so that a clear one shows in its own window.
_LEAST_CHANCE = 0.002


class Seen(IntEnum):
    """What a node has of an object."""

    NOTHING = 0
    FAMILIAR = 1
    UNFAMILIAR = 2


@dataclass(frozen=True, eq=False)
class Decided:
    """A row for each object."""

    states: Array  # a cluster's number, `UNFAMILIAR`, or `UNDECIDED` where the voters are fewer than the quorum
    confidence: Array  # the chance that the state is right, to four places, or 0 where there is no state
    voters: Array


class Rule(msgspec.Struct, frozen=True):
    """All that it takes to decide, beside the nodes' ratings."""

    clusters: list[int]  # their numbers, ascending, in the order of a rating's costs
    weights: dict[str, int]  # by the name of each node that has a model
    quorum: int = 1
    moves: list[list[int]] = []  # how often a window of one state was followed by one of another; empty for tables
    trust: float = 1.0  # how much the summed costs weigh against a state's tendency to last
    clear: float = 0.0  # the nats that hardly ever stood against a true state. What is beyond them weighs in full
    sharpness: float = 1.0  # the power that makes beliefs as sure as they proved to be
    window_ms: int = 0
    hours: list[list[int]] = []  # each state's cost in each hour of the day, if those told more than the nodes did

    @classmethod
    def of(
        cls,
        clusters: Sequence[int],
        weights: Mapping[str, int],
        quorum: int,
        numbers: Array | None = None,
        states: Array | None = None,
    ) -> Self:
        """The rule for states that follow one another as these did. `numbers` are the windows', ascending."""
        k = len(clusters)
        if numbers is None or states is None or k > _MOST_CHAINED:
            return cls(list(clusters), dict(weights), quorum)
        is_known = np.isin(states, clusters)
        codes, is_step = np.searchsorted(clusters, states[is_known]), np.diff(numbers[is_known]) == 1
        moves = np.bincount((k * codes[:-1] + codes[1:])[is_step], minlength=k * k).reshape(k, k)
        return cls(list(clusters), dict(weights), quorum, moves.tolist())

    @property
    def width(self) -> int:
        """How many sums an object has."""
        return 3 + len(self.clusters)

    def votes(self, node: str, ratings: Array) -> Array:
        """What a node's ratings add to the sums, shape (n_objects, width). Nothing where it saw nothing."""
        seen, costs, weight = ratings[:, :1], ratings[:, 1:].astype(np.int64), self.weights[node]
        is_voter, is_familiar = (seen != Seen.NOTHING).astype(np.int64), seen == Seen.FAMILIAR
        return np.hstack([is_voter, weight * np.hstack([is_voter, seen == Seen.UNFAMILIAR, costs * is_familiar])])

    def decide(self, sums: Array, numbers: Array | None = None, names: Mapping[int, str] | None = None) -> Decided:
        """The state of each row of `sums`. For windows, `numbers` ascend, and one that is left out had no voter.

        States that have the same one of `names` count as one, and the likeliest of them stands for it.
        """
        voters, weight, strange = sums[:, :3].T
        is_quorate = voters >= max(self.quorum, 1)
        is_unfamiliar = strange >= _UNFAMILIAR_SHARE * weight
        if numbers is not None:
            # A minority that has found every window unfamiliar for this long has a changed sensor.
            is_lasting = _count_before(is_unfamiliar & is_quorate, numbers) == MEMORY
            is_unfamiliar &= (2 * strange > weight) | ~is_lasting
        nats = sums[:, 3:] * (len(self.weights) / (COSTS_PER_NAT * sum(self.weights.values())))
        if numbers is not None and self.hours:
            nats += np.array(self.hours)[hours_of(numbers, self.window_ms)] / COSTS_PER_NAT
        beliefs = self.beliefs(nats, numbers) ** self.sharpness
        beliefs /= beliefs.sum(axis=1, keepdims=True)
        pooled, titles = beliefs.copy(), np.array([(names or {}).get(each) or "" for each in self.clusters])
        for title in set(titles) - {""}:
            pooled[:, titles == title] = beliefs[:, titles == title].cumsum(axis=1)[:, -1:]
        best = (beliefs * (pooled == pooled.max(axis=1, keepdims=True))).argmax(axis=1)
        is_decided = is_quorate & ~is_unfamiliar
        states = np.where(is_quorate, UNFAMILIAR, UNDECIDED)
        states[is_decided] = np.array(self.clusters)[best[is_decided]]
        return Decided(states, pooled.max(axis=1).round(4) * is_decided, voters)

    def beliefs(self, nats: Array, numbers: Array | None) -> Array:
        """Each state's chance, by the forward pass of a hidden Markov chain that starts `MEMORY` windows earlier.

        `einsum` sums in one order, where a matrix product may round a row differently in a larger batch.
        """
        nats = nats - nats.min(axis=1, keepdims=True)
        likelihoods = np.exp(-np.minimum(nats - (1 - self.trust) * np.minimum(nats, self.clear), 50))
        if numbers is None or not self.moves:
            return likelihoods / likelihoods.sum(axis=1, keepdims=True)
        counts = np.array(self.moves) + _IMAGINED_MOVES
        chances, beliefs = (
            np.maximum(counts / counts.sum(axis=1, keepdims=True), _LEAST_CHANCE),
            np.empty_like(likelihoods),
        )
        for block in blocks(len(numbers), 8 * len(counts)):
            belief = np.tile(counts.sum(axis=1), (block.stop - block.start, 1))
            for lag in range(MEMORY, -1, -1):
                rows = np.searchsorted(numbers, numbers[block] - lag)
                belief = np.einsum("ij,jk->ik", belief, chances)
                belief *= np.where((numbers[rows] == numbers[block] - lag)[:, None], likelihoods[rows], 1)
                belief /= belief.sum(axis=1, keepdims=True)
            beliefs[block] = belief
        return beliefs


def _count_before(is_marked: Array, numbers: Array) -> Array:
    """How many of the `MEMORY` windows before each are marked."""
    so_far = np.r_[0, np.cumsum(is_marked)]
    return so_far[:-1] - so_far[np.searchsorted(numbers, numbers - MEMORY)]
