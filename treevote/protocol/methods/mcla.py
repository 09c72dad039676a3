"""Ding, Su and Xu's first baseline: every label goes to the sink, which runs MCLA."""

from treevote.ensemble.mcla import check_feasible, meta_cluster
from treevote.ensemble.voting.tally import tally_toward
from treevote.protocol.gather import gather
from treevote.protocol.job import Job, Verdict
from treevote.protocol.tree import Tree


async def mcla(tree: Tree, job: Job) -> Verdict:
    check_feasible(sum(voter.n_clusters for voter in job.voters))
    clusterings = await gather(tree, job)
    consensus = meta_cluster(clusterings, job.weights, job.options.k or job.median_clusters, job.options.seed)
    return Verdict(consensus.labels, tally_toward(consensus, clusterings, job.weights))
