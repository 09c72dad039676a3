"""Counting, then looking again at the objects that the count served worst. That is where a rare cluster hides."""

from dataclasses import replace

import numpy as np

from treevote.ensemble.clustering import MISSING, Array, with_every_cluster
from treevote.ensemble.matching import cross_count
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.sample import LabelSample
from treevote.ensemble.solver.solve import Solved, solve, weak_clusters
from treevote.ensemble.voting.tally import SparseTally
from treevote.protocol.job import Verdict
from treevote.protocol.methods.vote.ballots import count_votes
from treevote.protocol.methods.vote.survey import Survey
from treevote.protocol.tree import Tree

_DOUBTFUL_OBJECTS = 200
_MAX_LOOKS = 3


async def count_and_look_again(tree: Tree, survey: Survey, solved: Solved) -> Verdict:
    """Every object's cluster, and the tally. The count is repeated only if the solution changed."""
    job, k = survey.job, int(solved.solution.max())
    verdict = await count_votes(tree, survey, solved)
    for _ in range(_MAX_LOOKS):
        has_unvoted = not verdict.labels.all()
        weak = weak_clusters(survey.panel, solved.solution)
        if len(survey.objects) == job.n_objects or not (has_unvoted or len(weak)):
            break
        doubtful = _doubtful(survey, verdict.tally, weak)
        survey = await survey.with_objects(tree, doubtful)
        solved = replace(solved, solution=np.r_[solved.solution, verdict.labels[doubtful]])
        again = solve(survey.panel, k, job.options.seed, solved.solution)
        if again.solution.max() == k and _wins(survey.panel, again.solution, solved.solution, len(weak)):
            solved = again
        elif np.any((solved.solution == MISSING) & (again.solution != MISSING)):
            solved = replace(solved, solution=_completed(solved.solution, again.solution))
        else:
            break
        verdict = await count_votes(tree, survey, solved)
    known = np.zeros(job.n_objects, verdict.labels.dtype)
    known[survey.objects.among(job.n_objects)] = solved.solution
    # An object that got no vote stays where the sample's solution has it, or else joins the largest cluster.
    labels = np.where(verdict.labels == MISSING, np.maximum(known, 1), verdict.labels)
    return replace(verdict, labels=with_every_cluster(labels, known, k))


def _doubtful(survey: Survey, tally: SparseTally, weak: Array) -> Array:
    """Objects outside the sample: those with the least support for their winner, and the most for a weak cluster."""
    n_objects = survey.job.n_objects
    support, leaning = np.empty((2, n_objects))
    for block, part in tally.parts():
        totals = part.per_object(np.add, part.votes) + 1
        support[block] = part.per_object(np.maximum, part.votes) / totals
        leaning[block] = part.per_object(np.add, part.votes * np.isin(part.columns, weak - 1)) / totals
    outside = np.setdiff1d(np.arange(n_objects), survey.objects.among(n_objects), assume_unique=True)
    n_unvoted = min(int(np.count_nonzero(support == 0)), len(survey.objects))
    wanted = max(_DOUBTFUL_OBJECTS, 10 * len(weak))
    least = outside[np.argsort(support[outside], kind="stable")[: max(wanted, n_unvoted)]]
    if not len(weak):
        return least
    return np.union1d(least, outside[np.argsort(-leaning[outside], kind="stable")[: wanted // 2]])


def _wins(panel: LabelSample, challenger: Array, holder: Array, n_weak: int) -> bool:
    """The doubtful objects are no fair sample, so likelihood cannot judge here, and Definition 1 does.

    That is nearly blind to a rare cluster, so a challenger that mends a weak cluster need only not be clearly worse.
    """
    if not panel.has_about_k(int(holder.max())):
        return False
    mends = len(weak_clusters(panel, challenger)) < n_weak
    return panel.nodes_prefer(challenger, holder, tuning.SUPPORT * (-1 if mends else 1))


def _completed(held: Array, other: Array) -> Array:
    """`held`, with each object that it lacks put where most of that object's cluster in `other` is."""
    table = cross_count(other, int(other.max()), held, int(held.max()))
    return np.where(held == MISSING, np.r_[MISSING, table.argmax(axis=1) + 1][other], held)
