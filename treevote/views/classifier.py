"""A node's one classifier. It is judged on objects that it did not learn from, and for windows on whole other days."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treevote.ensemble.one_thread import one_thread
from treevote.limits import BLOCK_CELLS
from treevote.numerics.arrays import Array, blocks, cluster_means, evenly, ranks, squared_distances
from treevote.numerics.k_means import k_means, nearest
from treevote.views.decision import MOST_NATS
from treevote.views.sequence import N_FOLDS, days_of, folds_of
from treevote.views.view import View

# How far the covariance within clusters is drawn toward a sphere, however many objects there are.
_SHRINKAGE = 0.1
# What differs between days within one state counts this many more times as noise. So does this share of all variance.
_DRIFT, _LEAST_DRIFT = 5, 0.01
# Parts are Student's t. A table's are all but Gaussian, and for windows long tails keep an odd reading from being sure.
_FREEDOM, _FREEDOM_OF_WINDOWS = 1_000, 4
# A cluster need not be round. It is modelled in parts if those save this share of the loss, and this many nats more.
# Parts of windows tend to learn each day's drift, so they must save more.
_PARTS_PER_CLUSTER, _OBJECTS_PER_PART = 6, 25
_PARTS_SAVE, _LEAST_SAVED, _LEAST_SAVED_ON_DAYS = 0.2, 0.01, 0.2
# An object cannot be judged without its fold if under this share of its cluster lies outside it.
_LEAST_LEFT = 0.2
_LEAST_JUDGED = 10  # fewer objects cannot show that a view tells nothing
_FACTORS = (1, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12, 0.06, 0.03, 0)
_ERRORS, _TELLING = 2, 0.5  # see `calibration`
_SPELLS = 15  # what stands in for days in a log that has too few


@dataclass(frozen=True, eq=False)
class Mixture:
    """Mixture discriminant analysis (Hastie and Tibshirani, 1996): each cluster is a few parts, all of one shape."""

    whitening: Array  # (n_dimensions, n_dimensions)
    means: Array  # (n_parts, n_dimensions), whitened
    clusters: Array  # each part's, ascending from 0
    sizes: Array  # each part's
    freedom: Array  # one number

    @classmethod
    def fit(cls, points: Array, parts: Array, clusters: Array, days: Array | None) -> Self:
        """Point `i` is in part `parts[i]`, which belongs to cluster `clusters[parts[i]]`."""
        used, parts = np.unique(parts, return_inverse=True)
        means, sizes = cluster_means(points, parts, len(used))
        residuals, (n_points, width) = points - means[parts], points.shape
        within = residuals.T @ residuals / max(n_points - len(used), 1)
        if days is not None:
            visits, codes = np.unique(days * len(used) + parts, return_inverse=True)
            drifts, counts = cluster_means(residuals, codes, len(visits))
            within += _DRIFT * (drifts.T * counts) @ drifts / n_points
            within += _LEAST_DRIFT * points.var(axis=0).mean() * np.eye(width)
        variances, axes = np.linalg.eigh(within)
        shrinkage = max(_SHRINKAGE, width / (width + n_points - len(used)))
        # Clusters of identical objects have no spread, and the scale of the points stands in.
        sphere = max(variances.mean(), 1e-6)
        whitening = axes / np.sqrt((1 - shrinkage) * variances.clip(min=0) + shrinkage * sphere)
        freedom = np.array(_FREEDOM if days is None else _FREEDOM_OF_WINDOWS)
        return cls(whitening, means @ whitening, clusters[used], sizes, freedom)

    def distances(self, points: Array) -> Array:
        """Squared Mahalanobis distances, shape (n_points, n_parts)."""
        return squared_distances(points @ self.whitening, self.means)

    def surprises(self, points: Array, n_clusters: int) -> Array:
        """How much less likely each cluster is than the likeliest, in nats. One never seen counts as typical."""
        shares = np.log(self.sizes / np.bincount(self.clusters, self.sizes)[self.clusters])
        densities = shares - (self.freedom + len(self.whitening)) / 2 * np.log1p(self.distances(points) / self.freedom)
        seen, starts = np.unique(self.clusters, return_index=True)
        if len(seen) < len(self.clusters):
            highest = densities.max(axis=1, keepdims=True)
            densities = np.log(np.add.reduceat(np.exp(densities - highest), starts, axis=1) + 1e-30)
        by_seen = np.minimum(densities.max(axis=1, keepdims=True) - densities, MOST_NATS)
        nats = np.repeat(np.maximum(by_seen.mean(axis=1, keepdims=True), 1), n_clusters, axis=1)
        nats[:, seen] = by_seen
        return nats


@dataclass(frozen=True, eq=False)
class Classifier:
    view: View
    n_clusters: int
    rows: Array  # those learnt
    codes: Array  # their clusters, from 0
    mixtures: Sequence[Mixture]  # one without each fold, and last the one of everything learnt
    folds: Array  # for each row of the view, the mixture that rates it
    factor: float = 1  # by which the surprises were too sure of held-out objects; 0 if the view tells nothing
    gain: float = 0  # the nats that it tells of a held-out object's cluster

    @classmethod
    def fit(cls, view: View, rows: Array, labels: Array, n_clusters: int) -> "Classifier":
        """The classifier in which these rows of the view have these labels, from 1. Their order does not matter."""
        order = np.argsort(rows)
        rows, codes = rows[order], labels[order].astype(np.intp) - 1
        points, (days, folds) = view.points[rows].astype(np.float64), _days_and_folds(view, rows, codes)
        table = np.bincount(codes * N_FOLDS + folds, minlength=n_clusters * N_FOLDS).reshape(n_clusters, N_FOLDS)
        is_judged = table[codes, folds] <= (1 - _LEAST_LEFT) * table.sum(axis=1)[codes]
        by_row = np.full(len(view.points), -1, np.int8)
        by_row[rows[is_judged]] = folds[is_judged]

        def judged(parts: Array, clusters: Array) -> tuple["Classifier", float]:
            kept = [(folds != fold) | (folds == fold).all() for fold in range(N_FOLDS + 1)]
            mixtures = [
                Mixture.fit(points[each], parts[each], clusters, None if days is None else days[each]) for each in kept
            ]
            fitted = cls(view, n_clusters, rows, codes, mixtures, by_row)
            some = evenly(np.arange(len(rows)), max(BLOCK_CELLS // len(clusters), 256))
            factor, loss, gain = calibration(fitted.rate(rows[some]), codes[some], None if days is None else days[some])
            return replace(fitted, factor=factor, gain=gain), loss

        with one_thread():
            plain, loss = judged(codes, np.arange(n_clusters))
            needed = (1 - _PARTS_SAVE) * loss - (_LEAST_SAVED if days is None else _LEAST_SAVED_ON_DAYS)
            if needed <= 0:
                return plain
            divided, loss = judged(*_divide(points @ plain.mixtures[-1].whitening, codes))
        return divided if loss < needed else plain

    def rate(self, rows: Array) -> Array:
        """Each cluster's surprise for these rows of the view. One that was learnt is rated without its fold."""
        nats = np.empty((len(rows), self.n_clusters))
        with one_thread():
            for fold in np.unique(self.folds[rows]).tolist():
                mixture, places = self.mixtures[fold], np.flatnonzero(self.folds[rows] == fold)
                for block in blocks(len(places), len(mixture.clusters)):
                    nats[places[block]] = mixture.surprises(self.view.points[rows[places[block]]], self.n_clusters)
        return self.factor * nats


