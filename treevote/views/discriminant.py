"""How well labels separate points."""

import numpy as np

from treevote.ensemble.clustering import MISSING
from treevote.numerics.arrays import Array, cluster_means

_RIDGE = 0.01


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
