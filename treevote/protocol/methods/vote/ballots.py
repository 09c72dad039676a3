"""From a solved sample to a count of all objects: which form of ballot, and each node's own."""

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.matching import association, cross_count
from treevote.ensemble.solver.majority_start import winners
from treevote.ensemble.solver.sample import LabelSample
from treevote.ensemble.solver.solve import Solved
from treevote.ensemble.voting.ballot import SCORE_RATIO, Form, derive
from treevote.ensemble.voting.tally import SparseTally, add_rows, is_sparse, tally_all
from treevote.protocol.count import BALLOT, count
from treevote.protocol.methods.vote.survey import Objects, Survey
from treevote.protocol.query import NodeContext, Order
from treevote.protocol.tree import Tree

# Scores cost several times the bytes of plain votes, so they must place this much more of the sample rightly.
_WORTH_SCORES = 0.003
# A table shows no association if it is under this many standard errors, with this many objects per cell to tell.
_NO_ASSOCIATION = 3
_OBJECTS_PER_CELL = 4


class DrawUpBallot(Order):
    """Derive your ballot from your table with the solution of these objects."""

    objects: Objects
    solution: Array
    n_clusters: int
    form: Form
    phase = "ballots"

    def answer(self, context: NodeContext) -> None:
        own = context.clustering
        table = cross_count(
            own.labels[self.objects.among(own.n_objects)], own.n_clusters, self.solution, self.n_clusters
        )
        is_stranger = self.n_clusters > 1 and _shows_no_association(table)
        context.scratch[BALLOT] = derive(np.zeros_like(table) if is_stranger else table, self.form)


async def put_to_vote(tree: Tree, survey: Survey, solved: Solved) -> tuple[Clustering, SparseTally]:
    job, k = survey.job, int(solved.solution.max())
    form = _cheapest_form(survey.panel, solved)
    await tree.ask(DrawUpBallot(survey.objects, solved.solution.astype(np.min_scalar_type(k)), k, form))
    head_start = _head_start(solved.solution, sum(job.weights) / len(job.weights)) if form >= Form.SCORED else None
    return await count(tree, job, k, head_start)


def without_a_count(survey: Survey, solved: Solved) -> tuple[Array, SparseTally]:
    """The labels and the tally when the survey has brought every label that matters."""
    panel, k = survey.panel, int(solved.solution.max())
    order = np.argsort(survey.objects.among(survey.job.n_objects))
    form = Form.MANY_TO_ONE if panel.has_about_k(k) or is_sparse(panel.n_nodes, k) else Form.SPLIT
    ballots = [derive(table, form) for table in panel.by_node(panel.tables(solved.solution, k))]
    tally = tally_all(list(panel.labels[:, order]), ballots, panel.weights.tolist(), k)
    return np.maximum(solved.solution[order], 1), tally


def _cheapest_form(panel: LabelSample, solved: Solved) -> Form:
    """The cheapest form with which the panel's own votes give the solution back."""
    solution, k = solved.solution, int(solved.solution.max())
    tables = panel.by_node(panel.tables(solution, k))
    misses: dict[Form, float] = {}
    for form in (Form.ONE_TO_ONE, Form.MANY_TO_ONE):
        misses[form] = np.mean(winners(panel, [derive(table, form) for table in tables], k) != solution)
        if misses[form] == 0:
            return form
    plain = min(misses, key=misses.__getitem__)
    if not solved.is_modelled or misses[plain] <= _WORTH_SCORES:
        return plain
    weights = panel.weights.tolist()
    scores = [derive(each, Form.SCORED).weighted_scores(weight) for each, weight in zip(tables, weights, strict=True)]
    totals = add_rows(list(panel.labels), scores, (panel.n_objects, k)) + _head_start(solution, panel.weights.mean())
    scored = np.mean((totals.argmax(axis=1) + 1 != solution) & (solution > 0))
    if misses[plain] - scored <= _WORTH_SCORES:
        return plain
    return Form.SCORED if panel.has_about_k(k) else Form.SPLIT


def _head_start(solution: Array, weight: float) -> Array:
    """The log of each cluster's size in points of score: the model's prior."""
    return (weight * np.log(np.bincount(solution)[1:]) / np.log(SCORE_RATIO)).astype(np.float32)


def _shows_no_association(table: Array) -> bool:
    excess, freedom, _ = association(table)
    return table.sum() >= _OBJECTS_PER_CELL * freedom and max(excess, 0) ** 2 <= 2 * freedom * _NO_ASSOCIATION**2
