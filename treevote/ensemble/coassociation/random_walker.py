"""Consensus by random walker, after Abdala, Wattuya and Jiang (ICPR 2010), with Grady's walker (PAMI 2006).

The objects are a sparse graph. Its most agreed regions are merged into `k` seeds, and every other object joins the
seed that a walker from it is likeliest to reach first.
"""

from typing import Any

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.coassociation.linkage import average_link

N_NEIGHBOURS = 10
# An edge weighs exp(-SHARPNESS * the share of the nodes that part its ends).
SHARPNESS = 10


def random_walker(shares: Array, counts: Array, k: int) -> Array:
    """Each pattern's cluster from 0, given their co-association and how many objects have each."""
    graph = _nearest_neighbours(shares)
    seeds = _most_agreed(graph, counts, k)
    clusters = np.empty(len(counts), np.intp)
    clusters[seeds] = average_link(shares[np.ix_(seeds, seeds)], counts[seeds], k)
    graph.data = np.exp(-SHARPNESS * (1 - graph.data))
    if not seeds.all():
        clusters[~seeds] = likeliest_seed(graph.multiply(counts).multiply(counts[:, None]).tocsr(), seeds, clusters)
    return clusters


def likeliest_seed(graph: Any, seeds: Array, clusters: Array) -> Array:
    """For each vertex outside the mask `seeds`, the cluster of seeds that a walker most often reaches first."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import cg

    edges = graph[~seeds]
    degrees = edges.sum(axis=1)
    laplacian, to_seeds = diags_array(degrees) - edges[:, ~seeds], edges[:, seeds]
    likeliest, best_chance = np.zeros(len(degrees), np.intp), np.zeros(len(degrees))
    for cluster in np.unique(clusters[seeds]):
        chance, _ = cg(laplacian, to_seeds @ (clusters[seeds] == cluster), rtol=1e-10, M=diags_array(1 / degrees))
        likeliest[chance > best_chance] = cluster
        best_chance = np.maximum(best_chance, chance)
    return likeliest


def _nearest_neighbours(shares: Array) -> Any:
    """The co-association of each pattern with its nearest few, made symmetric."""
    from scipy.sparse import csr_array

    n_kept = min(N_NEIGHBOURS + 1, len(shares))
    columns = np.concatenate([_largest(row, n_kept) for row in shares])
    rows = np.repeat(np.arange(len(shares)), n_kept)
    graph = csr_array((np.where(rows == columns, 0.0, shares[rows, columns]), (rows, columns)), shares.shape, float)
    graph.eliminate_zeros()
    return graph.maximum(graph.T).tocsr()


def _largest(values: Array, count: int) -> Array:
    """Ties go to the earliest, where `argpartition` would break them differently on different processors."""
    least = np.partition(values, -count)[-count]
    return np.concatenate([np.flatnonzero(values > least), np.flatnonzero(values == least)])[:count]


def _most_agreed(graph: Any, counts: Array, k: int) -> Array:
    """A mask of at least `k` patterns, with one in every connected part of the graph.

    A region is agreed where every node joins its objects. Noisy ensembles have no such region, so a pattern also
    counts when it is held to its neighbours at least as firmly as they are to theirs.
    """
    degrees = np.maximum(np.diff(graph.indptr), 1)
    firmness = np.where(counts > 1, 1.0, graph.sum(axis=1) / degrees)
    seeds = firmness >= (graph != 0) @ firmness / degrees - 1e-9
    lacking = max(0, k - int(seeds.sum()))
    seeds[np.lexsort((-firmness, seeds))[:lacking]] = True
    return seeds
