"""A mixture of Gaussians, fitted by expectation and maximisation from a given clustering."""

import numpy as np

from treevote.numerics.arrays import Array

# Steps end when one gains fewer nats per point than this.
_SETTLED = 3e-4
_RIDGE = 1e-4
_SHRINKAGE = 0.1


def mixture(points: Array, codes: Array, n_steps: int, one_shape: bool = False) -> tuple[Array, float]:
    """Each point's log-probability of each cluster, and the mean log-likelihood, after at most `n_steps`.

    A cluster's covariance is drawn toward the common one, the more so in more dimensions, or with `one_shape` is it.
    """
    points = points - points.mean(axis=0, dtype=np.float64)
    (n_points, n_dimensions), identity = points.shape, np.eye(points.shape[1])
    rows, columns = np.triu_indices(n_dimensions)
    products = points[:, rows] * points[:, columns]
    ridge = _RIDGE * max(points.var(axis=0).mean(), 1e-12) * identity
    imagined = 1e9 if one_shape else n_dimensions**2 / 4
    shares, fit = np.eye(codes.max() + 1)[:, codes], -np.inf
    for _ in range(n_steps):
        sizes = shares.sum(axis=1) + 1e-9
        means = shares @ points / sizes[:, None]
        scatters = np.empty((len(sizes), *identity.shape))
        centred = shares @ products - sizes[:, None] * means[:, rows] * means[:, columns]
        scatters[:, rows, columns] = scatters[:, columns, rows] = centred
        common = scatters.sum(axis=0) / n_points
        if n_dimensions > 3:
            common += _SHRINKAGE * (common.diagonal().mean() * identity - common)
        precisions = np.linalg.inv((scatters + imagined * common) / (sizes + imagined)[:, None, None] + ridge)
        pulls = np.einsum("kij,kj->ki", precisions, means)
        offsets = np.log(sizes / n_points) + (np.linalg.slogdet(precisions)[1] - (pulls * means).sum(axis=1)) / 2
        nats = offsets[:, None] + pulls @ points.T - (precisions / (1 + identity))[:, rows, columns] @ products.T
        peaks = nats.max(axis=0)
        shares = np.exp(np.maximum(nats - peaks, -50))
        totals = shares.sum(axis=0)
        shares /= totals
        before, fit = fit, float(np.mean(peaks + np.log(totals)))
        if abs(fit - before) < _SETTLED:
            break
    return (nats - peaks - np.log(totals)).T, fit
