"""Bringing whole clusterings to the coordinator."""

from collections.abc import Sequence

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.voting.tally import blocks
from treevote.limits import check_memory
from treevote.protocol.job import Job, Voter
from treevote.protocol.query import NodeContext, PerNode, fits
from treevote.protocol.tree import Tree

# The reply of all nodes for one block may hold this many times a block's usual cells: labels are narrow.
_ROOM = 4


class Gather(PerNode[Array]):
    """Each node's labels, at most `n_clusters`, for the objects from `start` up to `stop`."""

    start: int
    stop: int
    n_clusters: int
    phase = "gather"
    reply_type = dict[int, Array]

    def value(self, context: NodeContext) -> Array:
        return context.clustering.labels[self.start : self.stop]

    def is_valid_value(self, value: Array) -> bool:
        return fits(value, (self.stop - self.start,), self.n_clusters)

    def max_cells(self, n_nodes: int) -> int:
        return n_nodes * (self.stop - self.start)


class GatherToCertify(Gather):
    phase = "certify"


class GatherCandidates(Gather):
    phase = "selection"


async def gather(
    tree: Tree, job: Job, voters: Sequence[Voter] | None = None, query: type[Gather] = Gather
) -> list[Clustering]:
    """The clusterings of `voters`, by default all, in their order."""
    voters = job.voters if voters is None else voters
    most = max(voter.n_clusters for voter in voters)
    check_memory(2 * len(voters) * job.n_objects * np.min_scalar_type(most).itemsize, "Gathering every label")
    labels = [np.empty(job.n_objects, np.min_scalar_type(voter.n_clusters)) for voter in voters]
    for block in blocks(job.n_objects, len(voters) // _ROOM):
        reply = await tree.ask(query(block.start, block.stop, most), to=[voter.index for voter in voters])
        for own, voter in zip(labels, voters, strict=True):
            own[block] = reply[voter.index]
    return [
        Clustering(own.clip(max=voter.n_clusters, out=own), voter.n_clusters)
        for own, voter in zip(labels, voters, strict=True)
    ]
