"""The method `median`: gather the labels, and search for the lowest sum of distances to them."""

import dataclasses
from contextlib import suppress
from fractions import Fraction
from functools import partial

import msgspec
import numpy as np

from treevote.ensemble.certificates.triangles import MAX_PATTERNS, relax
from treevote.ensemble.clustering import Clustering, canonical
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.median.search import find_median
from treevote.ensemble.voting.tally import tally_toward
from treevote.errors import InputError
from treevote.protocol.gather import Heard, gather, on_copies
from treevote.protocol.job import Job, Verdict
from treevote.protocol.methods.geometric import geometric
from treevote.protocol.methods.vote.method import vote
from treevote.protocol.tree import Tree


@dataclasses.dataclass(frozen=True)
class Median(Verdict):
    cuts: Fraction | None = None  # the relaxation's bound under the job's weights, if it was solved


async def median(tree: Tree, job: Job) -> Median:
    """Never worse than `vote` or `geometric` with as many clusters, since it starts from them among others.

    Under `mirkin`, a clustering that the linear program proves best is the result, unless another `k` is asked for.
    """
    clusterings = await gather(tree, job)
    k, metric = job.options.k, job.options.metric
    weights, relaxed, verdicts, cuts = np.array(job.weights), [], [], None
    if metric == "mirkin" and len(patterns := Patterns.of(clusterings)) <= MAX_PATTERNS:
        relaxation = relax(patterns, weights)
        relaxed, cuts = [best := patterns.clustering(relaxation.clusters)], relaxation.bound
        if relaxation.is_best and k in (None, best.n_clusters):
            return Median(best.labels, tally_toward(best, clusterings, job.weights), cuts=cuts)
    is_known = np.ones(job.n_objects, bool)
    heard = {voter.digest: Heard(own.labels, is_known) for voter, own in zip(job.voters, clusterings, strict=True)}
    copies = Tree(tree.names, heard=heard)
    if k is None:
        verdicts.append(on_copies(copies, job, partial(vote, job=job)))
        k = canonical(verdicts[0].labels).n_clusters
    for method, its_k in ((vote, k), (geometric, max(k, *(voter.n_clusters for voter in job.voters)))):
        its_job = dataclasses.replace(job, options=msgspec.structs.replace(job.options, k=its_k))
        # A method that refuses this k is only one start fewer.
        with suppress(InputError):
            verdicts.append(on_copies(copies, job, partial(method, job=its_job)))
    rivals = [canonical(verdict.labels) for verdict in verdicts]
    consensus = find_median(clusterings, weights, k, metric, rivals + relaxed, job.options.seed)

    evidence, notes = (verdicts[0].evidence, list(verdicts[0].notes)) if verdicts else ((), [])
    if rivals and _largest_share(consensus) > 0.9 > 1.2 * _largest_share(rivals[0]):
        notes.append(
            f"Nearly every object is in one cluster: the nodes differ so much that the {metric} distance is lowest "
            "that way. The method vote finds the clusters that they have in common."
        )
    return Median(consensus.labels, tally_toward(consensus, clusterings, job.weights), evidence, notes, cuts=cuts)


def _largest_share(clustering: Clustering) -> float:
    return np.bincount(clustering.labels).max() / clustering.n_objects
