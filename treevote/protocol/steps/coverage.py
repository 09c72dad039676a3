"""Which objects the nodes labelled, and whether each node shares enough of them with the others."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.phrases import listed, quoted
from treevote.protocol.job import Job
from treevote.protocol.query import NodeContext, PerNode, Query, fits
from treevote.protocol.tree import Tree

# A time of day, a time from the Unix epoch, or elapsed seconds.
_TIME = re.compile(r"\d:\d\d|^\d{10,19}$|^\d+\.\d+$")


class Cover(Query[Array]):
    """For each object, how many nodes labelled it: 0, 1, or 2 for more."""

    n_objects: int
    phase = "roll call"
    reply_type = Array

    def answer(self, context: NodeContext) -> Array:
        return (context.clustering.labels != MISSING).view(np.uint8)

    def merge(self, replies: Sequence[Array]) -> Array:
        total = replies[0]
        for reply in replies[1:]:
            total = np.minimum(total + reply, 2)
        return total

    def is_valid(self, reply: Array, nodes: Sequence[int]) -> bool:
        return fits(reply, (self.n_objects,), min(2, len(nodes)))

    def max_cells(self, n_nodes: int) -> int:
        return self.n_objects


class CountShared(PerNode[int]):
    """How many of the objects where `shared` is 1 each node labelled."""

    shared: Array
    phase = "roll call"
    reply_type = dict[int, int]

    def value(self, context: NodeContext) -> int:
        return int(np.count_nonzero(context.clustering.labels[self.shared != 0]))

    def is_valid_value(self, value: int) -> bool:
        return 0 <= value <= len(self.shared)


class CountVoters(Cover):
    """How many nodes labelled each object."""

    def merge(self, replies: Sequence[Array]) -> Array:
        return np.asarray(np.sum(replies, axis=0, dtype=np.uint16))

    def is_valid(self, reply: Array, nodes: Sequence[int]) -> bool:
        return fits(reply, (self.n_objects,), len(nodes))


async def count_voters(tree: Tree, job: Job) -> Array:
    """How many voters labelled each object. Only those with gaps are asked."""
    with_gaps = [voter.index for voter in job.voters if voter.n_labelled < job.n_objects]
    counts = np.full(job.n_objects, len(job.voters) - len(with_gaps), np.uint16)
    return counts + await tree.ask(CountVoters(job.n_objects), to=with_gaps) if with_gaps else counts


class FirstLabelled(PerNode[int]):
    """The first object that each node labelled."""

    n_objects: int
    phase = "roll call"
    reply_type = dict[int, int]

    def value(self, context: NodeContext) -> int:
        return int(np.argmax(context.clustering.labels != MISSING))

    def is_valid_value(self, value: int) -> bool:
        return 0 <= value < self.n_objects


def least_shared(n_labelled: int, n_clusters: int) -> float:
    """A clustering that shares fewer objects with the others is about other things, or spells its ids otherwise."""
    return min(0.02 * n_labelled, 10 * max(n_clusters, 1))


async def find_labelled(
    tree: Tree, sizes: Mapping[int, tuple[int, int]], n_objects: int, ids: Ids | None, are_windows: bool
) -> tuple[Array, list[int]]:
    """Whether any voter labelled each object, and which nodes cannot vote after all.

    `sizes` has each voter's labelled objects and clusters. A node with next to nothing in common with the others
    fails the run, unless the objects are windows and such nodes are few: one wrong clock must not stop a fleet.
    """
    if any(n_labelled == n_objects for n_labelled, _ in sizes.values()):
        return np.ones(n_objects, bool), []
    cover = await tree.ask(Cover(n_objects), to=sizes)
    if len(sizes) == 1 or not (cover == 1).any():
        return cover != 0, []
    shared = await tree.ask(CountShared((cover == 2).view(np.uint8)), to=sizes)
    by_name = sorted(sizes, key=tree.names.__getitem__)
    alone = [index for index in by_name if shared[index] < least_shared(*sizes[index])]
    if not alone:
        return cover != 0, []
    others = sorted(set(sizes) - set(alone), key=tree.names.__getitem__)
    if are_windows and len(others) > len(alone):
        return await tree.ask(Cover(n_objects), to=others) != 0, alone
    shown = [alone[0], (others or alone[1:])[0]]
    firsts = await tree.ask(FirstLabelled(n_objects), to=shown)
    examples = {tree.names[index]: ids.at(firsts[index]) for index in shown} if ids else {}
    raise InputError(_nothing_in_common([tree.names[index] for index in alone], examples, are_windows))


def _nothing_in_common(names: Sequence[str], examples: Mapping[str, str], are_windows: bool) -> str:
    if are_windows:
        way_out = "Check the logs' clocks and --timezone."
    elif examples and all(map(_TIME.search, examples.values())):
        way_out = "If these are times, pass --window, such as --window 1min."
    else:
        way_out = "Check that all nodes write their ids the same way."
    shown = " and ".join(f"{name} has {quoted(example)}" for name, example in examples.items())
    return (
        f"No objects, or almost none, are in common between {listed(names)} and any other node, "
        f"so the clusters cannot be matched{f': {shown}' if shown else ''}. {way_out}"
    )
