"""Strehl and Ghosh's Meta-CLustering Algorithm (MCLA): cluster the clusters, then let them compete for objects.

Their code has METIS give every meta-cluster the same number of objects, which tears large clusters apart where
sizes differ. So the graph is also cut into equal numbers of clusters. As they choose among their own algorithms, the
result with the higher mean normalised mutual information with the ensemble wins.
"""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from treevote.ensemble.clustering import MISSING, Array, Clustering, canonical
from treevote.ensemble.distances.pairwise import overlap_matrix
from treevote.ensemble.distances.truth import score
from treevote.ensemble.randomness import random_bytes
from treevote.ensemble.voting.ballot import Ballot
from treevote.ensemble.voting.tally import Vote, add_votes
from treevote.errors import InputError
from treevote.limits import check_memory
from treevote.numerics.arrays import blocks

# METIS takes integers, and may be built to add them in 32 bits.
_TOTAL_WEIGHT = 2**29
_BYTES_PER_EDGE = 64


def check_feasible(n_base_clusters: int) -> None:
    """Refuse, before any label travels, where METIS is absent or the graph of so many clusters would not fit."""
    if find_spec("pymetis") is None:
        raise InputError("MCLA needs pymetis, which is not installed. Install treevote with its extra: treevote[mcla].")
    check_memory(
        _BYTES_PER_EDGE * n_base_clusters**2, f"MCLA's graph of {n_base_clusters:,} clusters", "Use the method vote."
    )


def meta_cluster(clusterings: Sequence[Clustering], weights: Sequence[int], k: int, seed: int) -> Clustering:
    """A consensus of at most `k` clusters. A node of weight `w` counts as `w` copies."""
    cuts = balanced_cuts(clusterings, weights, k, seed)
    return max(cuts, key=lambda cut: np.dot(weights, [score(cut, each).nmi for each in clusterings]))


def balanced_cuts(clusterings: Sequence[Clustering], weights: Sequence[int], k: int, seed: int) -> list[Clustering]:
    """The consensus from meta-clusters with equal numbers of objects, as published, then that with equal clusters."""
    counts = [each.n_clusters for each in clusterings]
    check_feasible(sum(counts))
    overlaps = overlap_matrix(clusterings)
    sizes = overlaps.diagonal().astype(np.float64)
    copies = np.repeat(weights, counts)
    edges = overlaps / np.maximum(sizes[:, None] + sizes - overlaps, 1)  # Jaccard
    edges *= np.outer(copies, copies)
    np.fill_diagonal(edges, 0)
    edges = _whole(edges)
    return [
        _compete(clusterings, weights, _partition(edges, _whole(loads), k, seed), seed)
        for loads in (sizes * copies, copies)
    ]


def _whole(weights: Array) -> Array:
    return np.ceil(weights * (_TOTAL_WEIGHT / (weights.sum() or 1))).astype(np.int32)


def _partition(edges: Array, loads: Array, k: int, seed: int) -> Array:
    """Each vertex's part, from 1, by recursive bisection as in pmetis.

    The recursion is here because METIS's own prints to standard output when a side runs out of vertices.
    """
    import pymetis
    from scipy.sparse import csr_array

    parts = np.zeros(len(loads), np.uint16)
    options = pymetis.Options(seed=seed % 2**31)
    pending, n_parts = [(np.arange(len(loads)), k)], 0
    while pending:
        vertices, wanted = pending.pop()
        if wanted == 1 or len(vertices) <= wanted:
            own = np.arange(len(vertices)) % wanted
            parts[vertices] = n_parts + 1 + own
            n_parts += min(wanted, len(vertices))
            continue
        graph, half = csr_array(edges[np.ix_(vertices, vertices)]), wanted // 2
        index = pymetis.zero_copy_dtype()
        sides = pymetis.part_graph(
            2,
            pymetis.CSRAdjacency(graph.indptr.astype(index), graph.indices.astype(index)),
            vweights=loads[vertices].astype(index),
            eweights=graph.data.astype(index),
            tpwgts=[half / wanted, 1 - half / wanted],
            recursive=True,
            options=options,
        ).vertex_part
        second = np.array(sides, bool)
        pending += [(vertices[~second], half), (vertices[second], wanted - half)]
    return parts


def _compete(clusterings: Sequence[Clustering], weights: Sequence[int], parts: Array, seed: int) -> Clustering:
    """Give each object to the meta-cluster with the largest share of clusters that hold it. Ties fall at random."""
    counts = [each.n_clusters for each in clusterings]
    ballots = [Ballot(np.r_[MISSING, own].astype(np.uint16)) for own in np.split(parts, np.cumsum(counts)[:-1])]
    members = np.bincount(parts, np.repeat(weights, counts))[1:]
    winners = np.empty(clusterings[0].n_objects, np.uint16)
    for block in blocks(len(winners), len(members)):
        votes = list(map(Vote, (each.labels[block] for each in clusterings), ballots, weights))
        shares = add_votes(votes, block.stop - block.start, len(members)) / members
        best = shares.max(axis=1, keepdims=True)
        purpose = f"mcla/{clusterings[0].digest.hex()}/{block.start}"
        lots = np.frombuffer(random_bytes(seed, purpose, shares.size), np.uint8).reshape(shares.shape) | 1
        winners[block] = np.where(best[:, 0] > 0, (lots * (shares == best)).argmax(axis=1) + 1, MISSING)
    return canonical(winners)
