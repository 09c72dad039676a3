"""From a solved sample to a count of all objects: which form of ballot, and each node's own."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.matching import associations, cross_count
from treevote.ensemble.solver.majority_start import winners
from treevote.ensemble.solver.sample import LabelSample
from treevote.ensemble.solver.solve import Solved, weak_clusters
from treevote.ensemble.voting.ballot import SCORE_RATIO, Ballot, Form, derive, scores_of
from treevote.ensemble.voting.tally import SparseTally, add_rows, is_sparse, tally_all
from treevote.protocol.compare import Sampled, Tabulate, table_with
from treevote.protocol.count import BALLOT, count
from treevote.protocol.count_cost import ROUND_BITS, busiest, loads, sum_bits
from treevote.protocol.gather import (
    GatherVotes,
    ask_about,
    fetch_bits,
    gather,
    on_copies,
    remembers,
    usual_label_bits,
)
from treevote.protocol.job import Job, Verdict, Voter
from treevote.protocol.methods.vote.survey import Survey, in_panel_order
from treevote.protocol.methods.vote.waves import count_in_waves
from treevote.protocol.methods.vote.waves_plan import Rehearsal, may_wave, plan_waves
from treevote.protocol.query import NodeContext, Order
from treevote.protocol.steps.score import sample_size_to_score
from treevote.protocol.tree import Tree

# Scores cost several times the bytes of plain votes, so they must place this much more of the sample rightly.
_WORTH_SCORES = 0.003
# Prices are estimates. A near tie goes to gathering, which cannot exceed forwarding, unless it overloads a node.
_MARGIN = 1.1
# A table shows no association if it is under this many standard errors, with this many objects per cell to tell.
_NO_ASSOCIATION = 3
_OBJECTS_PER_CELL = 4


class DrawUpBallot(Order):
    """Derive your ballot from your table with the solution of the sample."""

    solution: Sampled
    form: Form
    phase = "ballots"

    def answer(self, context: NodeContext) -> None:
        (table,) = _unless_unrelated([table_with(context, self.solution)])
        context.scratch[BALLOT] = derive(table, self.form)


async def count_votes(tree: Tree, survey: Survey, solved: Solved) -> Verdict:
    """Every object's cluster, `MISSING` if it got no vote: by waves if they promise to cost less than a full count."""
    job, k = survey.job, int(solved.solution.max())
    form = _cheapest_form(survey.panel, solved)
    solution = Sampled(survey.objects, solved.solution.astype(np.min_scalar_type(k)), k)
    head_start = _head_start(solved.solution, sum(job.weights) / len(job.weights)) if form >= Form.SCORED else None
    if may_wave(job, survey.voters, k):
        ballots = _Ballots(tree, survey, solution, form)
        surveyed = {voter.index for voter in survey.voters}
        others = [voter for voter in in_panel_order(job) if voter.index not in surveyed]
        if (panel := ballots.rehearsal()) and (waves := plan_waves(job, panel, others, k, head_start)):
            return await count_in_waves(tree, job, waves, ballots.of, k, head_start)

    work = partial(_count_in_full, job=job, query=DrawUpBallot(solution, form), head_start=head_start)
    if _is_cheaper_to_gather(tree, survey, solution, form):
        await gather(tree, job, query=GatherVotes)
        return on_copies(tree, job, work)
    return await work(tree)


