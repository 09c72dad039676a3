"""The default method. Which cluster means which is settled on a sample; only the count needs every object."""

from treevote.ensemble.coassociation.patterns import too_many_clusters
from treevote.ensemble.solver.choose_k import choose_k
from treevote.ensemble.solver.solve import Solved, solve, weak_clusters
from treevote.errors import InputError
from treevote.protocol.job import Evidence, Job, Verdict
from treevote.protocol.methods.vote.ballots import without_a_count
from treevote.protocol.methods.vote.second_look import count_and_look_again
from treevote.protocol.methods.vote.survey import (
    PANEL_VOTES,
    Survey,
    blank_survey,
    choose_panel,
    in_panel_order,
    sample_size,
)
from treevote.protocol.tree import Tree

# The panel is widened, fourfold, when the model expects to have misplaced this share of the sample.
_DOUBT = 0.01
# Among very many objects, a sample of up to this many finds a rare cluster for less than a second count costs.
_LARGER_SAMPLE = 16_000

_CHANCE = "The nodes agree no more than chance would have them, so these clusters may mean nothing."


async def vote(tree: Tree, job: Job) -> Verdict:
    survey = await _first_survey(tree, job)
    solved, evidence = _solve(survey)
    if solved.doubt > _DOUBT and not survey.has_all_nodes:
        voters = choose_panel(job, int(solved.solution.max()), 4 * PANEL_VOTES)
        survey = await survey.widened(tree, voters, 2 * len(survey.objects))
        solved, evidence = _solve(survey)
    larger = min(job.n_objects // 10, _LARGER_SAMPLE)
    if larger > 2 * len(survey.objects) and len(weak_clusters(survey.panel, solved.solution)):
        survey = await survey.widened(tree, survey.voters, larger)
        solved, evidence = _solve(survey)
    k = job.options.k or int(solved.solution.max())
    if solved.solution.max() < k:
        survey = await _survey_everything(tree, survey)
        solved, evidence = _solve(survey)
    if (most := solved.solution.max()) < k:
        raise too_many_clusters(k, int(most))
    notes = [_CHANCE] if survey.everyone.node_similarity.is_chance() else []
    if evidence and (best := max(evidence, key=lambda each: each.agreement).k) != k:
        notes.append(f"k = {best} has a higher mean agreement than {k}, but the nodes do not broadly prefer it.")
    if survey.has_all_nodes and survey.has_all_objects:
        return Verdict(*without_a_count(survey, solved), evidence, notes)
    return Verdict(*await count_and_look_again(tree, survey, solved), evidence, notes)


async def _first_survey(tree: Tree, job: Job) -> Survey:
    k = job.options.k or job.median_clusters
    voters = choose_panel(job, k, PANEL_VOTES)
    survey = await blank_survey(job).widened(tree, voters, sample_size(job, voters, k))
    if not survey.everyone.is_connected():
        survey = await _survey_everything(tree, survey)
    if not survey.everyone.is_connected():
        raise InputError(
            "The nodes fall into groups that have no objects in common, so their clusters cannot be matched. "
            "Check that all nodes write their ids the same way, or combine each group by itself."
        )
    return survey


async def _survey_everything(tree: Tree, survey: Survey) -> Survey:
    return await survey.widened(tree, in_panel_order(survey.job), survey.job.n_objects)


def _solve(survey: Survey) -> tuple[Solved, list[Evidence]]:
    options = survey.job.options
    if options.k is not None:
        return solve(survey.panel, options.k, options.seed), []
    start, agreements = choose_k(survey.panel, survey.job.median_clusters, options.seed)
    evidence = [Evidence(k, agreements[k]) for k in sorted(agreements)]
    return solve(survey.panel, int(start.max()), options.seed, start), evidence
