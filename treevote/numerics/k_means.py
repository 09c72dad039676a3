"""Lloyd's k-means from greedy k-means++ starts."""

import numpy as np

from treevote.numerics.arrays import Array, blocks, cluster_means, squared_distances

_MAX_STEPS = 50
# Lloyd's steps end when one takes less than this share off the squared error.
_SETTLED = 1e-4


def k_means(points: Array, n_clusters: int, random: np.random.Generator, n_starts: int) -> Array:
    """The centres with the least squared error of `n_starts` tries: fewer than asked if fewer points differ."""
    tries = (lloyd(points, spread_out(points, n_clusters, random)) for _ in range(n_starts))
    return min(tries, key=lambda each: each[1])[0]


def k_means_codes(points: Array, n_clusters: int, random: np.random.Generator, n_starts: int) -> Array:
    """Each point's cluster from 0."""
    return nearest(points, k_means(points, n_clusters, random, n_starts))


def nearest(points: Array, centres: Array) -> Array:
    """Each point's nearest centre, from 0."""
    doubled, squares = -2 * centres.T.astype(points.dtype), np.einsum("ij,ij->i", centres, centres).astype(points.dtype)
    codes = np.empty(len(points), np.intp)
    for block in blocks(len(points), 4 * len(centres)):
        excess = points[block] @ doubled
        excess += squares
        codes[block] = excess.argmin(axis=1)
    return codes


def spread_out(points: Array, n_clusters: int, random: np.random.Generator) -> Array:
    """Arthur and Vassilvitskii's start, taking the best of a few draws for each centre."""
    squares = np.einsum("ij,ij->i", points, points)
    rounding = 16 * np.finfo(points.dtype).eps * squares.max()
    chosen = [int(random.integers(len(points)))]
    least = squared_distances(points, points[chosen])[:, 0]
    while len(chosen) < n_clusters and least.max() > rounding:
        running = np.cumsum(np.where(least > rounding, least, 0), dtype=np.float64)
        drawn = np.searchsorted(running, random.random(2 + int(np.log(n_clusters))) * running[-1], side="right")
        with_each = np.minimum(least, (-2 * points[drawn]) @ points.T + squares + squares[drawn, None])
        best = int(with_each.sum(axis=1).argmin())
        chosen.append(int(drawn[best]))
        least = with_each[best]
    return points[chosen]


def lloyd(points: Array, centres: Array, max_steps: int = _MAX_STEPS) -> tuple[Array, float]:
    """The centres that these settle at, and their squared error. A centre that loses its points stays put."""
    total, error = float(np.einsum("ij,ij->", points, points, dtype=np.float64)), np.inf
    for _ in range(max_steps):
        means, sizes = cluster_means(points, nearest(points, centres), len(centres))
        centres = np.where(sizes[:, None] > 0, means, centres)
        before, error = error, total - float(sizes @ (means * means).sum(axis=1))
        if before - error <= _SETTLED * abs(error):
            break
    return centres, error
