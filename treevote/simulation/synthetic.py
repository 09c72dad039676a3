"""The made-up ensembles of Ding, Su and Xu's section 5: noisy copies of a known truth."""

from collections.abc import Sequence

import numpy as np

from treevote.ensemble.clustering import Array, Clustering, canonical, rename
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.randomness import random_bytes
from treevote.errors import InputError
from treevote.limits import MAX_CLUSTERS, check_memory, check_size


def benchmark_ensemble(
    n_objects: int,
    n_nodes: int,
    k: int,
    noise: float,
    seed: int,
    truth: Clustering | None = None,
    names: Sequence[str] | None = None,
) -> tuple[Ensemble, Clustering]:
    """An ensemble and its truth, which unless given has `k` clusters with sizes from Dirichlet(3).

    Each node moves the share `noise` of the objects to other clusters, then merges one random pair of clusters for
    every ten clusters, to the nearest ten. A canonical clustering has no names left to shuffle.
    """
    _check(n_objects, n_nodes, k, noise)
    generator = np.random.default_rng(list(random_bytes(seed, "synthetic", 16)))
    if truth is None:
        truth = _made_truth(generator, n_objects, k)
    elif (truth.n_objects, truth.n_labelled, truth.n_clusters) != (n_objects, n_objects, k):
        raise InputError(f"The truth must put each of {n_objects:,} objects in one of {k} clusters.")
    clusterings = [noisy_copy(generator, truth, noise, (k + 5) // 10) for _ in range(n_nodes)]
    if names is None:
        names = [f"node-{number:0{len(str(n_nodes))}}" for number in range(1, n_nodes + 1)]
    return Ensemble(names, clusterings), truth


def _check(n_objects: int, n_nodes: int, k: int, noise: float) -> None:
    if n_nodes < 1:
        raise InputError(f"--nodes must be at least 1, not {n_nodes}.")
    if not 2 <= k <= MAX_CLUSTERS:
        raise InputError(f"A synthetic ensemble needs a --k from 2 to {MAX_CLUSTERS:,}, not {k}.")
    if n_objects < k:
        raise InputError(f"{n_objects:,} objects cannot fill {k} clusters. Raise --objects or lower --k.")
    if not 0 <= noise <= 1:
        raise InputError(f"--noise is a share of the objects, from 0 to 1, not {noise:g}.")
    check_size(n_objects, 1)
    check_size(n_nodes, n_nodes)  # so many objects that no hint about a transposed array is given
    check_memory(
        n_objects * n_nodes * np.min_scalar_type(k).itemsize,
        f"An ensemble of {n_nodes:,} nodes and {n_objects:,} objects",
        "Lower --nodes or --objects.",
    )


def _made_truth(generator: np.random.Generator, n_objects: int, k: int) -> Clustering:
    sizes = 1 + generator.multinomial(n_objects - k, generator.dirichlet(np.full(k, 3.0)))
    return canonical(generator.permutation(np.repeat(np.arange(k, dtype=np.min_scalar_type(k)), sizes)), None)


def noisy_copy(generator: np.random.Generator, truth: Clustering, noise: float, n_merges: int) -> Clustering:
    """The truth with the share `noise` of its objects moved to other clusters, and then some pairs merged."""
    k = truth.n_clusters
    codes = generator.integers(1, k, truth.n_objects, np.uint16)
    codes *= _chosen(generator, truth.n_objects, round(noise * truth.n_objects))
    codes += truth.labels
    merged = np.arange(k)
    kept, lost = generator.choice(k, (2, n_merges), replace=False)
    merged[lost] = kept
    # A label plus its step is below 2k, so the table of merges, laid twice, also wraps it round.
    return canonical(rename(codes.astype(np.min_scalar_type(2 * k)), np.tile(merged, 2)), None)


def _chosen(generator: np.random.Generator, population: int, size: int) -> Array:
    """A mask of exactly `size` random places. Mending coin tosses is several times faster than a shuffle."""
    mask = generator.random(population, np.float32) < size / population
    excess = int(np.count_nonzero(mask)) - size
    mask[generator.choice(np.flatnonzero(mask == (excess > 0)), abs(excess), replace=False)] = excess < 0
    return mask
