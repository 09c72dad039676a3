"""How well each node agrees with the consensus, and handing the consensus to the nodes."""

import math
from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.matching import associations, matched
from treevote.limits import MAX_CLUSTERS, MAX_OBJECTS
from treevote.numerics.arrays import blocks
from treevote.phrases import natural_order
from treevote.protocol.compare import Sampled, Show, Tabulate, show, shown_labels, tables_with
from treevote.protocol.gather import GatherToScore, Objects, ask_about, has_every_label, on_copies
from treevote.protocol.job import Job, Voter
from treevote.protocol.outcome import NodeScore
from treevote.protocol.query import NodeContext, Order, PerNode, Value
from treevote.protocol.tree import Tree

_SAMPLE_OBJECTS = 1_000
# The report pictures up to this many nodes, from the least agreeing to the most, with this many cells in all.
_EXPLAINED_NODES = 24
_EXPLAINED_CELLS = 2_000_000
_FULL_STRENGTH = 10_000
# A node is related to the consensus if its strength is this many standard errors.
_RELATED = 6


class NodeAgreement(msgspec.Struct, frozen=True, array_like=True):
    n_compared: int
    n_matched: int
    strength: int  # Cramér's V squared beyond chance, in parts of `_FULL_STRENGTH`
    error: int  # its standard error for an unrelated node; `_FULL_STRENGTH` if the objects compared cannot tell

    @classmethod
    def of(cls, table: Array, excess: int, freedom: int, most: int) -> "NodeAgreement":
        strength = min(_FULL_STRENGTH, _FULL_STRENGTH * max(excess, 0) // max(most, 1))
        error = (
            min(_FULL_STRENGTH, math.isqrt(2 * freedom * _FULL_STRENGTH**2) // most + 1) if most > 0 else _FULL_STRENGTH
        )
        if len(table) == 1 and np.count_nonzero(table) > 1:
            error = 0  # one cluster for everything says nothing, for certain
        return cls(int(table.sum()), matched(table), strength, error)


class Score(PerNode[NodeAgreement]):
    """Compare your labels with the sample, or without one, with the clustering shown."""

    sampled: Sampled | None
    phase = "score"
    reply_type = dict[int, NodeAgreement]

    def value(self, context: NodeContext) -> NodeAgreement:
        return self.answers([context])[0][context.index]

    def answers(self, contexts: Sequence[NodeContext]) -> list[dict[int, NodeAgreement]]:
        marks = []
        for block in blocks(len(contexts), max(each.clustering.n_clusters for each in contexts) * MAX_CLUSTERS, 1):
            tables = tables_with(contexts[block], self.sampled)
            marks += [NodeAgreement.of(table, *each) for table, each in zip(tables, associations(tables), strict=True)]
        return [{context.index: mark} for context, mark in zip(contexts, marks, strict=True)]

    def is_valid_value(self, value: NodeAgreement) -> bool:
        is_share = all(0 <= each <= _FULL_STRENGTH for each in (value.strength, value.error))
        return is_share and 0 <= value.n_matched <= value.n_compared <= MAX_OBJECTS


class Explain(Tabulate):
    phase = "score"


class ShowToScore(Show):
    phase = "score"


class ShowToDeliver(Show):
    phase = "deliver"


class Deliver(Order):
    """Store the clustering shown, whose label `c` is known to users as `numbers[c - 1]`.

    `labelled` marks its objects among all, if the roll call set some aside.
    """

    numbers: Array
    labelled: Array | None
    phase = "deliver"

    def answer(self, context: NodeContext) -> None:
        context.delivered = np.r_[-1, self.numbers][shown_labels(context)]
        if self.labelled is not None:
            kept, context.delivered = context.delivered, np.full(len(self.labelled), -1)
            context.delivered[self.labelled != 0] = kept


async def score_nodes(tree: Tree, job: Job, consensus: Clustering) -> tuple[list[NodeScore], int | float | None]:
    """Each voter's score, by name, and Definition 1 in the user's weights where every object is compared."""
    options, k = job.options, consensus.n_clusters
    if options.certify and not options.deliver and has_every_label(tree, job):
        return on_copies(tree, job, partial(score_nodes, job=job, consensus=consensus))
    sampled = None
    if options.deliver or options.certify or options.exact:
        await show(tree, consensus, ShowToDeliver if options.deliver else ShowToScore)
    else:
        # The survey's own sample, so that the panel need not be asked.
        objects = Objects.first(options.seed, sample_size_to_score(job, k))
        sampled = Sampled(objects, consensus.labels[objects.among(job.n_objects)], k)

    async def ask(query: PerNode[Value], voters: Sequence[Voter], answer_bits: int) -> dict[int, Value]:
        if sampled is None:
            return await tree.ask(query, to=[voter.index for voter in voters])
        labels = GatherToScore.of(job, sampled.objects)
        return await ask_about(tree, job, voters, query, labels, (sampled.size_bits, answer_bits))

    marks = await ask(Score(sampled), job.voters, 8 * 14)
    tables: dict[int, Array] = {}
    if options.explain and (pictured := _pictured(job, marks, k)):
        n_rows = max(voter.n_clusters for voter in pictured)
        tables = await ask(Explain(sampled, n_rows, k), pictured, 8 * n_rows * k)

    usual = _usual_strength(list(marks.values()))
    scores, objective = [], 0.0
    for voter in sorted(job.voters, key=lambda voter: natural_order(voter.name)):
        mark = marks[voter.index]
        agreement = mark.n_matched / mark.n_compared if mark.n_compared else None
        odd = agreement is not None and agreement < 0.9 and mark.strength + mark.error < usual / 5
        scores.append(
            NodeScore(voter.name, voter.n_clusters, voter.n_labelled, agreement, odd, tables.get(voter.index))
        )
        objective += 2 * (mark.n_compared - mark.n_matched) * (options.weights or {}).get(voter.name, 1)
    return scores, None if sampled else int(objective) if objective.is_integer() else objective


def sample_size_to_score(job: Job, n_clusters: int) -> int:
    return min(max(_SAMPLE_OBJECTS, 20 * n_clusters), job.n_objects)


def _pictured(job: Job, marks: dict[int, NodeAgreement], n_clusters: int) -> list[Voter]:
    drawable = [voter for voter in job.voters if voter.n_clusters * n_clusters <= _EXPLAINED_CELLS]
    drawable.sort(key=lambda voter: marks[voter.index].strength)
    room = _EXPLAINED_CELLS // (n_clusters * max(voter.n_clusters for voter in job.voters))
    ranks = np.linspace(0, len(drawable) - 1, min(len(drawable), _EXPLAINED_NODES, max(room, 1)))
    return [drawable[rank] for rank in ranks.round().astype(int)]


def _usual_strength(marks: Sequence[NodeAgreement]) -> float:
    """The upper quartile among the nodes that are related to the consensus, however many others there are.

    It leaves out the strongest, since a consensus of unrelated nodes copies one of them.
    """
    related = [mark for mark in marks if mark.strength > _RELATED * mark.error]
    strengths = sorted(mark.strength for mark in (related if len(related) > 1 else marks))[:-1]
    return strengths[3 * len(strengths) // 4] if len(marks) > 2 else 0
