"""Showing the nodes a clustering, or a sample of it, and what they can say of it."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.matching import cross_count, table_distance
from treevote.ensemble.voting.ballot import Ballot, one_to_one
from treevote.limits import MAX_CLUSTERS, MAX_OBJECTS
from treevote.numerics.arrays import blocks
from treevote.protocol.count import BALLOT
from treevote.protocol.gather import Objects
from treevote.protocol.query import NodeContext, Order, PerNode, Query, fits
from treevote.protocol.tree import Tree

_SHOWN = "shown"


class Sampled(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """A clustering's labels for some objects."""

    objects: Objects
    labels: Array
    n_clusters: int

    @property
    def size_bits(self) -> float:
        return len(self.labels) * math.log2(self.n_clusters)


class Tabulate(PerNode[Array]):
    """Your contingency table with the sample, or without one, with the clustering shown. It has at most `n_rows`."""

    sampled: Sampled | None
    n_rows: int
    n_clusters: int
    phase = "ballots"
    reply_type = dict[int, Array]

    def value(self, context: NodeContext) -> Array:
        return table_with(context, self.sampled).astype(np.uint32)

    def is_valid_value(self, value: Array) -> bool:
        return fits(value, (min(len(value), self.n_rows, MAX_CLUSTERS), self.n_clusters), MAX_OBJECTS)

    def max_cells(self, n_nodes: int) -> int:
        return n_nodes * self.n_rows * self.n_clusters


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
        return context.weight * table_distance(table_with(context))


class MatchShown(Total):
    """Match your clusters to the clustering shown. The reply counts the nodes whose matching changed."""

    phase = "match"

    def answer(self, context: NodeContext) -> int:
        return adopt(context, one_to_one(table_with(context)))


async def show(tree: Tree, clustering: Clustering, query: type[Show] = Show) -> None:
    for block in blocks(clustering.n_objects, 1):
        await tree.ask(query(block.start, clustering.labels[block], clustering.n_clusters))


def shown_labels(context: NodeContext) -> Array:
    return np.concatenate([block.labels for block in context.scratch[_SHOWN]])


def table_with(context: NodeContext, sampled: Sampled | None = None) -> Array:
    """The node's table with the sample, or without one, with the clustering shown."""
    return _table(context.clustering, context, sampled)


def tables_with(contexts: Sequence[NodeContext], sampled: Sampled | None) -> list[Array]:
    """`table_with` for nodes that share a process. Two with few clusters are counted in one pass over the objects."""
    tables: list[Array] = []
    while pair := [context.clustering for context in contexts[len(tables) : len(tables) + 2]]:
        heights = [each.n_clusters + 1 for each in pair]
        if sampled is not None or len(pair) == 1 or math.prod(heights) > 255:
            tables.append(table_with(contexts[len(tables)], sampled))
            continue
        # No joint label is missing, so that the table has a row for each.
        joint = Clustering(pair[0].labels * np.uint8(heights[1]) + pair[1].labels + np.uint8(1), math.prod(heights))
        both = _table(joint, contexts[0], None).reshape(*heights, -1)
        tables += [both[1:].sum(axis=1), both[:, 1:].sum(axis=0)]
    return tables


def _table(own: Clustering, context: NodeContext, sampled: Sampled | None) -> Array:
    if sampled is not None:
        labels = own.labels[sampled.objects.among(own.n_objects)]
        return cross_count(labels, own.n_clusters, sampled.labels, sampled.n_clusters)
    return sum(  # type: ignore[return-value]
        cross_count(own.labels[block.start :][: len(block.labels)], own.n_clusters, block.labels, block.n_clusters)
        for block in context.scratch[_SHOWN]
    )


def adopt(context: NodeContext, ballot: Ballot) -> int:
    """Vote by `ballot` from now on. Returns 1 if that is a change."""
    earlier = context.scratch.get(BALLOT)
    context.scratch[BALLOT] = ballot
    return int(earlier is None or not np.array_equal(earlier.choice, ballot.choice))
