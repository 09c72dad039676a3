"""A node's own clustering of its measurements. Only labels leave this file."""

import warnings
from enum import StrEnum

import numpy as np

from treevote.ensemble.clustering import Array, Clustering, canonical
from treevote.errors import InputError
from treevote.limits import MAX_CLUSTERS

_TRIED_COUNTS = range(2, 21)
_SILHOUETTE_SAMPLE = 2_000
# The share of values at each end of a column that may be glitches, and so must not set its scale.
_WILD_SHARE = 0.001


class Algorithm(StrEnum):
    AUTO = "auto"
    KMEANS = "kmeans"
    GMM = "gmm"
    HDBSCAN = "hdbscan"


def cluster_features(features: Array, algorithm: Algorithm, n_clusters: int | None, seed: int) -> Clustering:
    """Cluster the rows of `features`, shape (n_objects, n_features), where NaN is an empty cell.

    The order of the rows does not matter. A row with no value at all gets no label, nor does HDBSCAN's noise.
    """
    from threadpoolctl import threadpool_limits

    if n_clusters is not None and not 1 <= n_clusters <= MAX_CLUSTERS:
        raise InputError(f"The number of clusters must be from 1 to {MAX_CLUSTERS:,}, not {n_clusters:,}.")
    rows = np.flatnonzero(~np.isnan(features).all(axis=1))
    if len(rows) < (n_clusters or 2):
        raise InputError(f"Only {len(rows):,} objects have measurements, too few for {n_clusters or 2:,} clusters.")
    rows = rows[np.lexsort(features[rows].T)]
    points = scaled(features[rows])
    fit = {Algorithm.AUTO: _kmeans, Algorithm.KMEANS: _kmeans, Algorithm.GMM: _gmm, Algorithm.HDBSCAN: _hdbscan}[
        algorithm
    ]
    # A limit reaches only the libraries that are already loaded.
    import sklearn.cluster  # noqa: F401
    from sklearn.exceptions import ConvergenceWarning

    codes = np.zeros(len(features), np.int64)
    # Threads would add up sums in an order that changes from run to run.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        codes[rows] = fit(points, n_clusters, seed % 2**32) + 1
    try:
        return canonical(codes)
    except InputError as error:
        raise InputError(f"The result of {algorithm} cannot be used: {error}.") from None


def scaled(features: Array) -> Array:
    """Each column that varies, on a scale from 0 to 1, with its median in the empty cells.

    The range keeps a column with separate groups in it ahead of one that is noise, where unit variance would not.
    """
    columns = []
    for column in features.T:
        values = column[~np.isnan(column)]
        if not len(values) or values.min() == values.max():
            continue
        if _is_multiplicative(values):
            column, values = np.log(column), np.log(values)
        low = np.quantile(values, _WILD_SHARE, method="higher")
        high = np.quantile(values, 1 - _WILD_SHARE, method="lower")
        if low >= high or len(values) < 50:
            low, high = values.min(), values.max()
        columns.append((np.nan_to_num(column, nan=np.median(values)).clip(low, high) - low) / (high - low))
    if not columns:
        raise InputError("Every object has the same measurements, so there is nothing to cluster.")
    return np.column_stack(columns)


def _is_multiplicative(values: Array) -> bool:
    """Positive values over more than a factor of ten, which a logarithm makes less lopsided: energies, counts."""
    from scipy.stats import skew

    low, high = np.quantile(values, [0.05, 0.95])
    return bool(values.min() > 0 and high > 10 * low and abs(skew(np.log(values))) < abs(skew(values)))


def _kmeans(points: Array, n_clusters: int | None, seed: int) -> Array:
    from sklearn.cluster import KMeans

    return KMeans(n_clusters or _best_count(points, seed), n_init=10, random_state=seed).fit_predict(points)


def _gmm(points: Array, n_clusters: int | None, seed: int) -> Array:
    from sklearn.mixture import GaussianMixture

    n_clusters = n_clusters or _best_count(points, seed)
    # A full covariance needs several objects per cluster for each feature.
    shape = "full" if len(points) >= 5 * n_clusters * points.shape[1] else "diag"
    model = GaussianMixture(n_clusters, covariance_type=shape, reg_covar=1e-4, n_init=3, random_state=seed)
    return model.fit_predict(points)


def _hdbscan(points: Array, n_clusters: int | None, seed: int) -> Array:
    """HDBSCAN finds its own count. `n_clusters` only sets the least size: a fifth of an even share."""
    from sklearn.cluster import HDBSCAN

    least = min(max(5, len(points) // (5 * (n_clusters or 10))), len(points))
    return HDBSCAN(min_cluster_size=least, min_samples=min(least, 10), copy=False).fit_predict(points)


def _best_count(points: Array, seed: int) -> int:
    """The number of k-means clusters with the best silhouette, on an even sample."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    sample = points[:: -(-len(points) // _SILHOUETTE_SAMPLE)]
    n_distinct = len(np.unique(sample, axis=0))
    counts = [count for count in _TRIED_COUNTS if count <= n_distinct and count < len(sample)]
    return max(
        counts,
        key=lambda count: silhouette_score(sample, KMeans(count, n_init=3, random_state=seed).fit_predict(sample)),
        default=2,
    )
