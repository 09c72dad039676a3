"""Algorithm 1 of Ding, Su and Xu (MobiHoc 2016), sections 4.1 and 4.2.

A cluster is a point with one 0 or 1 per object. A centre is the mean of the points matched to it, kept here as
their integer sum: a column of the tally. Each node's best matching is the one with the largest inner products.
"""

import math

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.randomness import sample
from treevote.ensemble.voting.ballot import one_to_one
from treevote.errors import InputError
from treevote.limits import check_memory
from treevote.protocol.compare import Distance, MatchShown, Total, adopt, show
from treevote.protocol.count import count
from treevote.protocol.gather import GatherCandidates, gather
from treevote.protocol.job import Job, Verdict, Voter
from treevote.protocol.query import NodeContext, Order
from treevote.protocol.tree import Tree

MAX_ROUNDS = 5
_PRODUCTS = "inner products"


class ShowCentres(Order):
    """The tally, shape (n_clusters, n_objects), from object `start` on."""

    start: int
    centres: Array
    phase = "broadcast"

    def answer(self, context: NodeContext) -> None:
        own = context.clustering
        labels = own.labels[self.start :][: self.centres.shape[1]].astype(np.intp)
        # Sums of integers this small are exact in floating point.
        products = np.stack([np.bincount(labels, centre, own.n_clusters + 1)[1:] for centre in self.centres], axis=1)
        context.scratch[_PRODUCTS] = products.astype(np.int64) + (context.scratch[_PRODUCTS] if self.start else 0)


class MatchCentres(Total):
    """Match your clusters to the centres shown. The reply counts the nodes whose matching changed."""

    phase = "match"

    def answer(self, context: NodeContext) -> int:
        return adopt(context, one_to_one(context.scratch.pop(_PRODUCTS)))


async def geometric(tree: Tree, job: Job) -> Verdict:
    """A 6-approximation of the soft objective with probability 1 - eta."""
    n_clusters = padded_clusters(job)
    check_memory(len(job.voters) * n_clusters**2 * 8, "Matching this many clusters", "Use the method vote.")
    await show(tree, await _best_candidate(tree, job, n_clusters))
    await tree.ask(MatchShown())
    consensus, tally = await count(tree, job, n_clusters)
    for _ in range(MAX_ROUNDS - 1):
        for block, centres in tally.dense_blocks():
            await tree.ask(ShowCentres(block.start, centres.T.copy()))
        if await tree.ask(MatchCentres()) == 0:
            break
        consensus, tally = await count(tree, job, n_clusters)
    return Verdict(consensus.labels, tally)


def padded_clusters(job: Job) -> int:
    """The k to which every node is padded with empty clusters."""
    finest = max(job.voters, key=lambda voter: voter.n_clusters)
    if job.options.k is not None and job.options.k < finest.n_clusters:
        raise InputError(
            f"The method {job.options.method} cannot make fewer clusters than a node has, and {finest.name} has "
            f"{finest.n_clusters}. Raise k to that, or use the method vote."
        )
    return job.options.k or finest.n_clusters


def candidates(job: Job) -> list[Voter]:
    """⌈log2 1/eta⌉ random nodes, drawn by weight. Each is a 6-approximation with probability 1/2 (Lemma 4)."""
    ends = np.cumsum(job.weights)
    tickets = sample(job.options.seed, "candidates", int(ends[-1]), math.ceil(-math.log2(job.options.eta)))
    return [job.voters[rank] for rank in dict.fromkeys(np.searchsorted(ends, tickets, side="right").tolist())]


async def _best_candidate(tree: Tree, job: Job, n_clusters: int) -> Clustering:
    clusterings = await gather(tree, job, candidates(job), GatherCandidates)
    objectives = []
    for clustering in clusterings:
        await show(tree, clustering)
        objectives.append(await tree.ask(Distance()))
    return Clustering(clusterings[np.argmin(objectives)].labels, n_clusters)
