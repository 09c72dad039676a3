"""Bringing labels to the coordinator. It remembers them, so no label crosses a link twice.

What it knows of a node, it need not ask: a query about those labels is answered from a copy, with the same result.
"""

from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.holdings import Holding
from treevote.ensemble.matching import cross_count
from treevote.ensemble.randomness import sample
from treevote.limits import check_memory
from treevote.numerics.arrays import ascending_set, blocks
from treevote.protocol.count_cost import ROUND_BITS, label_bits, loads
from treevote.protocol.job import Job, Voter
from treevote.protocol.query import NodeContext, PerNode, Query, Value, fits
from treevote.protocol.tree import Result, Tree, run_in_process

# The reply of all nodes for one block may hold this many times a block's usual cells: labels are narrow.
_ROOM = 4
# The labels of a larger ensemble are not remembered. Beside those, what is asked twice costs nothing.
_REMEMBERED_LABELS = 100_000_000
# Rows shorter than this gain more from sharing a header than from each having a code of its own.
_SHORT_ROW = 1_000


class Objects(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """The seeded sample from `start` up to `stop`, followed by the `extra` objects."""

    seed: int
    start: int
    stop: int
    extra: Array

    @classmethod
    def first(cls, seed: int, size: int) -> Self:
        return cls(seed, 0, size, np.zeros(0, np.uint32))

    def __len__(self) -> int:
        return self.stop - self.start + len(self.extra)

    def among(self, n_objects: int) -> Array:
        sampled = sample(self.seed, "survey", n_objects, self.stop)[self.start :]
        return np.concatenate([sampled, self.extra], dtype=np.intp) if len(self.extra) else sampled


class Rows(msgspec.Struct, frozen=True, eq=False, array_like=True, omit_defaults=True):
    """A row of labels for each node, in the order of their indices, in one or more matrices.

    With `guesses` there is one matrix, in which nodes that agree are mostly 0: where the first row has the label `a`,
    row `i + 1` has swapped 0 with `guesses[i, a]`.
    """

    parts: list[Array]
    guesses: Array | None = None

    @classmethod
    def guessed(cls, matrix: Array, n_clusters: int) -> Self:
        tables = [cross_count(matrix[0], n_clusters, row, n_clusters) for row in matrix[1:]]
        guesses = np.array([np.r_[0, table.argmax(axis=1) + 1] for table in tables], matrix.dtype)
        return cls([_swapped(matrix, guesses)], guesses)

    def rows(self) -> list[Array]:
        parts = self.parts if self.guesses is None else [_swapped(self.parts[0], self.guesses)]
        return [row for part in parts for row in part]


class Gather(Query[Rows], dict=True, omit_defaults=True):
    """Each node's labels, at most `n_clusters`, for some of the `n_objects`, in ascending order.

    Those are the objects from `start` up to `stop`, the first `n_sampled` of the seeded sample, and the running sum
    of `gaps`; but none of the first `n_skipped` of the sample.
    """

    n_objects: int
    n_clusters: int
    seed: int
    n_sampled: int = 0
    n_skipped: int = 0
    start: int = 0
    stop: int = 0
    gaps: Array | None = None
    phase = "gather"
    reply_type = Rows

    @classmethod
    def of(cls, job: Job, objects: slice | Array | Objects) -> Self:
        """For a stretch of objects, an ascending list, or a sample."""
        about = job.n_objects, max(voter.n_clusters for voter in job.voters), job.options.seed
        if isinstance(objects, slice):
            return cls(*about, start=objects.start, stop=objects.stop)
        if isinstance(objects, Objects):
            gaps = _gaps(ascending_set(objects.extra))
            return cls(*about[:2], objects.seed, objects.stop, objects.start, gaps=gaps)
        return cls(*about, gaps=_gaps(objects))

    @cached_property
    def objects(self) -> slice | Array:
        if not (self.n_sampled or self.n_skipped):
            if self.gaps is None:
                return slice(self.start, self.stop)
            if not self.stop:
                return self.gaps.cumsum(dtype=np.intp)
        is_wanted = np.zeros(self.n_objects, bool)
        is_wanted[self.start : self.stop] = True
        if self.gaps is not None:
            is_wanted[self.gaps.cumsum(dtype=np.intp)] = True
        sampled = Objects.first(self.seed, max(self.n_sampled, self.n_skipped)).among(self.n_objects)
        is_wanted[sampled] = np.arange(len(sampled)) >= self.n_skipped
        return np.flatnonzero(is_wanted)

    @property
    def size(self) -> int:
        return self.stop - self.start if isinstance(self.objects, slice) else len(self.objects)

    def answer(self, context: NodeContext) -> Rows:
        return Rows([context.clustering.labels[self.objects][None]])

    def merge(self, replies: Sequence[Rows]) -> Rows:
        return Rows([row[None] for reply in replies for row in reply.rows()])

    def forms(self, reply: Rows) -> Iterator[Rows]:
        if len(reply.parts) == 1 or self.size >= _SHORT_ROW:
            yield reply
        if len(reply.parts) > 1:
            matrix = np.concatenate(reply.parts)
            yield Rows([matrix])
            if self.n_clusters**2 <= 16 * self.size:
                yield Rows.guessed(matrix, self.n_clusters)

    def is_valid(self, reply: Rows, nodes: Sequence[int]) -> bool:
        return (
            all(len(part) and fits(part, (len(part), self.size), self.n_clusters) for part in reply.parts)
            and sum(map(len, reply.parts)) == len(nodes)
            and (
                reply.guesses is None
                or (
                    len(reply.parts) == 1
                    and fits(reply.guesses, (len(nodes) - 1, self.n_clusters + 1), self.n_clusters)
                )
            )
        )

    def max_cells(self, n_nodes: int) -> int:
        # Not `size`, which takes work: this is asked on the event loop.
        most = self.stop - self.start + self.n_sampled + (0 if self.gaps is None else len(self.gaps))
        return n_nodes * (most + self.n_clusters + 1)


class GatherSample(Gather):
    phase = "survey"


class GatherVotes(Gather):
    phase = "count"


class GatherToScore(Gather):
    phase = "score"


class GatherToCertify(Gather):
    phase = "certify"


class GatherCandidates(Gather):
    phase = "selection"


@dataclass
class Heard:
    """What the coordinator knows of one clustering. That includes the first `n_sampled` of the job's sample."""

    labels: Array
    is_known: Array
    n_sampled: int = 0


async def gather(
    tree: Tree, job: Job, voters: Sequence[Voter] | None = None, query: type[Gather] = Gather
) -> list[Clustering]:
    """The clusterings of `voters`, by default all, in their order."""
    voters = job.voters if voters is None else voters
    most = max(voter.n_clusters for voter in voters)
    check_memory(2 * len(voters) * job.n_objects * np.min_scalar_type(most).itemsize, "Gathering every label")
    labels = [np.empty(job.n_objects, np.min_scalar_type(voter.n_clusters)) for voter in voters]
    for block in blocks(job.n_objects, len(voters) // _ROOM):
        for own, row in zip(labels, await fetch(tree, job, voters, query.of(job, block)), strict=True):
            own[block] = row
    return [Clustering(own, voter.n_clusters) for own, voter in zip(labels, voters, strict=True)]


async def poll(tree: Tree, job: Job, voters: Sequence[Voter], objects: Objects) -> Array:
    """The labels of `voters` for `objects`, shape (n_voters, n_objects)."""
    query = GatherSample.of(job, objects)
    if not (voters and len(objects)):
        return np.zeros((len(voters), len(objects)), np.min_scalar_type(query.n_clusters))
    if job.options.certify and remembers(tree, job):
        await gather(tree, job, query=GatherToCertify)  # which the certificate needs anyway
    places = np.empty(job.n_objects, np.intp)
    places[query.objects] = np.arange(query.size)
    labels = np.stack(await fetch(tree, job, voters, query), dtype=np.min_scalar_type(query.n_clusters))
    return labels.take(places[objects.among(job.n_objects)], axis=1)


async def fetch(tree: Tree, job: Job, voters: Sequence[Voter], query: Gather) -> list[Array]:
    """Each voter's labels for the objects of `query`. Only what is new is asked for, and only of one of two copies."""
    if not remembers(tree, job):
        return await _ask(tree, voters, query)
    is_jobs_sample = query.seed == job.options.seed
    groups: dict[int, dict[bytes, Voter]] = {}
    for voter in _lacking(tree, voters, query.objects):
        if voter.digest not in tree.heard:
            blank = np.zeros(job.n_objects, np.min_scalar_type(voter.n_clusters))
            tree.heard[voter.digest] = Heard(blank, np.zeros(job.n_objects, bool))
        n_skipped = max(query.n_skipped, is_jobs_sample * tree.heard[voter.digest].n_sampled)
        groups.setdefault(n_skipped, {}).setdefault(voter.digest, voter)
    for n_skipped, group in groups.items():
        gaps, all_heard = query.gaps, [tree.heard[digest] for digest in group]
        if gaps is not None:
            listed = gaps.cumsum(dtype=np.intp)
            gaps = _gaps(listed[~np.all([heard.is_known[listed] for heard in all_heard], axis=0)])
        rest = msgspec.structs.replace(query, n_skipped=n_skipped, gaps=gaps)
        for heard, row in zip(all_heard, await _ask(tree, list(group.values()), rest), strict=True):
            heard.labels[rest.objects], heard.is_known[rest.objects] = row, True
            if is_jobs_sample and heard.n_sampled == n_skipped:
                heard.n_sampled = max(n_skipped, query.n_sampled)
    return [tree.heard[voter.digest].labels[query.objects] for voter in voters]


async def ask_about(
    tree: Tree, job: Job, voters: Sequence[Voter], query: PerNode[Value], labels: Gather, bits: tuple[float, float]
) -> dict[int, Value]:
    """Each voter's answer to a query that reads only what `labels` would fetch. It is fetched if that costs less.

    `bits` is about what the query takes, and what one node's answer takes.
    """
    lacking = _lacking(tree, voters, labels.objects)
    if lacking and tree.sizes and remembers(tree, job):
        load = loads(tree.sizes, [voter.index for voter in lacking])
        if fetch_bits(tree, job, lacking, labels.objects) <= (ROUND_BITS + bits[0] + load[load > 0] * bits[1]).sum():
            await fetch(tree, job, lacking, labels)
            lacking = []
    answers = await tree.ask(query, to=[voter.index for voter in lacking]) if lacking else {}
    return answers | {voter.index: query.value(_copy(tree, voter)) for voter in voters if voter.index not in answers}


def remembers(tree: Tree, job: Job) -> bool:
    return tree.sizes is not None and job.n_objects * len(job.voters) <= _REMEMBERED_LABELS


def has_every_label(tree: Tree, job: Job) -> bool:
    return not _lacking(tree, job.voters, slice(None))


def on_copies(tree: Tree, job: Job, work: Callable[[Tree], Coroutine[Any, Any, Result]]) -> Result:
    """Do `work` with no links, once the coordinator `has_every_label`."""
    copies = {voter.index: _copy(tree, voter) for voter in job.voters}
    contexts = [copies.get(index) or NodeContext(index, None) for index in range(len(tree.names))]
    return run_in_process(work(Tree(tree.names, list(copies))), contexts)


def fetch_bits(tree: Tree, job: Job, voters: Sequence[Voter], objects: slice | Array) -> float:
    """About what `fetch` would cost, where the coordinator `remembers`."""
    assert tree.sizes is not None
    groups: dict[int, list[int]] = {}
    for voter in _lacking(tree, voters, objects):
        is_known = tree.heard[voter.digest].is_known if voter.digest in tree.heard else np.zeros(job.n_objects, bool)
        groups.setdefault(int(np.count_nonzero(~is_known[objects])), []).append(voter.index)
    bits = usual_label_bits(tree, job)
    by_group = ((n_labels, loads(tree.sizes, indices)) for n_labels, indices in groups.items())
    return float(sum(n_labels * bits * load.sum() + ROUND_BITS * np.count_nonzero(load) for n_labels, load in by_group))


def usual_label_bits(tree: Tree, job: Job) -> float:
    """What a label costs, going by some of those that have come."""
    some = [heard.labels[heard.is_known] for heard in list(tree.heard.values())[:16]]
    return float(np.mean([label_bits(labels) for labels in some]) if some else np.log2(job.median_clusters))


async def _ask(tree: Tree, voters: Sequence[Voter], query: Gather) -> list[Array]:
    indices = sorted(voter.index for voter in voters)
    rows = dict(zip(indices, (await tree.ask(query, to=indices)).rows(), strict=True))
    # A relay holds a row only to the most clusters that any node has.
    return [
        row if (row := rows[voter.index]).max(initial=0) <= voter.n_clusters else row.clip(max=voter.n_clusters)
        for voter in voters
    ]


def _lacking(tree: Tree, voters: Sequence[Voter], objects: slice | Array) -> list[Voter]:
    return [
        each for each in voters if each.digest not in tree.heard or not tree.heard[each.digest].is_known[objects].all()
    ]


def _copy(tree: Tree, voter: Voter) -> NodeContext:
    holding = Holding(Clustering(tree.heard[voter.digest].labels, voter.n_clusters))
    return NodeContext(voter.index, holding, weight=voter.weight)


def _gaps(ascending: Array) -> Array | None:
    return np.diff(ascending, prepend=0).astype(np.uint32) if len(ascending) else None


def _swapped(matrix: Array, guesses: Array) -> Array:
    """It is its own inverse."""
    guessed, rest = guesses.take(matrix[0], axis=1), matrix[1:]
    return np.vstack([matrix[0], np.where(rest == guessed, 0, np.where(rest == 0, guessed, rest))])
