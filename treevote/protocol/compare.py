"""Showing the nodes a whole clustering, and what they can say of it."""

from collections.abc import Sequence

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.matching import cross_count, table_distance
from treevote.ensemble.voting.ballot import Ballot, one_to_one
from treevote.ensemble.voting.tally import blocks
from treevote.protocol.count import BALLOT
from treevote.protocol.query import NodeContext, Order, Query
from treevote.protocol.tree import Tree

_SHOWN = "shown"


class Show(Order):
    """The labels of a clustering from object `start` on. The first block begins a new clustering."""

    start: int
    labels: Array
    n_clusters: int
    phase = "broadcast"

    def answer(self, context: NodeContext) -> None:
        context.scratch[_SHOWN] = [*(context.scratch[_SHOWN] if self.start else ()), self]


class Total(Query[int]):
    """A query whose reply is the sum of one number from each node."""

    reply_type = int

    def merge(self, replies: Sequence[int]) -> int:
        return sum(replies)

    def is_valid(self, reply: int, nodes: Sequence[int]) -> bool:
        return reply >= 0


class Distance(Total):
    """The weighted sum of the nodes' distances to the clustering shown: Definition 1."""

    phase = "selection"

    def answer(self, context: NodeContext) -> int:
        return context.weight * table_distance(table_with_shown(context))


class MatchShown(Total):
    """Match your clusters to the clustering shown. The reply counts the nodes whose matching changed."""

    phase = "match"

    def answer(self, context: NodeContext) -> int:
        return adopt(context, one_to_one(table_with_shown(context)))


async def show(tree: Tree, clustering: Clustering, query: type[Show] = Show) -> None:
    for block in blocks(clustering.n_objects, 1):
        await tree.ask(query(block.start, clustering.labels[block], clustering.n_clusters))


def shown_labels(context: NodeContext) -> Array:
    return np.concatenate([block.labels for block in context.scratch[_SHOWN]])


def table_with_shown(context: NodeContext) -> Array:
    own = context.clustering
    return sum(  # type: ignore[return-value]
        cross_count(own.labels[block.start :][: len(block.labels)], own.n_clusters, block.labels, block.n_clusters)
        for block in context.scratch[_SHOWN]
    )


def adopt(context: NodeContext, ballot: Ballot) -> int:
    """Vote by `ballot` from now on. Returns 1 if that is a change."""
    earlier = context.scratch.get(BALLOT)
    context.scratch[BALLOT] = ballot
    return int(earlier is None or not np.array_equal(earlier.choice, ballot.choice))
