"""The count: one convergecast of every node's votes, by the ballot that an earlier query left in its scratch."""

from collections.abc import Iterator, Sequence
from typing import Self

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.voting.ballot import MAX_SCORE, Ballot
from treevote.ensemble.voting.tally import SparseTally, Vote, add_rows, add_votes, is_sparse, tally_blocks
from treevote.limits import MAX_CLUSTERS, MAX_WEIGHT
from treevote.protocol.job import Job
from treevote.protocol.query import NodeContext, Query, fits
from treevote.protocol.tree import Tree

BALLOT = "ballot"  # its key in a context's scratch
# More tallies than this never beat their sum, so a reply may not hold more.
_MAX_TALLIES = 4


class Sums(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """A tally in the form that compresses best: each object's total and winner, then its other counts.

    `others` has shape (n_clusters - 1, n_objects); the last cluster's count stands in the winner's place.
    """

    totals: Array
    winners: Array
    others: Array

    @classmethod
    def of(cls, tally: Array) -> Self:
        n_objects, n_clusters = tally.shape
        winners = tally.argmax(axis=1)
        others = tally.T.copy()
        totals = others.sum(axis=0, dtype=np.uint64 if tally.itemsize > 2 else np.uint32)
        others[winners, np.arange(n_objects)] = others[-1]
        return cls(totals, winners.astype(np.min_scalar_type(n_clusters)), others[:-1])

    def tally(self) -> Array:
        rows = np.zeros((len(self.others) + 1, len(self.totals)), np.min_scalar_type(int(self.totals.max())))
        rows[:-1] = self.others
        at_winners = self.winners, np.arange(len(self.totals))
        rows[-1] = rows[at_winners]
        rows[at_winners] = self.totals - self.others.sum(axis=0, dtype=self.totals.dtype)
        return rows.T

    def is_valid(self, n_objects: int, n_clusters: int, most: int) -> bool:
        return (
            fits(self.totals, (n_objects,), most)
            and fits(self.winners, (n_objects,), n_clusters - 1)
            and fits(self.others, (n_clusters - 1, n_objects), most)
            and bool((self.others.sum(axis=0, dtype=np.uint64) <= self.totals).all())
        )


class SubtreeVotes(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """A subtree's votes: some as they were cast, the rest already summed."""

    votes: list[Vote]
    tallies: list[Sums] = []
    scores: list[Sums] = []


class Count(Query[SubtreeVotes]):
    """The votes for the objects from `start` up to `stop`. No node weighs more than `heaviest`."""

    start: int
    stop: int
    n_clusters: int
    heaviest: int
    scored: bool
    phase = "count"
    reply_type = SubtreeVotes

    def answer(self, context: NodeContext) -> SubtreeVotes:
        ballot: Ballot = context.scratch[BALLOT]
        if not ballot.choice.any():
            return SubtreeVotes([])
        return SubtreeVotes([Vote(context.voting.labels[self.start : self.stop], ballot, context.weight)])

    def merge(self, replies: Sequence[SubtreeVotes]) -> SubtreeVotes:
        return SubtreeVotes(
            [vote for box in replies for vote in box.votes],
            [sums for box in replies for sums in box.tallies],
            [sums for box in replies for sums in box.scores],
        )

    def forms(self, reply: SubtreeVotes) -> Iterator[SubtreeVotes]:
        if len(reply.tallies) <= _MAX_TALLIES:
            yield reply
        n_parts = len(reply.votes) + len(reply.tallies)
        if n_parts > 1 and (reply.tallies or not is_sparse(n_parts, self.n_clusters)):
            tally, scores = self.add_up(reply)
            if scores is None:
                yield SubtreeVotes([], [Sums.of(tally)])
            else:
                yield SubtreeVotes([], [Sums.of(tally)], [Sums.of(scores - scores.min(axis=1, keepdims=True))])

    def add_up(self, box: SubtreeVotes) -> tuple[Array, Array | None]:
        """The tally, and the summed scores if the ballots have them. Both have shape (n_objects, n_clusters)."""
        shape = self.stop - self.start, self.n_clusters
        tally = _plus(add_votes(box.votes, *shape), box.tallies)
        if not self.scored:
            return tally, None
        tables = [vote.ballot.weighted_scores(vote.weight) for vote in box.votes]
        return tally, _plus(add_rows([vote.labels for vote in box.votes], tables, shape), box.scores)

    def is_valid(self, reply: SubtreeVotes, nodes: Sequence[int]) -> bool:
        shape, most = (self.stop - self.start, self.n_clusters), len(nodes) * min(self.heaviest, MAX_WEIGHT)
        most_votes = most * (MAX_SCORE if self.scored else 1)
        return (
            len(reply.votes) + len(reply.tallies) <= len(nodes)
            and len(reply.scores) == (len(reply.tallies) if self.scored else 0)
            and all(map(self._is_valid_vote, reply.votes))
            and all(sums.is_valid(*shape, most_votes) for sums in reply.tallies)
            and sum(int(sums.totals.max()) for sums in reply.tallies) + sum(v.weight for v in reply.votes) <= most_votes
            and all(sums.is_valid(*shape, most * MAX_SCORE * self.n_clusters) for sums in reply.scores)
        )

    def max_cells(self, n_nodes: int) -> int:
        n_objects = self.stop - self.start
        one_vote = n_objects + (MAX_CLUSTERS + 1) * (1 + 2 * self.scored * self.n_clusters)
        n_tallies = 0 if is_sparse(n_nodes, self.n_clusters) else min(n_nodes // 2, _MAX_TALLIES)
        return n_nodes * one_vote + n_tallies * (1 + self.scored) * n_objects * (self.n_clusters + 1)

    def _is_valid_vote(self, vote: Vote) -> bool:
        choice, scores, shares = vote.ballot.choice, vote.ballot.scores, vote.ballot.shares
        return (
            1 <= vote.weight <= self.heaviest
            and fits(choice, (max(choice.size, 1),), self.n_clusters)
            and fits(vote.labels, (self.stop - self.start,), choice.size - 1)
            and self.scored == (scores is not None)
            and all(
                fits(each, (choice.size, self.n_clusters), MAX_SCORE) for each in (scores, shares) if each is not None
            )
            and (shares is None or (self.scored and shares.sum(axis=1).max() <= MAX_SCORE))
        )


async def count(
    tree: Tree, job: Job, n_clusters: int, head_start: Array | None = None
) -> tuple[Clustering, SparseTally]:
    """Each object's winning cluster, `MISSING` if it got no vote, and the tally. Ties go to the earlier cluster.

    With a `head_start` for each cluster, the ballots have scores, and the highest score plus head start wins.
    """
    labels = np.empty(job.n_objects, np.min_scalar_type(n_clusters))
    tallies = []
    scored = head_start is not None
    for block in tally_blocks(job.n_objects, n_clusters if scored else len(job.voters), n_clusters):
        query = Count(block.start, block.stop, n_clusters, max(job.weights), scored)
        box = await tree.ask(query)
        if not scored and not box.tallies and is_sparse(len(box.votes), n_clusters):
            tallies.append(SparseTally.of_votes(box.votes, block.stop - block.start, n_clusters))
            labels[block] = tallies[-1].winners()
        else:
            tally, scores = query.add_up(box)
            tallies.append(SparseTally.of(tally))
            best = (tally if scores is None else scores + head_start).argmax(axis=1)
            labels[block] = (best + 1) * (tallies[-1].lengths != 0)
    return Clustering(labels, n_clusters), SparseTally.stack(tallies)


def _plus(total: Array, summed: Sequence[Sums]) -> Array:
    if not summed:
        return total
    parts = [sums.tally() for sums in summed]
    total = total.astype(np.min_scalar_type(sum(int(part.max()) for part in [total, *parts])))
    for part in parts:
        np.add(total, part, out=total, casting="unsafe")
    return total
