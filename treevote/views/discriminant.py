"""Linear discriminant analysis with shrinkage: every cluster is a Gaussian, and all have one shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.ensemble.clustering import MISSING, Array

# How far the covariance within clusters is drawn toward a sphere.
_SHRINKAGE = 0.1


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

    def distances(self, points: Array) -> Array:
        """Squared Mahalanobis distances, shape (n_objects, n_clusters). Infinite to a cluster that was not seen."""
        return np.where(self.sizes > 0, squared_distances(points @ self.whitening, self.means), np.inf)

    def costs(self, distances: Array, per_nat: float, most: int) -> Array:
        """How much less likely each cluster is than the likeliest, rounded to uint8."""
        nats = (distances - distances.min(axis=1, keepdims=True)) / 2
        return np.rint(np.minimum(per_nat * nats, most)).astype(np.uint8)


def cluster_means(points: Array, codes: Array, n_clusters: int) -> tuple[Array, Array]:
    """The mean and the size of each cluster. `codes` count from 0, and an empty cluster's mean is 0."""
    sizes = np.bincount(codes, minlength=n_clusters)
    cells = (codes[:, None] * points.shape[1] + np.arange(points.shape[1])).ravel()
    sums = np.bincount(cells, points.ravel(), n_clusters * points.shape[1]).reshape(n_clusters, -1)
    return sums / np.maximum(sizes, 1)[:, None], sizes


def squared_distances(points: Array, centres: Array) -> Array:
    distances = points @ (-2 * centres.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", centres, centres)
    return np.maximum(distances, 0, out=distances)
