"""Section 4.3 of Ding, Su and Xu: Algorithm 1 after a shared random ±1 projection, then one full count."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.matching import best_matching
from treevote.ensemble.randomness import random_bytes
from treevote.ensemble.voting.ballot import one_to_one
from treevote.limits import MAX_WEIGHT, check_memory
from treevote.protocol.compare import Total, adopt
from treevote.protocol.count import count
from treevote.protocol.job import Job, Verdict
from treevote.protocol.methods.geometric import MAX_ROUNDS, candidates, padded_clusters
from treevote.protocol.query import NodeContext, Order, PerNode, Query, fits
from treevote.protocol.tree import Tree

_POINTS = "points"
# The matrix is made, and used, this many objects at a time.
_BLOCK_OBJECTS = 32_768


class Project(Order):
    """Project your clusters, padded with empty ones, to points of shape (n_clusters, dimensions)."""

    seed: int
    n_clusters: int
    dimensions: int
    phase = "selection"

    def answer(self, context: NodeContext) -> None:
        points = np.zeros((self.n_clusters, self.dimensions), np.int32)
        points[: context.clustering.n_clusters] = project(context.clustering, self.seed, self.dimensions)
        context.scratch[_POINTS] = points


class SendPoints(PerNode[Array]):
    shape: tuple[int, int]
    n_objects: int
    phase = "selection"
    reply_type = dict[int, Array]

    def value(self, context: NodeContext) -> Array:
        return context.scratch[_POINTS]

    def is_valid_value(self, value: Array) -> bool:
        return fits(value, self.shape, self.n_objects, -self.n_objects)

    def max_cells(self, n_nodes: int) -> int:
        return n_nodes * math.prod(self.shape)


class PointDistance(Total):
    """The weighted sum of the nodes' squared distances to a candidate's points, under their best matchings."""

    candidate: Array
    phase = "selection"

    def answer(self, context: NodeContext) -> int:
        points = context.scratch[_POINTS]
        rows, columns = best_matching(_inner_products(points, self.candidate))
        return context.weight * int(np.square(points[rows] - self.candidate[columns], dtype=np.int64).sum())


class MatchAndSum(Query[Array]):
    """Match your points to the centres. The reply is the weighted sum of the points matched to each."""

    centres: Array
    n_objects: int
    phase = "match"
    reply_type = Array

    def answer(self, context: NodeContext) -> Array:
        points = context.scratch[_POINTS][: context.clustering.n_clusters]
        ballot = one_to_one(_inner_products(points, self.centres))
        adopt(context, ballot)
        sums = np.zeros(self.centres.shape, np.int64)
        sums[ballot.choice[1:] - 1] = points
        return sums * context.weight

    def merge(self, replies: Sequence[Array]) -> Array:
        return np.add.reduce(replies, dtype=np.int64)

    def is_valid(self, reply: Array, nodes: Sequence[int]) -> bool:
        most = len(nodes) * MAX_WEIGHT * self.n_objects
        return fits(reply, self.centres.shape, most, -most)

    def max_cells(self, n_nodes: int) -> int:
        return self.centres.size


async def projected(tree: Tree, job: Job) -> Verdict:
    n_clusters = padded_clusters(job)
    dimensions = job.options.dimensions or default_dimensions(n_clusters, len(job.voters))
    check_memory(len(job.voters) * n_clusters * dimensions * 12, "The projection", "Use fewer dimensions.")
    await tree.ask(Project(job.options.seed, n_clusters, dimensions))

    chosen = [voter.index for voter in candidates(job)]
    points = await tree.ask(SendPoints((n_clusters, dimensions), job.n_objects), to=chosen)
    objectives = [await tree.ask(PointDistance(points[index])) for index in chosen]
    centres = points[chosen[objectives.index(min(objectives))]]
    for _ in range(MAX_ROUNDS):
        previous, centres = centres, await tree.ask(MatchAndSum(centres, job.n_objects))
        if np.array_equal(previous, centres):
            break
    consensus, tally = await count(tree, job, n_clusters)
    return Verdict(consensus.labels, tally)


def default_dimensions(n_clusters: int, n_nodes: int, factor: int = 4) -> int:
    """The paper's ⌈factor / 0.3² · log2(km)⌉. Its equation 12 shows that its logarithms are to base 2."""
    return max(1, math.ceil(factor / 0.3**2 * math.log2(n_clusters * n_nodes)))


def project(clustering: Clustering, seed: int, dimensions: int) -> Array:
    """Each cluster's sum of its objects' rows of the ±1 matrix, shape (n_clusters, dimensions)."""
    points = np.zeros((clustering.n_clusters, dimensions), np.int64)
    for start in range(0, clustering.n_objects, _BLOCK_OBJECTS):
        labels = clustering.labels[start : start + _BLOCK_OBJECTS]
        n_words = -(-len(labels) // 64)
        plus_ones = _matrix_block(seed, start, dimensions, n_words)
        members = np.zeros(64 * n_words, bool)
        for cluster, point in enumerate(points, 1):
            members[: len(labels)] = labels == cluster
            n_plus = np.bitwise_count(plus_ones & np.packbits(members).view(np.uint64)).sum(axis=1, dtype=np.int32)
            point += 2 * n_plus - np.count_nonzero(members)
    return points


# Nodes that share a process need the same blocks, one after another.
@lru_cache(maxsize=8)
def _matrix_block(seed: int, start: int, dimensions: int, n_words: int) -> Array:
    """One bit per dimension and object, set where the matrix holds +1."""
    bits = random_bytes(seed, f"projection/{start}", 8 * dimensions * n_words)
    return np.frombuffer(bits, np.uint64).reshape(dimensions, n_words)


def _inner_products(points: Array, centres: Array) -> Array:
    """Exact, in Python's integers where 64 bits might overflow."""
    most = int(np.abs(points).max()) * int(np.abs(centres).max()) * points.shape[1]
    dtype = np.int64 if most < 2**63 else object
    return (points.astype(dtype) @ centres.astype(dtype).T).astype(np.float64)
