"""Ding, Su and Xu's second baseline: each relay runs MCLA on its own clustering and its children's results.

It is the one method whose answer depends on the tree. As in the paper, a child's result counts as one clustering,
however many nodes it stands for; it takes the largest weight among them.
"""

from collections.abc import Sequence

import msgspec

from treevote.ensemble.clustering import Array, canonical
from treevote.ensemble.mcla import check_feasible, meta_cluster
from treevote.ensemble.voting.tally import SparseTally
from treevote.limits import MAX_CLUSTERS, MAX_WEIGHT
from treevote.protocol.job import Job, Verdict
from treevote.protocol.query import NodeContext, Query, fits
from treevote.protocol.tree import Tree


class Aggregate(msgspec.Struct, frozen=True, eq=False, array_like=True):
    labels: Array
    weight: int


class MetaCluster(Query[Aggregate], frozen=True):
    """The reply is one clustering for the whole subtree."""

    n_objects: int
    k: int
    seed: int
    phase = "aggregate"
    reply_type = Aggregate

    def answer(self, context: NodeContext) -> Aggregate:
        return Aggregate(context.clustering.labels, context.weight)

    def merge(self, replies: Sequence[Aggregate]) -> Aggregate:
        if len(replies) == 1:
            return replies[0]
        # METIS is swayed by the order of the vertices, and the order of children comes from their names.
        inputs = sorted(((canonical(each.labels), each.weight) for each in replies), key=lambda i: (i[0].digest, i[1]))
        clusterings, weights = zip(*inputs, strict=True)
        return Aggregate(meta_cluster(clusterings, weights, self.k, self.seed).labels, max(weights))

    def is_valid(self, reply: Aggregate, nodes: Sequence[int]) -> bool:
        most = self.k if len(nodes) > 1 else MAX_CLUSTERS
        is_clustering = fits(reply.labels, (self.n_objects,), most) and bool(reply.labels.any())
        return is_clustering and 0 < reply.weight <= MAX_WEIGHT

    def max_cells(self, n_nodes: int) -> int:
        return self.n_objects


async def mcla_aggregated(tree: Tree, job: Job) -> Verdict:
    k, seed = job.options.k or job.median_clusters, job.options.seed
    check_feasible(max(voter.n_clusters for voter in job.voters))
    consensus = canonical((await tree.ask(MetaCluster(job.n_objects, k, seed))).labels)
    if consensus.n_clusters > k:  # a lone node's labels pass through no merge
        consensus = meta_cluster([consensus], [1], k, seed)
    return Verdict(
        consensus.labels,
        SparseTally.undisputed(consensus),
        notes=["The method mcla-aggregated passes up labels and no votes, so every confidence is 1."],
    )
