"""Counting in waves: the first few nodes vote on every object, and each later wave only on those still open."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.voting.ballot import MAX_SCORE, Ballot
from treevote.ensemble.voting.tally import SparseTally, add_rows
from treevote.numerics.arrays import blocks
from treevote.protocol.gather import GatherVotes, fetch
from treevote.protocol.job import Job, Verdict, Voter
from treevote.protocol.tree import Tree

# When no more than this share of the objects is open, and the panel has voted, they go to their leaders.
NEGLIGIBLE = 5e-5


@dataclass(frozen=True)
class Waves:
    """Wave `i` is the `voters` before `ends[i]` who have not yet voted. A `lead` of so many points settles an object.

    The first `n_surveyed` of them are the panel.
    """

    voters: Sequence[Voter]
    ends: Sequence[int]
    lead: float
    n_surveyed: int


class Standing:
    """The votes and the scores of some objects so far, each of shape (n_clusters, n_objects)."""

    def __init__(self, n_clusters: int, n_objects: int, job: Job, head_start: Array | None) -> None:
        dtype = np.promote_types(np.uint16, np.min_scalar_type(MAX_SCORE * sum(job.weights)))
        self.votes, self.scores = np.zeros((2, n_clusters, n_objects), dtype)
        self._head_start = head_start

    def add(self, labels: Sequence[Array], ballots: Sequence[Ballot], voters: Sequence[Voter]) -> None:
        n_clusters, n_objects = self.votes.shape
        tables = [
            np.concatenate(
                [ballot.votes(n_clusters) * np.uint16(voter.weight), ballot.weighted_scores(voter.weight)], 1
            )
            for ballot, voter in zip(ballots, voters, strict=True)
        ]
        sums = add_rows(labels, tables, (n_objects, 2 * n_clusters)).T.copy()
        self.votes += sums[:n_clusters]
        self.scores += sums[n_clusters:]

    def leaders(self) -> tuple[Array, Array]:
        """Each object's winner from 0, by the rule of a full count, and its lead in score over every other cluster.

        The lead leaves out the head start, so that a rare cluster's objects are as safe as any.
        """
        n_clusters, n_objects = self.votes.shape
        merits = self.votes if self._head_start is None else self.scores + self._head_start[:, None]
        # Far faster than `argmax` down the columns.
        earliness = np.arange(n_clusters, 0, -1, dtype=np.min_scalar_type(n_clusters))[:, None]
        winners = n_clusters - ((merits == merits.max(axis=0)) * earliness).max(axis=0).astype(np.intp)
        cells, scores = winners * n_objects + np.arange(n_objects), self.scores.reshape(-1)
        own = scores[cells]
        scores[cells] = 0
        leads = own.astype(np.int32) - self.scores.max(axis=0)
        scores[cells] = own
        return winners, leads

    def keep(self, positions: Array) -> None:
        self.votes, self.scores = self.votes.take(positions, axis=1), self.scores.take(positions, axis=1)


async def count_in_waves(
    tree: Tree,
    job: Job,
    waves: Waves,
    ballots_of: Callable[[Sequence[Voter]], Awaitable[list[Ballot]]],
    n_clusters: int,
    head_start: Array | None,
) -> Verdict:
    """As `count`, for ballots that all have scores. An object's tally holds the votes that it took to settle."""
    labels, tallies = np.empty(job.n_objects, np.min_scalar_type(n_clusters)), []
    for block in blocks(job.n_objects, max(min(n_clusters, 32), waves.ends[0] // 4)):
        size = block.stop - block.start
        standing, still_open = Standing(n_clusters, size, job, head_start), np.arange(size)
        tally = standing.votes  # which `keep` leaves behind, with the first wave's votes
        for start, end in zip([0, *waves.ends], waves.ends, strict=False):
            wave = waves.voters[start:end]
            voting = [pair for pair in zip(wave, await ballots_of(wave), strict=True) if pair[1].choice.any()]
            query = GatherVotes.of(job, block if len(still_open) == size else block.start + still_open)
            for part in blocks(len(voting), len(still_open) // 16, least=1):
                voters, ballots = zip(*voting[part], strict=True)
                standing.add(await fetch(tree, job, voters, query), ballots, voters)
            winners, leads = standing.leaders()
            labels[block][still_open] = np.where(standing.votes.any(axis=0), winners + 1, MISSING)
            if tally is not standing.votes:
                tally[:, still_open] = standing.votes
            unsettled = np.flatnonzero(leads < waves.lead)
            still_open = still_open[unsettled]
            is_negligible = len(still_open) <= NEGLIGIBLE * size and end >= waves.n_surveyed
            if not len(still_open) or (is_negligible and labels[block].all()):
                break
            standing.keep(unsettled)
        tallies.append(SparseTally.of(tally.T.astype(np.min_scalar_type(int(tally.max())), order="C")))
    first = waves.voters[: waves.ends[0]]
    parts = [int(ballot.votes(n_clusters).sum(axis=1).max()) for ballot in await ballots_of(first)]
    usual_votes = sum(each * voter.weight * voter.n_labelled for each, voter in zip(parts, first, strict=True))
    return Verdict(labels, SparseTally.stack(tallies), usual_votes=usual_votes // job.n_objects)
