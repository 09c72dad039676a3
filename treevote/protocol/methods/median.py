"""The method `median`: gather the labels, and search for the lowest sum of distances to them."""

import dataclasses
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from treevote.ensemble.certificates.triangles import MAX_PATTERNS, relax
from treevote.ensemble.clustering import Clustering, canonical
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.holdings import Holding
from treevote.ensemble.median.search import find_median
from treevote.ensemble.voting.tally import tally_toward
from treevote.errors import InputError
from treevote.protocol.gather import gather
from treevote.protocol.job import Job, Verdict
from treevote.protocol.methods.geometric import geometric
from treevote.protocol.methods.vote.method import vote
from treevote.protocol.query import NodeContext
from treevote.protocol.tree import Tree, run_in_process


async def median(tree: Tree, job: Job) -> Verdict:
    """Never worse than `vote` or `geometric` with as many clusters, since it starts from them among others.

    Under `mirkin`, a clustering that the linear program proves best is the result, unless another `k` is asked for.
    """
    clusterings = await gather(tree, job)
    k, metric = job.options.k, job.options.metric
    weights, relaxed, verdicts = np.array(job.weights), [], []
    if metric == "mirkin" and len(patterns := Patterns.of(clusterings)) <= MAX_PATTERNS:
        relaxation = relax(patterns, weights)
        relaxed = [best := patterns.clustering(relaxation.clusters)]
        if relaxation.is_best and k in (None, best.n_clusters):
            return Verdict(best.labels, tally_toward(best, clusterings, job.weights))
    if k is None:
        verdicts.append(_rehearse(vote, tree, job, clusterings, None))
        k = canonical(verdicts[0].labels).n_clusters
    for method, its_k in ((vote, k), (geometric, max(k, *(voter.n_clusters for voter in job.voters)))):
        # A method that refuses this k is only one start fewer.
        with suppress(InputError):
            verdicts.append(_rehearse(method, tree, job, clusterings, its_k))
    rivals = [canonical(verdict.labels) for verdict in verdicts]
    consensus = find_median(clusterings, weights, k, metric, rivals + relaxed, job.options.seed)

    evidence, notes = (verdicts[0].evidence, list(verdicts[0].notes)) if verdicts else ((), [])
    if rivals and _largest_share(consensus) > 0.9 > 1.2 * _largest_share(rivals[0]):
        notes.append(
            f"Nearly every object is in one cluster: the nodes differ so much that the {metric} distance is lowest "
            "that way. The method vote finds the clusters that they have in common."
        )
    return Verdict(consensus.labels, tally_toward(consensus, clusterings, job.weights), evidence, notes)


def _largest_share(clustering: Clustering) -> float:
    return np.bincount(clustering.labels).max() / clustering.n_objects


def _rehearse(
    method: Callable[[Tree, Job], Coroutine[Any, Any, Verdict]],
    tree: Tree,
    job: Job,
    clusterings: Sequence[Clustering],
    k: int | None,
) -> Verdict:
    """Run another method on the gathered labels. It gives what it would on the tree, and sends nothing."""
    contexts = [NodeContext(index, None) for index in range(len(tree.names))]
    for voter, clustering in zip(job.voters, clusterings, strict=True):
        contexts[voter.index] = NodeContext(voter.index, Holding(clustering), weight=voter.weight)
    return run_in_process(
        method(tree, dataclasses.replace(job, options=msgspec.structs.replace(job.options, k=k))), contexts
    )