def calibration(nats: Array, codes: Array, days: Array | None = None) -> tuple[float, float, float]:
    """The factor that makes these surprises the best forecast of `codes`, its loss, and its gain over knowing nothing.

    Windows of one day are near copies, so a gain within two standard errors over the `days` counts as none, unless it
    takes away most of the doubt about some state, however rare.
    """
    if len(codes) < _LEAST_JUDGED:
        return 1, 0, 0
    rarity = -np.log((np.bincount(codes, minlength=nats.shape[1]) + 1) / len(codes))
    every = np.array([losses(factor * nats + rarity, codes) for factor in _FACTORS])
    best = int(every.mean(axis=1).argmin())
    gains = every[-1] - every[best]
    if days is not None:
        daily = np.bincount(np.unique(days, return_inverse=True)[1], gains)
        tells_a_state = (np.bincount(codes, gains) > _TELLING * np.bincount(codes, every[-1])).any()
        if daily.mean() * np.sqrt(len(daily) - 1) < _ERRORS * daily.std() and not tells_a_state:
            best = -1
    return _FACTORS[best], float(every[best].mean()), float((every[-1] - every[best]).mean())


def losses(nats: Array, codes: Array) -> Array:
    """Minus the log of the chance that each row of surprises gives its code."""
    nats = nats - nats.min(axis=1, keepdims=True)
    return nats[np.arange(len(codes)), codes] + np.log(np.exp(-nats) @ np.ones(nats.shape[1]))


def _days_and_folds(view: View, rows: Array, codes: Array) -> tuple[Array | None, Array]:
    """A table's objects are dealt out cluster by cluster. Windows go in whole days, and neighbouring days together."""
    if view.numbers is None or view.window_ms is None:
        return None, ranks(codes) % N_FOLDS
    numbers = view.numbers[rows]
    if (days := days_of(numbers, view.window_ms)) is not None:
        return days, folds_of(days)
    spells = ranks(numbers) * _SPELLS // len(rows)
    return spells, spells % N_FOLDS


def _divide(points: Array, codes: Array) -> tuple[Array, Array]:
    """Each point's part, and each part's cluster."""
    parts, random = codes * _PARTS_PER_CLUSTER, np.random.default_rng(0)
    for code in np.flatnonzero(np.bincount(codes) >= 2 * _OBJECTS_PER_PART):
        members = points[codes == code] - points[codes == code].mean(axis=0)
        count = min(len(members) // _OBJECTS_PER_PART, _PARTS_PER_CLUSTER)
        parts[codes == code] += nearest(members, k_means(evenly(members, 2_000), count, random, 1))
    used, parts = np.unique(parts, return_inverse=True)
    return parts, used // _PARTS_PER_CLUSTER
