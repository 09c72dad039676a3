"""A node's own clusterings of its measurements. Only labels leave this file."""

import warnings
from enum import StrEnum
from typing import Any

import numpy as np

from treevote.numerics.arrays import Array
from treevote.views import tuning
from treevote.views.choose_k import Levels, view_levels
from treevote.views.pool import Pool, pool_of
from treevote.views.scaling import is_sparse
from treevote.views.view import View


class Algorithm(StrEnum):
    AUTO = "auto"
    KMEANS = "kmeans"
    GMM = "gmm"
    HDBSCAN = "hdbscan"


def cluster_view(
    view: View, values: Any, objects: Array, algorithm: Algorithm, n_clusters: int | None, seed: int
) -> Pool:
    """Clusterings of the view's rows. `values[objects]` are their measurements, which one algorithm uses whole."""
    random = np.random.default_rng(seed % 2**64)
    if algorithm == Algorithm.AUTO:
        return pool_of(view, n_clusters, random)
    levels = Levels({})
    if algorithm != Algorithm.HDBSCAN and n_clusters is None:
        levels = view_levels([view.points], tuning.MOST_TRIED, tuning.MOST_CHOSEN, random)
        n_clusters = levels.best
    points = view.points if is_sparse(values) or len(view.scaler.rarity) else view.scaler.scaled(values[objects])
    return Pool([_fit_one(points, algorithm, n_clusters, seed)], levels)


def _fit_one(points: Array, algorithm: Algorithm, n_clusters: int | None, seed: int) -> Array:
    """One of scikit-learn's clusterings. Only HDBSCAN can do without `n_clusters`."""
    # A limit reaches only the libraries that are already loaded.
    import sklearn.cluster  # noqa: F401
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    fit = {Algorithm.KMEANS: _kmeans, Algorithm.GMM: _gmm, Algorithm.HDBSCAN: _hdbscan}[algorithm]
    # Threads would add up sums in an order that changes from run to run.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return fit(points, n_clusters or 10, seed % 2**32)


def _kmeans(points: Array, n_clusters: int, seed: int) -> Array:
    from sklearn.cluster import KMeans

    return KMeans(n_clusters, n_init=10, random_state=seed).fit_predict(points)


def _gmm(points: Array, n_clusters: int, seed: int) -> Array:
    from sklearn.mixture import GaussianMixture

    # A full covariance needs several objects per cluster for each feature.
    shape = "full" if len(points) >= 5 * n_clusters * points.shape[1] else "diag"
    model = GaussianMixture(n_clusters, covariance_type=shape, reg_covar=1e-4, n_init=3, random_state=seed)
    return model.fit_predict(points)


def _hdbscan(points: Array, n_clusters: int, seed: int) -> Array:
    """HDBSCAN finds its own count. `n_clusters` only sets the least size: a fifth of an even share."""
    from sklearn.cluster import HDBSCAN

    least = min(max(5, len(points) // (5 * n_clusters)), len(points))
    return HDBSCAN(min_cluster_size=least, min_samples=min(least, 10), copy=False).fit_predict(points)
