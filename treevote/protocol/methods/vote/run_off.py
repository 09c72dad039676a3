"""From a solved sample to every object: the nodes' guesses are counted, and disputed objects go to a run-off."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treevote.ensemble.clustering import MISSING, with_every_cluster
from treevote.ensemble.voting.ballot import Ballot
from treevote.ensemble.voting.tally import SparseTally
from treevote.limits import MAX_WEIGHT
from treevote.numerics.arrays import Array, blocks, evenly
from treevote.protocol.count import BALLOT, count
from treevote.protocol.gather import Objects
from treevote.protocol.job import Job
from treevote.protocol.query import NodeContext, Order, Query, fits
from treevote.protocol.tree import Tree
from treevote.views.judge import Judge
from treevote.views.sequence import likeliest_path

JUDGE = "judge"  # its key in a context's scratch
# Every node learns from about this many of its own objects, and from this many of each cluster if there are such.
_OBJECTS, _OBJECTS_PER_CLUSTER = 20_000, 100
_SHORTLIST = 3
_COSTS_PER_NAT = 2
_MAX_COST = 15
# The count weighs in the run-off as this share of every node's rating would, a cluster with no vote having this share.
_COUNT_WEIGHT = 0.2
_LEAST_SHARE = 0.02


class Study(Order):
    """Learn from this solution of these objects, in ascending order. With `guess`, vote by what was learnt."""

    objects: Objects
    solution: Array
    n_clusters: int
    guess: bool
    phase = "ballots"

    def answer(self, context: NodeContext) -> None:
        judge = Judge(
            context.held, in_order(self.objects, context.clustering.n_objects), self.solution, self.n_clusters
        )
        context.scratch[JUDGE] = judge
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
        nats = context.scratch[JUDGE].rate(self.start + np.flatnonzero(self.wanted))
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


def in_order(objects: Objects, n_objects: int) -> Array:
    """In ascending order, in which labels that come in runs pack small."""
    return np.sort(objects.among(n_objects))


def to_learn_from(job: Job, labels: Array) -> Objects:
    """A seeded sample of the objects, and further ones of the clusters of which it has too few."""
    fewest = min([voter.n_labelled for voter in job.voters if voter.has_view] or [job.n_objects])
    sample = Objects.first(job.options.seed, min(_OBJECTS * job.n_objects // fewest, job.n_objects))
    outside = np.delete(np.arange(job.n_objects), sample.among(job.n_objects))
    lacking = _OBJECTS_PER_CLUSTER - np.bincount(np.delete(labels, outside), minlength=int(labels.max()) + 1)
    rare = [evenly(outside[labels[outside] == label], lacking[label]) for label in np.flatnonzero(lacking[1:] > 0) + 1]
    return Objects(sample.seed, 0, sample.stop, np.concatenate([outside[:0], *rare]).astype(np.uint32))


async def count_and_run_off(
    tree: Tree, job: Job, objects: Objects, solution: Array, held: Array | None = None
) -> tuple[Array, SparseTally]:
    """Every object's cluster, and the tally of the nodes' guesses. An object that has a label in `held` keeps it.

    A solution that the nodes found is rated twice, and they learn again in between. The shortlists stay, or clusters
    could collapse. Windows with no `k` are rated once, since their clusters are only the pieces of states.
    """
    k, sampled, known = int(solution.max()), in_order(objects, job.n_objects), np.zeros(job.n_objects, np.uint16)
    known[objects.among(job.n_objects)] = solution
    await tree.ask(Study(objects, known[sampled], k, guess=True))
    guessing = replace(job, voters=[replace(voter, n_clusters=k) for voter in job.voters])
    _, tally = await count(tree, guessing, k)
    if held is not None:
        known = np.where(held != MISSING, held, known)
    shortlists, head_starts, is_disputed = _shortlists(tally, known)

    async def decide(wanted: Array) -> Array:
        costs = np.full(shortlists.shape, np.inf, np.float32)
        costs[0] = 0
        rated = await _rate(tree, job, np.flatnonzero(wanted), shortlists[:, wanted], k)
        costs[:, wanted] = rated + len(job.voters) * head_starts[:, wanted]
        places = costs.argmin(axis=0) if job.numbers is None else likeliest_path(costs, shortlists, k)
        return with_every_cluster(shortlists[places, np.arange(job.n_objects)] + 1, known, k)

    if held is not None:
        return await decide(is_disputed & (held == MISSING)), tally
    if job.numbers is not None and job.options.k is None:
        return await decide(is_disputed), tally
    labels = await decide(is_disputed & (known != MISSING))
    if is_disputed.any():
        await tree.ask(Study(objects, (labels * (known != MISSING))[sampled].astype(np.uint16), k, guess=False))
        labels = await decide(is_disputed)
    return labels, tally


async def rate_all(tree: Tree, job: Job, objects: Array, k: int, nodes: Sequence[int] | None = None) -> Array:
    """The nodes' summed nats against each cluster for these ascending objects, by what they last studied."""
    return (await _rate(tree, job, objects, np.repeat(np.arange(k)[:, None], len(objects), axis=1), k, nodes)).T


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


async def _rate(
    tree: Tree, job: Job, objects: Array, shortlists: Array, k: int, nodes: Sequence[int] | None = None
) -> Array:
    costs, wanted = np.zeros(shortlists.shape, np.float32), np.zeros(job.n_objects, np.uint8)
    wanted[objects] = 1
    for block in blocks(job.n_objects, k):
        first, stop = np.searchsorted(objects, [block.start, block.stop])
        if first < stop:
            query = Rate(block.start, wanted[block], shortlists[:, first:stop].astype(np.uint16), max(job.weights))
            costs[:, first:stop] = await tree.ask(query, to=nodes)
    return costs / np.float32(_COSTS_PER_NAT * np.mean(job.weights))
