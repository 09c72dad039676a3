"""From a solved sample to every object: the nodes' guesses are counted, and disputed objects go to a run-off."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.voting.ballot import Ballot
from treevote.ensemble.voting.tally import SparseTally, blocks
from treevote.limits import MAX_WEIGHT
from treevote.protocol.count import BALLOT, count
from treevote.protocol.gather import Objects
from treevote.protocol.job import Job
from treevote.protocol.query import NodeContext, Order, Query, fits
from treevote.protocol.tree import Tree
from treevote.views.judge import Judge
from treevote.views.sequence import likeliest_path

_JUDGE = "judge"  # its key in a context's scratch
_SHORTLIST = 3
_COSTS_PER_NAT = 2
_MAX_COST = 15
# The count weighs in the run-off as this share of every node's rating would, a cluster with no vote having this share.
_COUNT_WEIGHT = 0.2
_LEAST_SHARE = 0.02


class Study(Order):
    """Learn from this solution of the sample. With `guess`, also guess every object's cluster, and vote for that."""

    objects: Objects
    solution: Array
    n_clusters: int
    guess: bool
    phase = "ballots"

    def answer(self, context: NodeContext) -> None:
        judge = Judge(context.held, self.objects.among(context.clustering.n_objects), self.solution, self.n_clusters)
        context.scratch[_JUDGE] = judge
        if self.guess:
            context.guess = judge.guess()
            context.scratch[BALLOT] = Ballot(np.arange(self.n_clusters + 1, dtype=np.uint16) * judge.knows_something)


class Rate(Query[Array]):
    """The summed costs of the clusters in `shortlists`, which has a column for each `wanted` object from `start`."""

    start: int
    wanted: Array
    shortlists: Array
    heaviest: int
    phase = "run-off"
    reply_type = Array

    def answer(self, context: NodeContext) -> Array:
        nats = context.scratch[_JUDGE].rate(self.start + np.flatnonzero(self.wanted))
        nats = np.take_along_axis(nats.T, self.shortlists.astype(np.intp), axis=0)
        costs = np.rint(np.minimum(_COSTS_PER_NAT * (nats - nats.min(axis=0)), _MAX_COST))
        return costs.astype(np.uint32) * np.uint32(context.weight)

    def merge(self, replies: Sequence[Array]) -> Array:
        total = np.sum(replies, axis=0, dtype=np.uint32)
        return total - total.min(axis=0)

    def is_valid(self, reply: Array, nodes: Sequence[int]) -> bool:
        return fits(reply, self.shortlists.shape, len(nodes) * min(self.heaviest, MAX_WEIGHT) * _MAX_COST)

    def max_cells(self, n_nodes: int) -> int:
        return self.shortlists.size


async def count_and_run_off(tree: Tree, job: Job, objects: Objects, solution: Array) -> tuple[Array, SparseTally]:
    """Every object's cluster, and the tally of the nodes' guesses.

    The sample is rated twice, the nodes learning again in between. The shortlists stay, or clusters could collapse.
    """
    k, sampled = int(solution.max()), objects.among(job.n_objects)
    await tree.ask(Study(objects, solution.astype(np.uint16), k, guess=True))
    guessing = replace(job, voters=[replace(voter, n_clusters=k) for voter in job.voters])
    _, tally = await count(tree, guessing, k)
    known = np.zeros(job.n_objects, np.intp)
    known[sampled] = solution
    shortlists, head_starts, is_disputed = _shortlists(tally, known)

    async def decide(wanted: Array) -> Array:
        costs = await _rate(tree, job, shortlists, wanted) / (_COSTS_PER_NAT * np.mean(job.weights))
        costs = np.where(
            wanted, costs + len(job.voters) * head_starts, np.where(np.arange(len(costs)), np.inf, 0)[:, None]
        )
        places = costs.argmin(axis=0) if job.options.period is None else likeliest_path(costs, shortlists, k)
        return _with_every_cluster(shortlists[places, np.arange(job.n_objects)] + 1, known, k)

    labels = await decide(is_disputed & (known != MISSING))
    if is_disputed.any():
        await tree.ask(
            Study(objects, np.where(solution == MISSING, MISSING, labels[sampled]).astype(np.uint16), k, guess=False)
        )
        labels = await decide(is_disputed)
    return labels, tally


def _shortlists(tally: SparseTally, known: Array) -> tuple[Array, Array, Array]:
    """Each object's leading clusters from 0, what the count says against each in nats, and whether it is disputed.

    A vote also speaks for the clusters that such votes turned out to mean in the sample. The solution comes first.
    """
    k = tally.n_clusters
    meanings = 1e-9 * np.eye(k)
    for block, votes in tally.dense_blocks():
        is_known = known[block] != MISSING
        np.add.at(meanings.T, known[block][is_known] - 1, votes[is_known])
    meanings /= meanings.sum(axis=1, keepdims=True)

    shortlists = np.empty((min(_SHORTLIST, k), len(known)), np.int16)
    head_starts, is_disputed = np.empty(shortlists.shape, np.float32), np.empty(len(known), bool)
    for block, votes in tally.dense_blocks():
        shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
        support = (shares + shares @ meanings) / 2
        is_solution = known[block, None] == np.arange(1, k + 1)
        leaders = np.argsort(-(support + 2 * is_solution), axis=1, kind="stable")[:, :_SHORTLIST]
        shortlists[:, block] = leaders.T
        head_starts[:, block] = -_COUNT_WEIGHT * np.log(np.take_along_axis(support, leaders, axis=1).T + _LEAST_SHARE)
        is_disputed[block] = np.take_along_axis(votes, leaders[:, :1], axis=1)[:, 0] < votes.sum(axis=1)
    return shortlists, head_starts, is_disputed


async def _rate(tree: Tree, job: Job, shortlists: Array, wanted: Array) -> Array:
    costs = np.zeros(shortlists.shape, np.uint32)
    for block in blocks(job.n_objects, int(shortlists.max()) + 1):
        if (here := wanted[block]).any():
            query = Rate(
                block.start, here.view(np.uint8), shortlists[:, block][:, here].astype(np.uint16), max(job.weights)
            )
            costs[:, block][:, here] = await tree.ask(query)
    return costs


def _with_every_cluster(labels: Array, known: Array, k: int) -> Array:
    """A cluster that won no object keeps its sampled ones."""
    while len(empty := np.flatnonzero(np.bincount(labels, minlength=k + 1)[1:] == 0)):
        labels = np.where(np.isin(known, empty + 1), known, labels)
    return labels
