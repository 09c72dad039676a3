"""The baselines `eac` and `random-walk`, which gather the labels and cluster their co-association matrix."""

from collections.abc import Callable

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.coassociation.linkage import average_link
from treevote.ensemble.coassociation.pair_votes import coassociation
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.coassociation.random_walker import random_walker
from treevote.ensemble.voting.tally import tally_toward
from treevote.protocol.gather import gather
from treevote.protocol.job import Job, Verdict
from treevote.protocol.tree import Tree


async def eac(tree: Tree, job: Job) -> Verdict:
    """Fred and Jain's evidence accumulation (PAMI 2005), with average link."""
    return await _cut(tree, job, average_link)


async def random_walk(tree: Tree, job: Job) -> Verdict:
    """Abdala, Wattuya and Jiang's random walker (ICPR 2010)."""
    return await _cut(tree, job, random_walker)


async def _cut(tree: Tree, job: Job, cut: Callable[[Array, Array, int], Array]) -> Verdict:
    clusterings = await gather(tree, job)
    patterns = Patterns.of(clusterings)
    k = job.options.k or job.median_clusters
    patterns.check_can_fill(k)
    consensus = patterns.clustering(cut(coassociation(patterns.labels, np.array(job.weights)), patterns.counts, k))
    return Verdict(consensus.labels, tally_toward(consensus, clusterings, job.weights))
