"""One table alone: how many clusters it has, how stable they are under resampling, and whether it has any at all.

The resampling is that of Monti and others (2003). The comparison with noise is the gap of Tibshirani and others (2001).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.matching import cross_count
from treevote.numerics.arrays import cluster_means, evenly
from treevote.numerics.k_means import k_means, nearest
from treevote.numerics.subspace import leading_axes
from treevote.views.clusterers import Algorithm, fit_one
from treevote.views.features import Features
from treevote.views.view import View

RESAMPLES = 50
_RESAMPLED_SHARE = 0.8
_FITTED_OBJECTS = 20_000
_CHOICE_OBJECTS = 2_500
_GAP_OBJECTS = 1_000
# Counts up to the first are always tried, and those up to the second for as long as the gap still grows.
_USUAL_MOST, _MOST = 10, 30
_OBJECTS_PER_CLUSTER = 20
# A round cluster cut in two is still fairly stable, and tighter, so a loss of stability must cost more than its size.
_STABILITY_POWER = 2
# The halves of a Gaussian have a separation of 1.3, and those of a uniform stretch 1.7.
_STABLE, _APART = 0.75, 2.2
_FEWEST_APART = 3
_ALSO_FITS = 0.85
_NOISE_TABLES = 4
# A table is more clustered than noise if its gap is this many standard deviations, and at least this much.
_SIGNIFICANT, _LEAST_GAP = 4.5, 0.02
_TAIL_DEVIATIONS = 2


@dataclass(frozen=True)
class Choice:
    k: int
    structure: bool
    stabilities: dict[int, float]  # the least stable cluster's, for each count tried; empty if `k` was given
    other_levels: Sequence[int] = ()


def choose(view: View, k: int | None, random: np.random.Generator) -> Choice:
    """The largest count whose clusters are all stable and apart from one another.

    If there is none, it is the furthest from Gaussian noise, discounted by the stability of its least stable cluster.
    That alone would cut a long cluster across, which is both stable and tighter.
    """
    if k is not None:
        return Choice(k, has_structure(view, random), {})
    points, structure = evenly(view.points, _CHOICE_OBJECTS), False
    gaps: dict[int, float] = {}
    stabilities: dict[int, float] = {}
    apart = []
    for count, gap, is_structure in _gaps(view, random):
        best = _best_cut(points, count, random) + 1
        resampled = [Clustering(codes + 1, count) for codes in resample(points, Algorithm.AUTO, count, random, 1)]
        stabilities[count] = float(pair_shares(resampled, best, count).diagonal().min())
        if stabilities[count] > _STABLE and _are_apart(points, best - 1, count):
            apart.append(count)
        gaps[count], structure = max(gap, 0), structure or is_structure
    # Without structure the gaps are noise too, and only stability is left.
    merits = {
        count: share**_STABILITY_POWER * (gaps[count] if structure else 1) for count, share in stabilities.items()
    }
    by_merit = max(merits, key=merits.__getitem__, default=2)
    best_count = apart[-1] if structure and apart else by_merit
    others = [count for count, merit in merits.items() if structure and merit > _ALSO_FITS * merits[by_merit]]
    return Choice(best_count, structure, stabilities, [count for count in others if count != best_count])


def has_structure(view: View, random: np.random.Generator) -> bool:
    """Whether k-means, at some count, is clearly tighter here than on noise of the same shape."""
    return any(is_structure for _, _, is_structure in _gaps(view, random))


def resample(
    points: Array, algorithm: Algorithm, k: int, random: np.random.Generator, n_starts: int = 2
) -> Iterator[Array]:
    """Codes from 0 for each of `RESAMPLES` subsets. k-means places the points left out, and the others give them -1."""
    size = max(min(int(_RESAMPLED_SHARE * len(points)), max(_FITTED_OBJECTS, 20 * k)), k, 2)
    for _ in range(RESAMPLES):
        if algorithm in (Algorithm.AUTO, Algorithm.KMEANS):
            yield nearest(points, k_means(points[random.choice(len(points), size, replace=False)], k, random, n_starts))
        else:
            rows = random.choice(len(points), max(size, int(_RESAMPLED_SHARE * len(points))), replace=False)
            codes = np.full(len(points), -1)
            codes[rows] = fit_one(points[rows].astype(np.float64), algorithm, k, int(random.integers(2**32)))
            yield codes


def pair_shares(clusterings: Sequence[Clustering], labels: Array, k: int) -> Array:
    """For each two of the `k` clusters of `labels`, the share of their pairs of objects that a clustering joins.

    It is the consensus matrix averaged over blocks, found from contingency tables with no matrix of objects.
    """
    joined, seen = np.zeros((2, k, k))
    for clustering in clusterings:
        table = cross_count(clustering.labels, clustering.n_clusters, labels, k).astype(np.float64)
        sizes = table.sum(axis=0)
        joined += table.T @ table - np.diag(sizes)
        seen += np.outer(sizes, sizes) - np.diag(sizes)
    return np.where(seen > 0, joined / np.maximum(seen, 1), np.eye(k))


def view_alone(features: Features, k: int | None, seed: int, keep_values: bool = False) -> tuple[View, Array]:
    """As `View.of`, but in the table's own units if its columns could share them, and more clusters stand apart so.

    Giving each column the same range stretches one that holds only noise, until it hides clusters that lie in a row.
    """
    scaled = View.of(features, seed, keep_values)
    one_scale = scaled[0].scaler.on_one_scale()
    if one_scale is None:
        return scaled
    unscaled = View.of(features, seed, keep_values, one_scale)

    def most_apart(view: View) -> int:
        points, random = evenly(view.points, _GAP_OBJECTS), np.random.default_rng(seed % 2**64)
        counts = [k] if k else range(_USUAL_MOST, 1, -1)
        return next((count for count in counts if _are_apart(points, _best_cut(points, count, random), count)), 0)

    return unscaled if most_apart(unscaled[0]) > most_apart(scaled[0]) else scaled


def _best_cut(points: Array, count: int, random: np.random.Generator) -> Array:
    return nearest(points, k_means(points, count, random, 5))


def _are_apart(points: Array, codes: Array, count: int) -> bool:
    """Whether each two means are well apart, beside their clusters' deviations along the line between them."""
    means, sizes = cluster_means(points, codes, count)
    if count < 2 or sizes.min() < _FEWEST_APART:
        return False
    lines = means[:, None] - means
    deviations = np.array([(points[codes == own] @ each.T).std(axis=0) for own, each in enumerate(lines)])
    # In many dimensions, the means of few points differ by chance.
    chance = np.array([points[codes == own].var(axis=0).sum() for own in range(count)]) / (sizes - 1)
    is_apart = (lines**2).sum(axis=2) - chance - chance[:, None] > _APART * (deviations + deviations.T)
    return bool(is_apart[np.triu_indices(count, 1)].all())


