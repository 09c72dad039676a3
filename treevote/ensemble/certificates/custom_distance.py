"""A user's own distance, measured and held to the promises that a bound rests on."""

import math
from collections.abc import Callable, Sequence
from numbers import Real

import numpy as np

from treevote.ensemble.certificates.bounds import ROUNDING
from treevote.ensemble.clustering import Array, Clustering
from treevote.errors import InputError

# It is handed two vectors of cluster numbers from 0.
CustomDistance = Callable[[Array, Array], float]


def own_distances(
    distance: CustomDistance, epsilon: float, consensus: Clustering, clusterings: Sequence[Clustering]
) -> tuple[Array, Array]:
    """The distances from the consensus to the nodes, and between the nodes."""
    if not 0 <= epsilon < math.inf:
        raise InputError(f"epsilon must be a number from 0 up, not {epsilon}.")
    if any(each.n_labelled < each.n_objects for each in clusterings):
        raise InputError(
            "A distance of your own may grow when objects are left out, so no bound is safe with missing labels. "
            "Keep only the objects that every clustering labels, or name a built-in metric."
        )
    points = [consensus, *clusterings]
    matrix = np.zeros((len(points), len(points)))
    for first, second in zip(*np.triu_indices(len(points), 1), strict=True):
        matrix[first, second] = matrix[second, first] = _measure(distance, points[first], points[second])
    slack = ROUNDING / 2 * matrix.max()
    for there, clustering in zip(matrix[0, 1:], clusterings, strict=True):
        if abs((back := _measure(distance, clustering, consensus)) - there) > slack:
            raise InputError(f"The distance is not symmetric: it gave {there:g} one way and {back:g} the other.")
    _check_triangles(matrix, epsilon, slack)
    return matrix[0, 1:], matrix[1:, 1:]


def _measure(distance: CustomDistance, first: Clustering, second: Clustering) -> float:
    value = distance(first.labels.astype(np.int64) - 1, second.labels.astype(np.int64) - 1)
    # A formula such as `1 - similarity` can round to just below 0.
    if not isinstance(value, Real) or not -ROUNDING <= float(value) < math.inf:
        raise InputError(f"The distance must return a finite number from 0 up, and it returned {value!r}.")
    return max(float(value), 0.0)


def _check_triangles(matrix: Array, epsilon: float, slack: float) -> None:
    detours = np.array([(row[:, None] + matrix).min(axis=0) for row in matrix])
    broken = matrix / (1 + epsilon) > detours + slack
    if broken.any():
        with np.errstate(divide="ignore"):
            needed = (matrix[broken] / detours[broken]).max() - 1
        raise InputError(
            f"The distance breaks the triangle inequality with epsilon = {epsilon:g}, so a bound would be false. "
            f"These clusterings alone need an epsilon of about {needed:.3g}."
        )
