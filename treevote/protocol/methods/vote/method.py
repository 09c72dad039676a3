"""The default method. Which cluster means which is settled on a sample; only the count needs every object."""

from dataclasses import replace

from treevote.ensemble.coassociation.patterns import too_many_clusters
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.choose_k import Choice, choose_k
from treevote.ensemble.solver.solve import Solved, solve
from treevote.errors import InputError
from treevote.protocol.job import Evidence, Job, Verdict
from treevote.protocol.methods.vote.ballots import without_a_count
from treevote.protocol.methods.vote.remarks import about_chance, about_k, about_patches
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


async def vote(tree: Tree, job: Job) -> Verdict:
    survey, n_votes = blank_survey(job), PANEL_VOTES
    while True:
        survey = await _with_enough_nodes(tree, survey, n_votes)
        solved, choice = _solve(survey)
        k = job.options.k or int(solved.solution.max())
        if solved.solution.max() < k and not (survey.has_all_nodes and survey.has_all_objects):
            survey = await survey.widened(tree, in_panel_order(job), job.n_objects)
        elif solved.doubt > tuning.DOUBT and n_votes == PANEL_VOTES and not survey.has_all_nodes:
            n_votes *= 4
            survey = await survey.widened(tree, survey.voters, 2 * len(survey.objects))
        else:
            break
    if (most := int(solved.solution.max())) < k:
        raise too_many_clusters(k, most)

    notes = [*about_chance(survey), *about_k(choice, k), *about_patches(survey, solved)]
    evidence = [Evidence(*each) for each in sorted(choice.agreements.items())] if choice else []
    if survey.has_all_nodes and survey.has_all_objects:
        verdict = Verdict(*without_a_count(survey, solved))
    else:
        verdict = await count_and_look_again(tree, survey, solved)
    return replace(verdict, evidence=evidence, notes=notes, other_levels=choice.other_levels if choice else ())


async def _with_enough_nodes(tree: Tree, survey: Survey, n_votes: int) -> Survey:
    """The survey, grown until shared objects link its nodes, and related ones give an object about `n_votes`."""
    job, k = survey.job, survey.job.options.k or survey.job.median_clusters
    voters = choose_panel(job, k, n_votes)
    while len(voters) > len(survey.voters):
        survey = await survey.widened(tree, voters, sample_size(job, voters, k))
        if not survey.everyone.is_connected():
            survey = await survey.widened(tree, in_panel_order(job), job.n_objects)
        if not survey.everyone.is_connected():
            raise InputError(
                "The nodes fall into groups that have no objects in common, so their clusters cannot be matched. "
                "Check that all nodes write their ids the same way, or combine each group by itself."
            )
        if 2 * survey.n_related < len(survey.voters):
            voters = choose_panel(job, k, min(n_votes * len(survey.voters) // (survey.n_related + 1), 16 * PANEL_VOTES))
    return survey


def _solve(survey: Survey) -> tuple[Solved, Choice | None]:
    options = survey.job.options
    if options.k is not None:
        return solve(survey.panel, options.k, options.seed), None
    choice = choose_k(survey.panel, options.seed)
    return solve(survey.panel, int(choice.solution.max()), options.seed, choice.solution), choice
