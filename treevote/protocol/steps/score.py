"""How well each node agrees with the consensus, and handing the consensus to the nodes."""

import re
from collections.abc import Sequence

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.matching import association, cross_count, matched
from treevote.ensemble.randomness import sample
from treevote.limits import MAX_CLUSTERS, MAX_OBJECTS
from treevote.protocol.compare import Show, show, shown_labels, table_with_shown
from treevote.protocol.job import Job
from treevote.protocol.outcome import NodeScore
from treevote.protocol.query import NodeContext, Order, PerNode, fits
from treevote.protocol.tree import Tree

_SAMPLE_OBJECTS = 1_000
# The report pictures up to this many nodes, from the least agreeing to the most, with this many cells in all.
_EXPLAINED_NODES = 24
_EXPLAINED_CELLS = 2_000_000
_FULL_STRENGTH = 10_000


class NodeAgreement(msgspec.Struct, frozen=True, array_like=True):
    n_compared: int
    n_matched: int
    strength: int  # Cramér's V squared beyond chance, in parts of `_FULL_STRENGTH`


class Sampled(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """The consensus on a seeded sample."""

    seed: int
    labels: Array
    n_clusters: int


class Score(PerNode[NodeAgreement]):
    """Compare your labels with the sample, or without one, with the clustering shown."""

    sampled: Sampled | None
    phase = "score"
    reply_type = dict[int, NodeAgreement]

    def value(self, context: NodeContext) -> NodeAgreement:
        table = _table(context, self.sampled)
        excess, _, most = association(table)
        strength = min(_FULL_STRENGTH, _FULL_STRENGTH * max(excess, 0) // max(most, 1))
        return NodeAgreement(int(table.sum()), matched(table), strength)

    def is_valid_value(self, value: NodeAgreement) -> bool:
        return 0 <= value.n_matched <= value.n_compared <= MAX_OBJECTS and 0 <= value.strength <= _FULL_STRENGTH


class Explain(PerNode[Array]):
    """The contingency table behind a node's mark."""

    sampled: Sampled | None
    n_clusters: int
    phase = "score"
    reply_type = dict[int, Array]

    def value(self, context: NodeContext) -> Array:
        return _table(context, self.sampled).astype(np.uint32)

    def is_valid_value(self, value: Array) -> bool:
        return fits(value, (min(value.size // self.n_clusters, MAX_CLUSTERS), self.n_clusters), MAX_OBJECTS)

    def max_cells(self, n_nodes: int) -> int:
        return _EXPLAINED_CELLS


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
    options = job.options
    sampled = None
    if options.deliver or options.certify or options.exact:
        await show(tree, consensus, ShowToDeliver if options.deliver else ShowToScore)
    else:
        size = max(_SAMPLE_OBJECTS, 20 * consensus.n_clusters)
        objects = sample(options.seed, "score", job.n_objects, size)
        sampled = Sampled(options.seed, consensus.labels[objects], consensus.n_clusters)
    marks = await tree.ask(Score(sampled))

    tables: dict[int, Array] = {}
    drawable = [voter.index for voter in job.voters if voter.n_clusters * consensus.n_clusters <= _EXPLAINED_CELLS]
    if options.explain and drawable:
        drawable.sort(key=lambda index: marks[index].strength)
        room = _EXPLAINED_CELLS // (consensus.n_clusters * max(voter.n_clusters for voter in job.voters))
        spread = (
            np.linspace(0, len(drawable) - 1, min(len(drawable), _EXPLAINED_NODES, max(room, 1))).round().astype(int)
        )
        tables = await tree.ask(Explain(sampled, consensus.n_clusters), to=[drawable[rank] for rank in spread])

    usual = _usual_strength(list(marks.values()))
    scores, objective = [], 0.0
    for voter in sorted(job.voters, key=lambda voter: _naturally(voter.name)):
        mark = marks[voter.index]
        agreement = mark.n_matched / mark.n_compared if mark.n_compared else None
        odd = agreement is not None and agreement < 0.9 and mark.strength < usual / 5
        scores.append(
            NodeScore(voter.name, voter.n_clusters, voter.n_labelled, agreement, odd, tables.get(voter.index))
        )
        objective += 2 * (mark.n_compared - mark.n_matched) * (options.weights or {}).get(voter.name, 1)
    return scores, None if sampled else int(objective) if objective.is_integer() else objective


def _usual_strength(marks: Sequence[NodeAgreement]) -> float:
    """The upper quartile, leaving out the strongest: a consensus of strangers copies one of them."""
    strengths = sorted(mark.strength for mark in marks)[:-1]
    return strengths[3 * len(strengths) // 4] if len(strengths) > 1 else 0


def _naturally(name: str) -> list[str | int]:
    """A sort key that puts c2 before c10."""
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def _table(context: NodeContext, sampled: Sampled | None) -> Array:
    if sampled is None:
        return table_with_shown(context)
    own = context.clustering
    objects = sample(sampled.seed, "score", own.n_objects, len(sampled.labels))
    return cross_count(own.labels[objects], own.n_clusters, sampled.labels, sampled.n_clusters)
