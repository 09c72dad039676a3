"""How much a clustering that came from elsewhere tells of one view's measurements, in nats per object."""

from collections.abc import Sequence

import numpy as np

from treevote.numerics.arrays import Array, cluster_means
from treevote.numerics.graph import Graph
from treevote.views import tuning

_RIDGE = 0.01
# The shares of an object's neighbours that may be taken to be drawn at random.
_CHANCE_SHARES = np.array([0.02, 0.1, 0.3, 0.6, 0.9, 1])


def merits(points: Array, solutions: Sequence[Array]) -> Array:
    """Two rows, with a column for each solution: what it tells, and how clearly its clusters stand apart.

    It tells by how well neighbours foretell a cluster, and by how far apart the clusters are. It is clear by how
    little its leakiest cluster leaks.
    """
    if len(points) < 3:
        return np.zeros((2, len(solutions)))
    points, found = points.astype(np.float64), []
    graph = Graph.of(points, min(tuning.NEIGHBOURS, len(points) // 2))
    for solution in solutions:
        codes = np.unique(solution, return_inverse=True)[1]
        apart = _separation(points, codes)
        told = (1 - tuning.SEPARATION_SHARE) * _foretold(graph.ends, codes) + tuning.SEPARATION_SHARE * apart
        clearness = np.log(tuning.CLEAR_LEAK / (graph.leaks(codes).max() + tuning.LEAK_FLOOR)) * codes.any()
        found.append((told, clearness))
    return np.transpose(found).clip(min=0)


def _foretold(ends: Array, codes: Array) -> float:
    """The mean log of how much commoner an object's cluster is among its neighbours than among all."""
    lifts = (codes[ends] == codes[:, None]).mean(axis=1) * len(codes) / np.bincount(codes)[codes]
    return float(np.log(np.outer(1 - _CHANCE_SHARES, lifts) + _CHANCE_SHARES[:, None]).mean(axis=1).max())


def _separation(points: Array, codes: Array) -> float:
    """Half the log of det(total scatter) over det(scatter within clusters)."""
    means, sizes = cluster_means(points, codes, codes.max() + 1)
    freedom = len(points) - np.count_nonzero(sizes)
    if freedom < 1:
        return 0.0
    centred, residuals = points - points.mean(axis=0), points - means[codes]
    total, within = centred.T @ centred / (len(points) - 1), residuals.T @ residuals / freedom
    ridge = max(_RIDGE * total.diagonal().mean(), 1e-12) * np.eye(len(total))
    return float(np.linalg.slogdet(total + ridge)[1] - np.linalg.slogdet(within + ridge)[1]) / 2
