"""Lloyd's k-means from greedy k-means++ starts. Several tries advance together, as the first axis of their centres."""

import numpy as np

from treevote.numerics.arrays import Array, blocks

_MAX_STEPS = 50
# Unless told, a small problem gets more starts, up to so many points times centres: its seed then hardly matters.
_WORK, _FEWEST_STARTS, _MOST_STARTS = 150_000, 2, 20
# Lloyd's steps end when one takes less than this share off the squared error.
_SETTLED = 1e-4


def k_means(points: Array, n_clusters: int, random: np.random.Generator, n_starts: int = 0) -> Array:
    """The centres with the least squared error of several tries: fewer than asked if fewer points differ."""
    n_starts = n_starts or min(max(_WORK // (len(points) * n_clusters), _FEWEST_STARTS), _MOST_STARTS)
    batches = blocks(n_starts, 4 * len(points) * n_clusters, least=1)
    tries = [lloyd(points, _spread_out(points, n_clusters, random, each.stop - each.start)) for each in batches]
    centres, errors = min(tries, key=lambda each: each[1].min())
    return centres[errors.argmin()]


def k_means_codes(points: Array, n_clusters: int, random: np.random.Generator, n_starts: int = 0) -> Array:
    """Each point's cluster from 0."""
    return nearest(points, k_means(points, n_clusters, random, n_starts))


def nearest(points: Array, centres: Array) -> Array:
    """Each point's nearest centre, from 0: a row for each try, if `centres` holds several."""
    # A last coordinate of 1 lets one product add the centres' squares.
    planes = np.concatenate([-2 * centres, (centres * centres).sum(axis=-1, keepdims=True)], -1, dtype=points.dtype)
    codes = np.empty((*centres.shape[:-2], len(points)), np.intp)
    for block in blocks(len(points), 4 * centres[..., 0].size):
        lifted = np.hstack([points[block], np.ones_like(points[block, :1])])
        codes[..., block] = (lifted @ planes.swapaxes(-1, -2)).argmin(axis=-1)
    return codes


def lloyd(points: Array, centres: Array) -> tuple[Array, Array]:
    """The centres that each try settles at, and its squared error. A centre that loses its points stays put."""
    total, errors = np.einsum("ij,ij->", points, points, dtype=np.float64), np.full(len(centres), np.inf)
    centres, moving, clusters = centres.copy(), np.arange(len(centres)), np.arange(centres.shape[1], dtype=np.int16)
    for _ in range(_MAX_STEPS):
        codes = nearest(points, centres[moving]).astype(np.int16)
        sums, sizes = np.zeros((len(moving), *centres.shape[1:])), np.zeros((len(moving), len(clusters), 1))
        for block in blocks(len(points), sizes.size):
            members = (codes[:, None, block] == clusters[:, None]).astype(points.dtype)
            sums += members @ points[block]
            sizes += members.sum(axis=2, keepdims=True)
        means = sums / np.maximum(sizes, 1)
        centres[moving] = np.where(sizes > 0, means, centres[moving])
        before, errors[moving] = errors[moving], total - (sums * means).sum(axis=(1, 2))
        moving = moving[before - errors[moving] > _SETTLED * np.abs(errors[moving])]
        if not len(moving):
            break
    return centres, errors


def _spread_out(points: Array, n_clusters: int, random: np.random.Generator, n_tries: int) -> Array:
    """Arthur and Vassilvitskii's start, taking the best of a few draws for each centre."""
    squares, doubled, tries = np.einsum("ij,ij->i", points, points), -2 * points.T.copy(), np.arange(n_tries)
    rounding = 16 * np.finfo(points.dtype).eps * squares.max()
    chosen = [(random.random(n_tries) * len(points)).astype(np.intp)]
    least = points[chosen[0]] @ doubled + squares + squares[chosen[0], None]
    while len(chosen) < n_clusters and least.max(axis=1).min() > rounding:
        running = np.cumsum(np.where(least > rounding, least, 0), axis=1, dtype=np.float64)
        shares = (running / running[:, -1:] + tries[:, None]).ravel()
        throws = random.random((n_tries, 2 + int(np.log(n_clusters)))) + tries[:, None]
        drawn = np.searchsorted(shares, throws, side="right") % len(points)
        with_each = np.minimum(least[:, None], points[drawn] @ doubled + squares + squares[drawn, None])
        best = with_each.sum(axis=2).argmin(axis=1)
        chosen.append(drawn[tries, best])
        least = with_each[tries, best]
    return points[np.transpose(chosen)]
