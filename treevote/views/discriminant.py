"""Linear discriminant analysis with shrinkage: every cluster is a Gaussian, and all have one shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.ensemble.clustering import MISSING, Array

# How far the covariance within clusters is drawn toward a sphere.
_SHRINKAGE = 0.1
# The share of the mean variance that is added to every direction, so that one with no spread saves only so much.
_RIDGE = 0.01
_IMPOSSIBLE_NATS = 100
_FACTORS = (1, 0.7, 0.5, 0.35, 0.25, 0.12, 0.06, 0)


@dataclass(frozen=True, eq=False)
class Discriminant:
    whitening: Array  # (n_dimensions, n_dimensions)
    means: Array  # (n_clusters, n_dimensions), whitened
    sizes: Array  # (n_clusters,): how many objects each mean rests on

    @classmethod
    def fit(cls, points: Array, labels: Array, n_clusters: int) -> Self:
        """`labels` holds `MISSING` or 1 to `n_clusters`."""
        points, codes = points[labels != MISSING], labels[labels != MISSING].astype(np.intp) - 1
        means, sizes = cluster_means(points, codes, n_clusters)
        residuals = points - means[codes]
        within = residuals.T @ residuals / max(len(points) - np.count_nonzero(sizes), 1)
        variances, axes = np.linalg.eigh(within)
        # Clusters of identical objects have no spread, and the scale of the points stands in.
        sphere = max(variances.mean(), 1e-6)
        whitening = axes / np.sqrt((1 - _SHRINKAGE) * variances.clip(min=0) + _SHRINKAGE * sphere)
        return cls(whitening, means @ whitening, sizes)

    def distances(self, points: Array, labels: Array | None = None) -> Array:
        """Squared Mahalanobis distances, shape (n_objects, n_clusters). Infinite to a cluster that was not seen.

        `labels` are those that the points were fitted with, or `MISSING`. Each is then left out of its own mean.
        """
        distances = np.where(self.sizes > 0, squared_distances(points @ self.whitening, self.means), np.inf)
        if labels is not None:
            rows = np.flatnonzero(labels)
            own = labels[rows].astype(np.intp) - 1
            distances[rows, own] *= (self.sizes[own] / np.maximum(self.sizes[own] - 1, 1)) ** 2
        return distances


def surprises(distances: Array) -> Array:
    """How much less likely each cluster is than the likeliest, in nats."""
    return np.minimum((distances - distances.min(axis=1, keepdims=True)) / 2, _IMPOSSIBLE_NATS)


def calibration(nats: Array, labels: Array) -> float:
    """The factor that makes these surprises the best forecast of `labels`, from 1. A view that tells nothing gets 0."""

    def loss(factor: float) -> float:
        return float(
            np.mean(factor * nats[np.arange(len(nats)), labels - 1] + np.log(np.exp(-factor * nats).sum(axis=1)))
        )

    return min(_FACTORS, key=loss)


def separation(points: Array, labels: Array, n_clusters: int) -> float:
    """Half the log of det(total scatter) over det(scatter within clusters): the nats per object that labels save."""
    points, codes = points[labels != MISSING].astype(np.float64), labels[labels != MISSING].astype(np.intp) - 1
    means, sizes = cluster_means(points, codes, n_clusters)
    freedom = len(points) - np.count_nonzero(sizes)
    if freedom < 1:
        return 0.0
    centred, residuals = points - points.mean(axis=0), points - means[codes]
    total, within = centred.T @ centred / (len(points) - 1), residuals.T @ residuals / freedom
    ridge = max(_RIDGE * total.diagonal().mean(), 1e-12) * np.eye(len(total))
    return float(np.linalg.slogdet(total + ridge)[1] - np.linalg.slogdet(within + ridge)[1]) / 2


def cluster_means(points: Array, codes: Array, n_clusters: int) -> tuple[Array, Array]:
    """The mean and the size of each cluster. `codes` count from 0, and an empty cluster's mean is 0."""
    sizes = np.bincount(codes, minlength=n_clusters)
    cells = (codes[:, None] * points.shape[1] + np.arange(points.shape[1])).ravel()
    sums = np.bincount(cells, points.ravel(), n_clusters * points.shape[1]).reshape(n_clusters, points.shape[1])
    return sums / np.maximum(sizes, 1)[:, None], sizes


def squared_distances(points: Array, centres: Array) -> Array:
    distances = points @ (-2 * centres.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", centres, centres)
    return np.maximum(distances, 0, out=distances)
