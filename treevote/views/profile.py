"""Which of a view's features tell its clusters apart, by rank alone."""

import numpy as np

from treevote.numerics.arrays import Array, cluster_means, evenly
from treevote.views.features import Figure
from treevote.views.view import View

# Nothing is told of a cluster with fewer objects, or it would be close to telling their own values.
LEAST_OBJECTS = 10
MOST_COLUMNS = 64
# These tell a reader less than a level does.
SHAPES = Figure.SPREAD, Figure.WORD
_RANKED_PER_CLUSTER = 500


def telling_columns(view: View, rows: Array, codes: Array, n_clusters: int) -> Array:
    """The places of up to `MOST_COLUMNS` features, by how much of their scale lies between the clusters."""
    points = view.points[rows].astype(np.float64)
    means, sizes = cluster_means(points - points.mean(axis=0), codes, n_clusters)
    between = np.full(len(view.features), -1.0)
    between[view.scaler.span > 0] = ((view.projection.axes @ (means.T * sizes @ means)) * view.projection.axes).sum(1)
    return np.argsort(-between, kind="stable")[:MOST_COLUMNS]


def ranks(view: View, rows: Array, codes: Array, n_clusters: int, columns: Array) -> Array:
    """The chance in percent that an object of a cluster is above one of the rest: shape (n_clusters, len(columns)).

    It is 50 for a cluster of which nothing may be told.
    """
    sizes, varied = np.bincount(codes, minlength=n_clusters), view.scaler.span > 0
    some = np.concatenate([evenly(np.flatnonzero(codes == code), _RANKED_PER_CLUSTER) for code in range(n_clusters)])
    codes, found = codes[some], np.full((n_clusters, len(columns)), 50.0)
    weights = sizes[codes] / np.bincount(codes)[codes]
    is_told = np.minimum(sizes, len(rows) - sizes) >= LEAST_OBJECTS
    for place in np.flatnonzero(varied[columns]):
        axis = np.count_nonzero(varied[: columns[place]])
        values = view.points[rows[some]] @ view.projection.axes[axis] + view.projection.centre[axis]
        _, steps = np.unique(values.round(3), return_inverse=True)
        counts = np.bincount(steps, weights)
        below = np.bincount(codes, weights * (np.cumsum(counts) - counts / 2)[steps], n_clusters)
        found[is_told, place] = 100 * (below - sizes**2 / 2)[is_told] / (sizes * (len(rows) - sizes))[is_told]
    return np.rint(found).astype(np.uint8)
