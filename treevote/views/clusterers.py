"""A node's own clusterings of its measurements. Only labels leave this file."""

import warnings
from enum import StrEnum

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.views.several import best_count, several_clusterings
from treevote.views.view import View


class Algorithm(StrEnum):
    AUTO = "auto"
    KMEANS = "kmeans"
    GMM = "gmm"
    HDBSCAN = "hdbscan"


def cluster_view(
    view: View, values: Array, objects: Array, algorithm: Algorithm, n_clusters: int | None, seed: int
) -> list[Array]:
    """One or more clusterings of the view's rows, as codes from 0. HDBSCAN's noise is -1.

    `values[objects]` are the rows' measurements, which the single algorithms use whole.
    """
    random = np.random.default_rng(seed % 2**64)
    if algorithm == Algorithm.AUTO:
        return several_clusterings(view.points, n_clusters, random)
    if algorithm != Algorithm.HDBSCAN:
        n_clusters = n_clusters or best_count(view.points, random)
    return [fit_one(view.scaler.scaled(values[objects]), algorithm, n_clusters, seed)]


def fit_one(points: Array, algorithm: Algorithm, n_clusters: int | None, seed: int) -> Array:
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
