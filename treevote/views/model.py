"""What a run leaves on a node, so that it can say how well a new object fits each consensus cluster."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from treevote.ensemble.one_thread import one_thread
from treevote.errors import InputError
from treevote.numerics.arrays import Array, blocks
from treevote.views.classifier import Classifier, Mixture
from treevote.views.decision import COSTS_PER_NAT, Seen
from treevote.views.features import Features
from treevote.views.scaling import Projection, Scaler, is_sparse, sparse_rows
from treevote.views.view import View

# An object is unfamiliar if it is this many times as far from every part as the farthest object learnt there.
_TIMES_AS_FAR = 1.5
# A direction in which nothing learnt varied may stray by this share of a column's range.
_LEAST_SLACK = 0.2
# One column counts as at most this many of its ranges outside its range.
_FARTHEST = 3
_PARTS: dict[str, type] = {"scaler": Scaler, "projection": Projection, "mixture": Mixture}


@dataclass(frozen=True, eq=False)
class Model:
    """A classifier and the way to its points. Its size does not depend on the objects learnt."""

    columns: list[str]
    n_clusters: int
    factor: float  # as `Classifier.factor`
    recipe: bytes  # how the reader made the features that it learnt from
    reaches: Array  # for each part of the mixture, the distance of its farthest object
    scaler: Scaler
    projection: Projection
    mixture: Mixture

    @classmethod
    def of(cls, classifier: Classifier) -> Self:
        view, mixture = classifier.view, classifier.mixtures[-1]
        # Few objects understate how far a part reaches.
        reaches = np.full(len(mixture.clusters), np.sqrt(view.points.shape[1]) + 3)
        with one_thread():
            for block in blocks(len(classifier.rows), len(reaches)):
                distances = mixture.distances(view.points[classifier.rows[block]])
                np.maximum.at(reaches, distances.argmin(axis=1), np.sqrt(distances.min(axis=1)))
        about = view.columns, classifier.n_clusters, classifier.factor, view.recipe
        return cls(*about, reaches, view.scaler, view.projection, mixture)

    @classmethod
    def of_timeline(cls, log: Features | View, numbers: Array, states: Array, clusters: Sequence[int]) -> Self:
        """The model of a log whose windows of these `numbers` had these states, where they are among `clusters`."""
        with one_thread():
            view = log if isinstance(log, View) else View.of(log, 0)[0]
        assert view.numbers is not None
        is_known = np.isin(states, clusters)
        _, rows, places = np.intersect1d(view.numbers, numbers[is_known], return_indices=True)
        if len(rows) < 2:
            raise InputError("Its log has too few of the timeline's windows to learn from.")
        return cls.of(
            Classifier.fit(view, rows, np.searchsorted(clusters, states[is_known][places]) + 1, len(clusters))
        )

    def rate(self, features: Features) -> Array:
        """Each object's rating, uint8 of shape (n_objects, 1 + n_clusters): a `Seen`, then each cluster's cost.

        Columns are matched by name, since a log may gain, lose or reorder them. One that is gone reads as empty.
        """
        by_name = {name: place for place, name in enumerate(features.names)}
        places = np.array([by_name.get(name, -1) for name in self.columns])
        ratings = np.zeros((features.values.shape[0], 1 + self.n_clusters), np.uint8)
        if len(ratings) and (places < 0).all():
            raise InputError("It has none of the columns that it learnt from.")
        is_by_row = len(self.scaler.rarity) > 0
        with one_thread():
            for block in blocks(len(ratings), len(self.reaches) + (0 if is_by_row else len(places)), least=1):
                values: Any = features.values[block][:, places]
                if is_by_row:
                    points = self.scaler.scaled(sparse_rows(values).multiply(places >= 0))
                    ratings[block] = self._rated(points, points, 0)
                else:
                    ratings[block] = self._rate_cells(
                        np.where(places < 0, np.nan, values.toarray() if is_sparse(values) else values)
                    )
        return ratings

    def _rate_cells(self, values: Array) -> Array:
        varied, whole = self.scaler.span > 0, self.scaler.unclipped(values).clip(-_FARTHEST, 1 + _FARTHEST)
        points = self._filled(whole[:, varied], np.isnan(values[:, varied]))
        ratings = self._rated(points.clip(0, 1), points, np.linalg.norm(whole[:, ~varied], axis=1))
        return ratings * ~np.isnan(values[:, ~np.isnan(self.scaler.median)]).all(axis=1, keepdims=True)

    def _rated(self, clipped: Any, points: Any, off_constants: Array | float) -> Array:
        """Clipping to the range puts any wild value at the edge of a cluster, so only the costs go by `clipped`."""
        nats = self.factor * self.mixture.surprises(self.projection.of(clipped), self.n_clusters)
        is_near = self.mixture.distances(self.projection.of(points)) <= (_TIMES_AS_FAR * self.reaches) ** 2
        strays = np.hypot(self.projection.left_over(points), off_constants)
        is_familiar = is_near.any(axis=1) & (strays <= _TIMES_AS_FAR * self.projection.slack + _LEAST_SLACK)
        return np.column_stack([np.where(is_familiar, Seen.FAMILIAR, Seen.UNFAMILIAR), np.rint(COSTS_PER_NAT * nats)])

    def _filled(self, points: Array, is_empty: Array) -> Array:
        """An empty cell takes the value of the part that is nearest in the others, so it says nothing of its own."""
        if not is_empty.any():
            return points
        means = self.mixture.means @ np.linalg.inv(self.mixture.whitening)
        means = self.projection.centre + means @ self.projection.axes.T
        excess = ~is_empty @ (means**2).T - 2 * np.where(is_empty, 0, points) @ means.T
        return np.where(is_empty, means[excess.argmin(axis=1)], points)

    def to_bytes(self) -> bytes:
        arrays = {f"{part}.{name}": value for part in _PARTS for name, value in vars(getattr(self, part)).items()}
        arrays |= {"columns": np.array(self.columns, str), "recipe": np.frombuffer(self.recipe, np.uint8)}
        file = io.BytesIO()
        np.savez(file, n_clusters=self.n_clusters, factor=self.factor, reaches=self.reaches, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                parts = {
                    part: kind(**{name: file[f"{part}.{name}"] for name in kind.__annotations__})
                    for part, kind in _PARTS.items()
                }
                about = file["columns"].tolist(), int(file["n_clusters"]), float(file["factor"])
                return cls(*about, file["recipe"].tobytes(), file["reaches"], **parts)
        except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile):
            raise InputError("The stored model is damaged, or is an earlier release's.") from None
