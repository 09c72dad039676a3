"""How one node's clusters count toward the consensus clusters.

A ballot comes from the node's table: its clusters (rows) by the consensus clusters (columns). Nodes derive ballots
with operations that IEEE 754 rounds alike everywhere, so no logarithms: every platform gets the same integers.
"""

import enum
from collections.abc import Sequence

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.matching import best_matching
from treevote.ensemble.voting.confusion import likelihoods

MAX_SCORE = 15
# One point of score stands for this ratio of likelihoods.
SCORE_RATIO = 1.6


class Ballot(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """`choice[label]` is the consensus cluster, from 1, that a label votes for; `MISSING` abstains.

    `scores[label]`, if given, rates every consensus cluster from 0 to `MAX_SCORE`. `shares[label]`, if given,
    splits the vote into that many parts, in place of the one choice.
    """

    choice: Array
    scores: Array | None = None
    shares: Array | None = None

    def votes(self, n_clusters: int) -> Array:
        """What each label adds to the tally, shape (n_labels + 1, n_clusters)."""
        return self.choice[:, None] == np.arange(1, n_clusters + 1) if self.shares is None else self.shares

    def weighted_scores(self, weight: int) -> Array:
        assert self.scores is not None
        return self.scores.astype(np.uint16) * weight


class Form(enum.IntEnum):
    """The kinds of ballot, cheapest to count first."""

    ONE_TO_ONE = 0
    MANY_TO_ONE = 1
    SCORED = 2
    SPLIT = 3  # scored, and with the vote split: for clusters that straddle those of the consensus


def one_to_one(table: Array) -> Ballot:
    """Each cluster votes for its partner in the best matching."""
    rows, columns = best_matching(table)
    choice = np.zeros(len(table) + 1, np.uint16)
    choice[rows + 1] = columns + 1
    return Ballot(choice)


def many_to_one(table: Array) -> Ballot:
    """Each cluster votes for the consensus cluster that it overlaps most beyond chance."""
    choice = np.zeros(len(table) + 1, np.uint16)
    choice[1:] = (np.where(table > 0, surprise(table), -np.inf).argmax(axis=1) + 1) * table.any(axis=1)
    return Ballot(choice)


def derive(table: Array, form: Form) -> Ballot:
    """The ballot of that form. A cluster that the table does not show abstains."""
    if form == Form.ONE_TO_ONE:
        # A cluster that the matching leaves over, or pairs with a stranger, votes as it likes.
        rows, columns = best_matching(table)
        is_real = table[rows, columns] > 0
        choice = np.zeros(len(table) + 1, np.uint16) if is_real.sum() == len(table) else many_to_one(table).choice
        choice[rows[is_real] + 1] = columns[is_real] + 1
        return Ballot(choice)
    plain = many_to_one(table).choice
    if form == Form.MANY_TO_ONE:
        return Ballot(plain)
    return Ballot(plain, scores_of([table])[0], _shares(table) if form == Form.SPLIT else None)


def scores_of(tables: Sequence[Array]) -> list[Array]:
    """`Ballot.scores` for each of several nodes' tables."""
    n_rows, stacked = np.array([len(table) for table in tables]), np.concatenate(tables)
    likelihood, _ = likelihoods(stacked, n_rows)
    steps = np.cumprod(np.r_[np.sqrt(SCORE_RATIO), np.full(MAX_SCORE - 1, SCORE_RATIO)])
    scores = MAX_SCORE - np.searchsorted(steps, likelihood.max(axis=1, keepdims=True) / likelihood)
    scores[~stacked.any(axis=1)] = 0
    starts = np.cumsum(n_rows) - n_rows
    return np.split(np.insert(scores.astype(np.uint8), starts, 0, axis=0), (starts + np.arange(len(starts)))[1:])


def surprise(table: Array) -> Array:
    """How far each count is above what chance gives it, on the square-root scale where noise is about 0.5."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0) / max(table.sum(), 1))
    return np.sqrt(table) - np.sqrt(expected)


def _shares(table: Array) -> Array:
    """Each row in `MAX_SCORE` parts. Rounding the running sum keeps their total exact."""
    totals = np.maximum(table.sum(axis=1, keepdims=True), 1)
    running = (2 * MAX_SCORE * table.cumsum(axis=1) + totals) // (2 * totals)
    return np.pad(np.diff(running, prepend=0), ((1, 0), (0, 0))).astype(np.uint8)
