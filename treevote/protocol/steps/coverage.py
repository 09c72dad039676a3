"""Which objects the nodes labelled, and whether each node shares enough of them with the others."""

from collections.abc import Mapping, Sequence

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.errors import InputError
from treevote.phrases import listed
from treevote.protocol.job import Job
from treevote.protocol.query import NodeContext, PerNode, Query, fits
from treevote.protocol.tree import Tree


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
        return np.sum(replies, axis=0, dtype=np.uint16)

    def is_valid(self, reply: Array, nodes: Sequence[int]) -> bool:
        return fits(reply, (self.n_objects,), len(nodes))


async def count_voters(tree: Tree, job: Job) -> Array:
    """How many voters labelled each object. Only those with gaps are asked."""
    with_gaps = [voter.index for voter in job.voters if voter.n_labelled < job.n_objects]
    counts = np.full(job.n_objects, len(job.voters) - len(with_gaps), np.uint16)
    return counts + await tree.ask(CountVoters(job.n_objects), to=with_gaps) if with_gaps else counts


async def find_labelled(tree: Tree, sizes: Mapping[int, tuple[int, int]], n_objects: int) -> Array:
    """Whether any voter labelled each object. `sizes` has each voter's labelled objects and clusters."""
    if any(n_labelled == n_objects for n_labelled, _ in sizes.values()):
        return np.ones(n_objects, bool)
    cover = await tree.ask(Cover(n_objects))
    if len(sizes) > 1 and (cover == 1).any():
        shared = await tree.ask(CountShared((cover == 2).view(np.uint8)))
        alone = sorted(
            tree.names[index]
            for index, (n_labelled, n_clusters) in sizes.items()
            if shared[index] < min(0.02 * n_labelled, 10 * n_clusters)
        )
        if alone:
            raise InputError(
                f"No objects, or almost none, are in common between {listed(alone)} and any other node, "
                "so the clusters cannot be matched. Check that all nodes write their ids the same way."
            )
    return cover != 0
