"""`vote` where some nodes hold several clusterings of their measurements: the same survey and count, and a run-off."""

from collections.abc import Sequence

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.one_thread import one_thread
from treevote.numerics.arrays import ranks
from treevote.protocol.gather import Objects
from treevote.protocol.job import Evidence, Job, Verdict, Voter
from treevote.protocol.methods.vote.method import vote
from treevote.protocol.methods.vote.referee import best_of
from treevote.protocol.methods.vote.remarks import about_chance
from treevote.protocol.methods.vote.run_off import count_and_run_off, in_order
from treevote.protocol.methods.vote.survey import PANEL_VOTES, Survey, blank_survey, choose_panel
from treevote.protocol.query import NodeContext, PerNode, fits
from treevote.protocol.tree import Tree
from treevote.views.candidates import candidates
from treevote.views.fleet_pools import Pools
from treevote.views.holding import MAX_CLUSTERINGS, ViewHolding
from treevote.views.pool import Member
from treevote.views.tuning import FEW, MOST_CHOSEN, MOST_CLUSTERS

_SAMPLE_OBJECTS = 4_000
_OBJECTS_PER_CLUSTER = 40
# Among many objects a larger sample costs next to nothing, and finds a rarer cluster.
_SAMPLE_SHARE, _LARGEST_SAMPLE = 0.02, 20_000


class PollOthers(PerNode[Array]):
    """The labels, at most `n_clusters`, that each node's further clusterings give these objects, in ascending order."""

    objects: Objects
    n_clusters: int
    phase = "survey"
    reply_type = dict[int, Array]

    def value(self, context: NodeContext) -> Array:
        others = context.held.others if isinstance(context.held, ViewHolding) else ()
        objects = in_order(self.objects, context.clustering.n_objects)
        return np.array([each.labels[objects] for each in others], np.uint16).reshape(-1, len(objects))

    def is_valid_value(self, value: Array) -> bool:
        return len(value) < MAX_CLUSTERINGS and fits(value, (len(value), len(self.objects)), self.n_clusters)

    def max_cells(self, n_nodes: int) -> int:
        return n_nodes * len(self.objects) * (MAX_CLUSTERINGS - 1)


async def vote_on_views(tree: Tree, job: Job) -> Verdict:
    """What this cannot solve is left to `vote` on the nodes' first clusterings, which says why if it cannot either."""
    k, seed = job.options.k, job.options.seed
    if k is not None and not 1 < k <= MOST_CLUSTERS:
        return await vote(tree, job)
    panel = choose_panel(job, k or job.median_clusters, PANEL_VOTES)
    survey = await blank_survey(job).widened(tree, panel, _sample_size(job, panel))
    if not survey.everyone.is_connected():
        return await vote(tree, job)
    voters, pools = await _with_others(tree, survey)
    with one_thread():
        solutions, levels = candidates(pools, k, MOST_CHOSEN if job.options.period is None else FEW, seed)
    if not solutions:
        return await vote(tree, job)
    solution = await best_of(tree, voters, job, pools, solutions)
    labels, tally = await count_and_run_off(tree, job, survey.objects, solution)

    if agreements := dict(levels.fits):
        agreements[int(solution.max())] = pools.agreement(labels[survey.objects.among(job.n_objects)])
    return Verdict(labels, tally, [Evidence(*each) for each in sorted(agreements.items())], about_chance(survey))


def _sample_size(job: Job, panel: Sequence[Voter]) -> int:
    wanted = max(
        _SAMPLE_OBJECTS,
        _OBJECTS_PER_CLUSTER * (job.options.k or 0),
        min(_SAMPLE_SHARE * job.n_objects, _LARGEST_SAMPLE),
    )
    return int(min(wanted * job.n_objects / np.median([voter.n_labelled for voter in panel]), 5 * _LARGEST_SAMPLE))


async def _with_others(tree: Tree, survey: Survey) -> tuple[list[Voter], Pools]:
    """All the clusterings of the panel's nodes, but for those that have nothing in common with the rest."""
    labels = {
        voter.index: own[None].clip(max=voter.n_clusters)
        for voter, own in zip(survey.voters, survey.labels, strict=True)
    }
    if asked := [voter for voter in survey.voters if voter.other_counts]:
        query = PollOthers(survey.objects, max(count for voter in asked for count in voter.other_counts))
        places = ranks(survey.objects.among(survey.job.n_objects))
        for index, others in (await tree.ask(query, to=[voter.index for voter in asked])).items():
            labels[index] = np.vstack([labels[index], others[:, places]])
    weights = np.array([voter.weight for voter in survey.voters])
    # A view's first clustering may miss what it shares with the others, where its spectral ones show it.
    spectral = Pools([labels[voter.index] for voter in survey.voters], weights).sample(Member.FINE_GRAPH)
    kept = survey.everyone.is_heeded | spectral.is_heeded
    voters = [voter for voter, is_kept in zip(survey.voters, kept, strict=True) if is_kept]
    return voters, Pools([labels[voter.index] for voter in voters], weights[kept])
