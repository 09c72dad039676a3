"""A node's measurements as points in a few dimensions. None of this leaves the node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.ensemble.randomness import random_bytes
from treevote.ensemble.windows import window_numbers
from treevote.errors import InputError
from treevote.numerics.arrays import Array, blocks, evenly
from treevote.views.features import Feature, Features
from treevote.views.scaling import Projection, Scaler

_DIMENSIONS = 20
_PROJECTION_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class View:
    """Its rows are the objects that have some value, in an order that depends on their values alone."""

    features: Sequence[Feature]
    scaler: Scaler
    projection: Projection
    points: Array  # (n_rows, n_dimensions), float32
    values: Array | None  # the measurements of those rows, kept only to share their means
    window_ms: int | None = None
    numbers: Array | None = None  # each row's window number, if the objects are windows
    recipe: bytes = b""

    @property
    def columns(self) -> list[str]:
        return [feature.name for feature in self.features]

    @classmethod
    def of(
        cls, features: Features, seed: int, keep_values: bool = False, scaler: Scaler | None = None
    ) -> tuple[Self, Array]:
        """The view, and the object that each of its rows is."""
        values = np.asarray(features.values, np.float64)
        if np.isinf(values).any():
            raise InputError("Some measurements are infinite. Leave those cells empty.")
        scaler = scaler or Scaler.fit(features)
        objects = _shuffled(values, seed)
        sample = evenly(objects, max(_PROJECTION_CELLS // max(values.shape[1], 500), 1_000))
        # The extremes are added, since a column that is nearly constant may be so throughout a sample.
        varying = np.flatnonzero(scaler.span > 0)[:_DIMENSIONS]
        extremes = [find(values[:, column]) for column in varying for find in (np.nanargmin, np.nanargmax)]
        sample = sample if len(sample) == len(objects) else np.r_[sample, extremes]
        projection = Projection.fit(scaler.scaled(values[sample]), _DIMENSIONS)
        points = np.empty((len(objects), projection.axes.shape[1]), np.float32)
        for block in blocks(len(objects), values.shape[1]):
            points[block] = projection.of(scaler.scaled(values[objects[block]]))
        kept, numbers = values[objects] if keep_values else None, None
        if features.window_ms is not None and features.ids is not None:
            numbers = window_numbers(features.ids, features.window_ms)[objects]
        view = cls(features.columns, scaler, projection, points, kept, features.window_ms, numbers, features.recipe)
        return view, objects


def _shuffled(values: Array, seed: int) -> Array:
    """The rows that have some value, in the order of a seeded hash of their values."""
    factors = np.frombuffer(random_bytes(seed, "rows", 8 * values.shape[1]), "<u8") | np.uint64(1)
    hashes, has_values = np.empty(len(values), np.uint64), np.empty(len(values), bool)
    for block in blocks(len(values), values.shape[1]):
        is_empty = np.isnan(values[block])
        words = np.where(is_empty, np.inf, values[block] + 0.0).view(np.uint64)
        hashes[block] = ((words ^ (words >> np.uint64(32))) * factors).sum(axis=1)
        has_values[block] = ~is_empty.all(axis=1)
    rows = np.flatnonzero(has_values)
    return rows[np.argsort(hashes[rows], kind="stable")]
