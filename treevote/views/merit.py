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
    """For each solution, as codes from 0: how well neighbours foretell a cluster, and how far apart the clusters are.

    Neighbours alone cannot tell a cut through a gap from a clean cut through a lump.
    """
    if len(points) < 3:
        return np.zeros(len(solutions))
    points = points.astype(np.float64)
    ends = Graph.of(points, min(tuning.NEIGHBOURS, len(points) // 2)).ends
    found = np.array([(_foretold(ends, codes), _separation(points, codes)) for codes in solutions])
    return found @ [1 - tuning.SEPARATION_SHARE, tuning.SEPARATION_SHARE]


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