def _gaps(view: View, random: np.random.Generator) -> Iterator[tuple[int, float, bool]]:
    """Each count, the log of how much tighter k-means is here than on Gaussian noise, and whether that is structure.

    Uniform noise cuts into tighter clusters than Gaussian noise does, so structure must beat that too.
    """
    points = evenly(view.points, _GAP_OBJECTS).astype(np.float64)
    most = min(
        len(points) // 3, len(np.unique(points, axis=0)), max(_USUAL_MOST, len(points) // _OBJECTS_PER_CLUSTER), _MOST
    )
    if most < 2:
        return
    shape, axes = points.shape, view.projection.axes
    spreads = np.sqrt(np.einsum("ij,jk,ik->i", axes, np.atleast_2d(np.cov(points.T)), axes).clip(min=0))
    kinds: list[Callable[[], Array]] = [
        lambda: random.standard_normal(shape),
        lambda: random.random(shape),  # a box along the principal axes
        lambda: (random.random((len(points), len(axes))) * spreads) @ axes,  # a box along the columns
    ]
    noises = [[_shaped_like(kind(), points) for _ in range(_NOISE_TABLES)] for kind in kinds]
    # Noise in a box has short tails, so it cannot be what data with long ones are.
    least_tails = _tails(points) - _TAIL_DEVIATIONS * np.sqrt(8 * shape[1] * (shape[1] + 2) / shape[0])
    noises[1:] = [tables for tables in noises[1:] if max(map(_tails, tables)) > least_tails]
    variances, gaps = [], []
    for count in range(2, most + 1):
        errors = np.array([[_log_error(table, count, random, 2) for table in tables] for tables in noises])
        margins = errors.mean(axis=1) - _log_error(points, count, random, 4)
        variances.append(errors.var(axis=1, ddof=1).mean())
        gaps.append(float(margins[0]))
        yield count, gaps[-1], bool(margins.min() > max(_SIGNIFICANT * np.sqrt(np.mean(variances)), _LEAST_GAP))
        if count >= _USUAL_MOST and max(gaps[-2:]) < max(gaps):
            return


def _shaped_like(noise: Array, points: Array) -> Array:
    """The noise with exactly the covariance of the points, and turned as little as that allows."""
    noise, points = noise - noise.mean(axis=0), points - points.mean(axis=0)
    (axes, values), (their_axes, their_values) = (leading_axes(each, each.shape[1]) for each in (noise, points))
    return (noise @ (axes / values) @ axes.T @ (their_axes * their_values) @ their_axes.T).astype(np.float32)


def _tails(points: Array) -> float:
    """Mardia's kurtosis."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    axes, values = leading_axes(centred, centred.shape[1])
    return float(np.mean((len(points) * ((centred @ axes / values) ** 2).sum(axis=1)) ** 2))


def _log_error(points: Array, count: int, random: np.random.Generator, n_starts: int) -> float:
    codes = nearest(points, k_means(points, count, random, n_starts))
    error = ((points - cluster_means(points, codes, count)[0][codes]) ** 2).sum()
    return float(np.log(error + 1e-9 * points.var(axis=0).sum() * len(points)))
