"""What a run leaves on a node, so that it can say how well a new object fits each consensus cluster."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.voting.tally import blocks
from treevote.errors import InputError
from treevote.limits import BLOCK_CELLS
from treevote.views.decision import COSTS_PER_NAT, MAX_COST, Seen
from treevote.views.discriminant import Discriminant, calibration, surprises
from treevote.views.features import Features
from treevote.views.k_means import k_means, nearest
from treevote.views.scaling import Projection, Scaler
from treevote.views.several import evenly
from treevote.views.view import View

# An object is unfamiliar to a fleet if it is to this share of its voters. A new state need not show in every sensor,
# but one broken sensor of many should not blind the rest.
UNFAMILIAR_SHARE = 1 / 3
# A cluster need not be round, so it is modelled in up to this many parts, with this many objects for each.
_PARTS_PER_CLUSTER = 6
_OBJECTS_PER_PART = 25
_LEAST_FACTOR = 0.06
# An object is unfamiliar if it is this many times as far from every part as the farthest object learnt there.
_TIMES_AS_FAR = 1.5
# A direction in which nothing learnt varied may stray by this share of a column's range.
_LEAST_SLACK = 0.2
# One column counts as at most this many of its ranges outside its range.
_FARTHEST = 3


@dataclass(frozen=True, eq=False)
class Parts:
    """What is known of each Gaussian of the mixture."""

    clusters: Array  # from 0
    reaches: Array  # the distance of its farthest object


@dataclass(frozen=True, eq=False)
class Model:
    """Mixture discriminant analysis (Hastie and Tibshirani, 1996). Its size does not depend on the objects learnt."""

    columns: list[str]
    n_clusters: int
    factor: float  # by which this view's log-likelihoods are too sure
    scaler: Scaler
    projection: Projection
    discriminant: Discriminant  # of the parts
    parts: Parts
    recipe: bytes = b""  # how the reader made the features that it learnt from

    @classmethod
    def of_timeline(cls, log: Features | View, numbers: Array, states: Array, clusters: Sequence[int]) -> Self:
        """The model of a log whose windows of these ascending `numbers` had these states, where among `clusters`."""
        with one_thread():
            view = log if isinstance(log, View) else View.of(log, 0)[0]
        assert view.numbers is not None
        is_known = np.isin(states, clusters)
        _, rows, places = np.intersect1d(view.numbers, numbers[is_known], return_indices=True)
        if len(rows) < 2:
            raise InputError("Its log has too few of the timeline's windows to learn from.")
        labels = np.searchsorted(clusters, states[is_known][places]) + 1
        return cls.learn(view, rows, labels, len(clusters))

    @classmethod
    def learn(cls, view: View, rows: Array, labels: Array, n_clusters: int) -> Self:
        """The model in which these rows of the view have these labels, from 1."""
        points, labels = view.points[rows].astype(np.float64), labels.astype(np.intp)
        names = [getattr(each, "name", each) for each in view.columns]
        with one_thread():
            part_of, clusters = _divide(points @ Discriminant.fit(points, labels, n_clusters).whitening, labels)
            discriminant = Discriminant.fit(points, part_of + 1, len(clusters))
            own = ((points @ discriminant.whitening - discriminant.means[part_of]) ** 2).sum(axis=1)
            # Few objects understate how far a Gaussian reaches.
            reaches = np.full(len(clusters), np.sqrt(points.shape[1]) + 3)
            np.maximum.at(reaches, part_of, np.sqrt(own))
            parts = Parts(clusters, reaches)
            model = cls(names, n_clusters, 1, view.scaler, view.projection, discriminant, parts)
            some = evenly(np.arange(len(points)), max(BLOCK_CELLS // len(clusters), 1))
            nats = model._surprises(discriminant.distances(points[some], part_of[some] + 1))
        factor = max(calibration(nats, labels[some]), _LEAST_FACTOR)
        return replace(model, factor=factor, recipe=getattr(view, "recipe", b""))

    def rate(self, features: Any) -> Any:
        """Each object's rating, uint8 of shape (n_objects, 1 + n_clusters): a `Seen`, then each cluster's cost.

        Columns are matched by name, since a log may gain, lose or reorder them. One that is gone reads as empty.
        """
        if not isinstance(features, Features):
            return self._rate_values(features)
        places = {name: place for place, name in enumerate(features.names)}
        if len(features.values) and not places.keys() & set(self.columns):
            raise InputError("It has none of the columns that it learnt from.")
        padded = np.column_stack([features.values, np.full(len(features.values), np.nan)])
        values = padded[:, [places.get(name, -1) for name in self.columns]]
        costs, unfamiliar = self._rate_values(values)
        is_empty = np.isnan(values[:, ~np.isnan(self.scaler.median)]).all(axis=1)
        seen = np.where(is_empty, Seen.NOTHING, np.where(unfamiliar, Seen.UNFAMILIAR, Seen.FAMILIAR))
        return np.column_stack([seen, costs]).astype(np.uint8)

    def _rate_values(self, values: Array) -> tuple[Array, Array]:
        """Each row's cost in each cluster, and whether it is unlike anything learnt.

        `values` has shape (n_objects, len(columns)), with NaN for an empty cell. The costs, uint8 of shape
        (n_objects, n_clusters), are rounded log-likelihoods below the best cluster's: the least weighted sum over
        the nodes wins. A row with no value at all costs 0 everywhere, and is not unfamiliar.
        """
        if values.ndim != 2 or values.shape[1] != len(self.columns):
            raise InputError(f"The model was learnt on {len(self.columns):,} columns, and these are other ones.")
        costs, unfamiliar = np.zeros((len(values), self.n_clusters), np.uint8), np.zeros(len(values), bool)
        rows = np.flatnonzero(~np.isnan(values[:, ~np.isnan(self.scaler.median)]).all(axis=1))
        with one_thread():
            for block in blocks(len(rows), max(values.shape[1], len(self.parts.clusters))):
                costs[rows[block]], unfamiliar[rows[block]] = self._rate(values[rows[block]])
        return costs, unfamiliar

    def _rate(self, values: Array) -> tuple[Array, Array]:
        varied, whole = self.scaler.span > 0, self.scaler.unclipped(values).clip(-_FARTHEST, 1 + _FARTHEST)
        points = self._filled(whole[:, varied], np.isnan(values[:, varied]))
        nats = self._surprises(self.discriminant.distances(self.projection.of(points.clip(0, 1))))
        costs = np.rint(np.minimum(COSTS_PER_NAT * self.factor * nats, MAX_COST))
        # Clipping to the range would put any wild value at the edge of a known cluster.
        is_near = self.discriminant.distances(self.projection.of(points)) <= (_TIMES_AS_FAR * self.parts.reaches) ** 2
        strays = np.hypot(self.projection.left_over(points), np.linalg.norm(whole[:, ~varied], axis=1))
        return costs, ~is_near.any(axis=1) | (strays > _TIMES_AS_FAR * self.projection.slack + _LEAST_SLACK)

    def _filled(self, points: Array, is_empty: Array) -> Array:
        """An empty cell takes the value of the part that is nearest in the others, so it says nothing of its own."""
        if not is_empty.any():
            return points
        means = self.discriminant.means @ np.linalg.inv(self.discriminant.whitening)
        means = self.projection.centre + means @ self.projection.axes.T
        excess = ~is_empty @ (means**2).T - 2 * np.where(is_empty, 0, points) @ means.T
        return np.where(is_empty, means[excess.argmin(axis=1)], points)

    def _surprises(self, distances: Array) -> Array:
        """From distances to the parts, to surprises by cluster. One never seen here costs what a typical one does."""
        sizes, clusters = self.discriminant.sizes, self.parts.clusters
        shares = np.log(sizes / np.bincount(clusters, sizes)[clusters])
        seen, starts = np.unique(clusters, return_index=True)
        by_seen = surprises(-2 * np.logaddexp.reduceat(shares - distances / 2, starts, axis=1))
        nats = np.repeat(np.maximum(by_seen.mean(axis=1, keepdims=True), 1), self.n_clusters, axis=1)
        nats[:, seen] = by_seen
        return nats

    def to_bytes(self) -> bytes:
        arrays = {f"{field}.{name}": value for field in _FIELDS for name, value in vars(getattr(self, field)).items()}
        arrays["recipe"] = np.frombuffer(self.recipe, np.uint8)
        file = io.BytesIO()
        np.savez(file, columns=np.array(self.columns, str), n_clusters=self.n_clusters, factor=self.factor, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                fields = {
                    field: kind(**{name: file[f"{field}.{name}"] for name in kind.__annotations__})
                    for field, kind in _FIELDS.items()
                }
                fields["recipe"] = file["recipe"].tobytes() if "recipe" in file else b""
                return cls(file["columns"].tolist(), int(file["n_clusters"]), float(file["factor"]), **fields)
        except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile):
            raise InputError("The stored model is damaged. Start another run to learn a new one.") from None


_FIELDS: dict[str, type] = {"scaler": Scaler, "projection": Projection, "discriminant": Discriminant, "parts": Parts}


def _divide(points: Array, labels: Array) -> tuple[Array, Array]:
    """Each point's part, and each part's cluster, ascending and from 0."""
    part_of, random = np.empty(len(points), np.intp), np.random.default_rng(0)
    clusters: list[int] = []
    for label in np.unique(labels).tolist():
        members = points[labels == label]
        members = members - members.mean(axis=0)
        count = min(max(len(members) // _OBJECTS_PER_PART, 1), _PARTS_PER_CLUSTER)
        used, codes = np.unique(nearest(members, k_means(members, count, random, 1)), return_inverse=True)
        part_of[labels == label] = len(clusters) + codes
        clusters += [label - 1] * len(used)
    return part_of, np.array(clusters)