class _Ballots:
    """The nodes' ballots, all with scores. The coordinator derives each when it is first needed."""

    def __init__(self, tree: Tree, survey: Survey, solution: Sampled, form: Form) -> None:
        self._tree, self._survey, self._solution, self._form = tree, survey, solution, form
        self._ballots: dict[int, Ballot] = {}
        rows = zip(survey.labels, survey.voters, strict=True)
        k = solution.n_clusters
        self._derive({voter.index: cross_count(row, voter.n_clusters, solution.labels, k) for row, voter in rows})

    def rehearsal(self) -> Rehearsal | None:
        """The nodes of the panel that vote, if any do."""
        survey, n_fair = self._survey, self._survey.objects.stop
        rows = [row for row, voter in enumerate(survey.voters) if self._ballots[voter.index].choice.any()]
        voters = [survey.voters[row] for row in rows]
        ballots, labels = (
            [self._ballots[voter.index] for voter in voters],
            [survey.labels[row, :n_fair] for row in rows],
        )
        return Rehearsal(voters, ballots, labels, survey.objects.among(survey.job.n_objects)[:n_fair]) if rows else None

    async def of(self, voters: Sequence[Voter]) -> list[Ballot]:
        job, solution, k = self._survey.job, self._solution, self._solution.n_clusters
        if new := [voter for voter in voters if voter.index not in self._ballots]:
            query = Tabulate(solution, max(voter.n_clusters for voter in new), k)
            # Where the sample is everything, labels fetched for the table serve for the wave and the score too.
            down_bits = _MARGIN * _shown_bits(job, solution) if self._survey.has_all_objects else solution.size_bits
            bits = down_bits, 8 * (40 + min(query.n_rows * k, len(solution.labels)))
            tables = await ask_about(self._tree, job, new, query, GatherVotes.of(job, solution.objects), bits)
            # A node's table has the rows that it declared at the roll call, whatever it sent.
            self._derive(
                {each.index: np.resize(tables[each.index], (each.n_clusters, k)).astype(np.int64) for each in new}
            )
        return [self._ballots[voter.index] for voter in voters]

    def _derive(self, by_node: dict[int, Array]) -> None:
        tables = _unless_unrelated(list(by_node.values()))
        ballots = [derive(table, self._form) for table in tables]
        if self._form < Form.SCORED:
            ballots = [Ballot(each.choice, scores) for each, scores in zip(ballots, scores_of(tables), strict=True)]
        self._ballots.update(zip(by_node, ballots, strict=True))


async def _count_in_full(tree: Tree, job: Job, query: DrawUpBallot, head_start: Array | None) -> Verdict:
    await tree.ask(query)
    consensus, tally = await count(tree, job, query.solution.n_clusters, head_start)
    return Verdict(consensus.labels, tally)


def _is_cheaper_to_gather(tree: Tree, survey: Survey, solution: Sampled, form: Form) -> bool:
    """Whether the labels still lacking cost less than a count and a score. The result is the same either way."""
    job, k = survey.job, solution.n_clusters
    if tree.sizes is None or not remembers(tree, job):
        return False
    load = loads(tree.sizes, [voter.index for voter in job.voters])
    tables = survey.panel.tables(solution.labels, k)
    stray_share = 1 - tables.max(axis=1).sum() / max(tables.sum(), 1)
    votes_per_node = sum(voter.n_labelled for voter in job.voters) / (len(job.voters) * job.n_objects)
    ballot_bits = 8 * 40 + job.median_clusters * (8 + 4 * k * max(form - Form.MANY_TO_ONE, 0))
    cast = load * (job.n_objects * usual_label_bits(tree, job) + ballot_bits)
    summed = job.n_objects * sum_bits(load * votes_per_node, k, stray_share, form >= Form.SCORED)
    counted = (np.minimum(cast, summed) + _shown_bits(job, solution)) * (load > 0)
    gathered = fetch_bits(tree, job, job.voters, slice(None))
    # A weak cluster may lead to a second count, which gathered labels serve for nothing.
    n_counts = 2 if len(weak_clusters(survey.panel, solution.labels.astype(np.intp))) else 1
    if busiest(tree.sizes, cast) > _MARGIN * n_counts * busiest(tree.sizes, counted):
        return bool(_MARGIN * gathered < counted.sum())
    return bool(gathered < _MARGIN * n_counts * counted.sum())


def _shown_bits(job: Job, solution: Sampled) -> float:
    """What a link carries for nodes beyond it to be shown the solution, asked for their votes, and scored."""
    k = solution.n_clusters
    return solution.size_bits + sample_size_to_score(job, k) * math.log2(k) + 3 * ROUND_BITS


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
    # In sixteenths, sums are exact, so they do not depend on what a relay took off every score of an object.
    return np.rint(16 * weight * np.log(np.bincount(solution)[1:]) / np.log(SCORE_RATIO)) / 16


def _unless_unrelated(tables: Sequence[Array]) -> list[Array]:
    """Each table, or a blank one if it shows no association. A node that sees only one cluster has none to show."""
    kept = []
    for table, (excess, freedom, _) in zip(tables, associations(tables), strict=True):
        is_weak = max(excess, 0) ** 2 <= 2 * freedom * _NO_ASSOCIATION**2
        is_unrelated = is_weak and table.sum() >= _OBJECTS_PER_CELL * freedom and table.any(axis=0).sum() > 1
        kept.append(np.zeros_like(table) if is_unrelated else table)
    return kept
