"""What a node with measurements holds during a run. Everything here is NumPy, so a daemon can keep it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from treevote.ensemble.clustering import DIGEST_BYTES, Array, Clustering
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.ensemble.one_thread import one_thread
from treevote.views.clusterers import Algorithm, cluster_features
from treevote.views.discriminant import Discriminant
from treevote.views.model import Model
from treevote.views.scaling import Projection, Scaler

MAX_CLUSTERINGS = 4
_DIMENSIONS = 20


class Request(Protocol):
    @property
    def k(self) -> int | None: ...

    @property
    def seed(self) -> int: ...


@dataclass(frozen=True, eq=False)
class View:
    """A node's measurements as points. None of this leaves the node."""

    columns: list[str]
    scaler: Scaler
    projection: Projection
    points: Array  # (n_rows, n_dimensions), float32
    values: Array | None  # the measurements of those rows, kept only to share their means

    def learn(self, rows: Array, labels: Array, n_clusters: int) -> Model:
        """The model in which these rows have these labels, from 1."""
        with one_thread():
            points = self.points[rows].astype(np.float64)
            discriminant = Discriminant.fit(points, labels, n_clusters)
            reach = float(np.sqrt(discriminant.distances(points).min(axis=1).max()))
        return Model(self.columns, self.scaler, self.projection, discriminant, reach)


@dataclass(frozen=True, kw_only=True)
class ViewHolding(Holding):
    """`rows[i]` is object `i`'s row of the view, or -1. `others` label the same objects as `clustering`."""

    view: View
    rows: Array
    others: tuple[Clustering, ...] = ()

    @property
    def digest(self) -> bytes:
        """Of every clustering, since each bears on the result."""
        if not self.others:
            return self.clustering.digest
        return hashlib.sha256(b"".join(each.digest for each in (self.clustering, *self.others))).digest()[:DIGEST_BYTES]

    def spread(self, positions: Array, ids: Ids) -> Self:
        rows = np.full(len(ids), -1, self.rows.dtype)
        rows[positions] = self.rows
        others = tuple(each.spread(positions, len(ids)) for each in self.others)
        return replace(super().spread(positions, ids), rows=rows, others=others)

    def only(self, wanted: Array) -> Self:
        others = tuple(Clustering(each.labels[wanted], each.n_clusters) for each in self.others)
        return replace(super().only(wanted), rows=self.rows[wanted], others=others)


def holding_of(
    values: Array,
    ids: Ids | None,
    columns: Sequence[str],
    algorithm: Algorithm | str,
    n_clusters: int | None,
    request: Request,
    share_means: bool = False,
) -> Holding:
    """Cluster `values`, shape (n_objects, n_features), where NaN is an empty cell.

    `n_clusters` is the node's own choice, which comes before the run's `k`. No error repeats a measurement.
    """
    values = np.asarray(values, np.float64)
    clustering = cluster_features(values, Algorithm(algorithm), n_clusters or request.k, request.seed)
    has_values = ~np.isnan(values).all(axis=1)
    values = values[has_values]
    scaler = Scaler.fit(values)
    with one_thread():
        projection = Projection.fit(scaler.scaled(values), _DIMENSIONS)
        points = projection.of(scaler.scaled(values)).astype(np.float32)
    view = View(list(columns), scaler, projection, points, values if share_means else None)
    rows = np.where(has_values, np.cumsum(has_values) - 1, -1).astype(np.int32)
    return ViewHolding(clustering, ids, view=view, rows=rows)
