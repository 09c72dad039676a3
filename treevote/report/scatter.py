"""The objects in two dimensions, where their measurements are at hand. Its size does not grow with the objects."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Holding
from treevote.protocol.outcome import Outcome
from treevote.views.holding import ViewHolding

_MOST_DOTS = 2_000
_LEAST_DOTS_PER_CLUSTER = 10
_MOST_DIMENSIONS = 400
_WIDTH, _HEIGHT = 1000, 620
# The axes follow the clusters' centres, and the spread within them fills in where there are under three.
_SPREAD_WEIGHT = 0.1


@dataclass(frozen=True)
class Cloud:
    cluster: int
    dots: str  # a path of zero-length strokes
    centre: tuple[int, int]


@dataclass(frozen=True)
class Scatter:
    clouds: list[Cloud]
    n_objects: int
    share_shown: float  # of the variance
    width: int = _WIDTH
    height: int = _HEIGHT


def scatter(outcome: Outcome, holdings: Iterable[Holding]) -> Scatter | None:
    """A sample of the objects, seen from the side on which the clusters' centres are farthest apart."""
    views = [each for each in holdings if isinstance(each, ViewHolding)]
    if not views:
        return None
    objects = _sample(outcome)
    width = max(_MOST_DIMENSIONS // len(views), 1)
    points = np.hstack([_points(each, outcome, objects)[:, :width] for each in views])
    clusters, codes, sizes = np.unique(outcome.labels[objects], return_inverse=True, return_counts=True)
    centres = np.zeros((len(clusters), points.shape[1]))
    np.add.at(centres, codes, points / sizes[codes, None])
    axes = np.linalg.eigh(centres.T @ (centres * sizes[:, None]) + _SPREAD_WEIGHT * points.T @ points)[1]
    flat = points @ axes[:, :-3:-1]
    share_shown = float((flat**2).sum() / max((points**2).sum(), 1e-12))
    if flat.shape[1] == 1:
        flat = np.column_stack([flat, np.random.default_rng(0).random(len(flat))])
    places = np.rint((flat - flat.min(axis=0)) / np.maximum(np.ptp(flat, axis=0), 1e-12) * [_WIDTH, _HEIGHT]).astype(
        int
    )
    clouds = []
    for code, cluster in enumerate(clusters.tolist()):
        own = places[codes == code]
        middle_x, middle_y = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()].tolist()
        clouds.append(Cloud(cluster, "".join(f"M{x} {y}h0" for x, y in own.tolist()), (middle_x, middle_y)))
    return Scatter(clouds, len(objects), share_shown)


def _sample(outcome: Outcome) -> Array:
    """Positions of objects from every cluster, in proportion to its size but for a few of each at least."""
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(outcome.labels >= 0))
    by_cluster = shuffled[np.argsort(outcome.labels[shuffled], kind="stable")]
    groups = np.split(by_cluster, np.cumsum(outcome.sizes)[:-1])
    least = min(_LEAST_DOTS_PER_CLUSTER, max(_MOST_DOTS // len(groups), 1))
    return np.concatenate([group[: max(len(group) * _MOST_DOTS // len(shuffled), least)] for group in groups])


def _points(holding: ViewHolding, outcome: Outcome, objects: Array) -> Array:
    """These objects in one view, centred and with a variance of 1 in all. One that the view lacks is at its centre."""
    rows = holding.rows
    if holding.ids is not None and outcome.ids is not None:
        rows = np.pad(rows, (0, 1), constant_values=-1)[outcome.ids.positions_in(holding.ids)]
    rows = rows[objects]
    points = np.zeros((len(objects), holding.view.points.shape[1]))
    if (is_seen := rows >= 0).any():
        seen = holding.view.points[rows[is_seen]].astype(np.float64)
        points[is_seen] = (seen - seen.mean(axis=0)) / max(np.sqrt(seen.var(axis=0).sum()), 1e-12)
    return points
