"""A node's measurements as points in a few dimensions. None of this leaves the node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from treevote.ensemble.randomness import random_bytes
from treevote.ensemble.windows import window_numbers
from treevote.errors import InputError
from treevote.numerics.arrays import Array, blocks, evenly, unit_rows
from treevote.views import tuning
from treevote.views.features import Feature, Features, Figure
from treevote.views.scaling import Projection, Scaler, is_mostly_zeros, is_sparse, sparse_rows
from treevote.views.stretches import Likeness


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
    likeness: Likeness | None = None  # of windows, in order of time

    @property
    def columns(self) -> list[str]:
        return [feature.name for feature in self.features]

    @classmethod
    def of(cls, features: Features, seed: int, keep_values: bool = False) -> tuple[Self, Array]:
        """The view, and the object that each of its rows is. The features' values may be a sparse matrix."""
        values = _checked(features.values)
        scaler = Scaler.fit(replace(features, values=values))
        objects = measured_rows(values)
        cells = sparse_rows(values) if len(scaler.rarity) else values
        objects = objects[np.argsort(_hashes(cells, seed)[objects], kind="stable")]
        width = cells.size // cells.shape[0] + 1
        sample = evenly(objects, max(tuning.PROJECTION_CELLS // max(width, 500), 1_000))
        if len(sample) < len(objects) and not is_sparse(cells):
            # A column that is nearly constant may be so throughout a sample.
            varying = np.flatnonzero(scaler.span > 0)[: tuning.DIMENSIONS]
            sample = np.r_[sample, [find(cells[:, at]) for at in varying for find in (np.nanargmin, np.nanargmax)]]
        projection = Projection.fit(scaler.scaled(cells[sample]), tuning.DIMENSIONS)
        if not projection.axes.size:
            raise InputError("Every object has the same shares of its counts, so there is nothing to cluster.")
        points = np.empty((len(objects), projection.axes.shape[1]), np.float32)
        for block in blocks(len(objects), width):
            points[block] = projection.of(scaler.scaled(cells[objects[block]]))
        kept, numbers = values[objects] if keep_values else None, None
        if features.window_ms is not None and features.ids is not None:
            numbers = window_numbers(features.ids, features.window_ms)[objects]
        view = cls(features.columns, scaler, projection, points, kept, features.window_ms, numbers, features.recipe)
        return replace(view, likeness=None if numbers is None else Likeness.of(features, scaler)), objects

    def spaces(self) -> list[Array]:
        """The points, and a second way to place a table's rows, if one may show its clusters better.

        Giving each of a few columns the same range stretches one that holds only noise, so they are also taken in
        their own units, if those could be the same. Among many columns, directions tell more than distances.
        """
        scaler, spans = self.scaler, self.scaler.span[self.scaler.span > 0]
        if self.window_ms is not None:
            return [self.points]
        is_plain = all(each.figure == Figure.LEVEL for each in self.features) and not scaler.knee.any()
        if is_plain and len(spans) <= tuning.NARROW_COLUMNS and 1.2 < spans.max() / spans.min() < tuning.ALIKE_RANGES:
            return [self.points, self.points @ (self.projection.axes.T * spans / spans.max()).astype(np.float32)]
        return [self.points, unit_rows(self.points)] if len(spans) > tuning.NARROW_COLUMNS else [self.points]


def measured_rows(values: Any) -> Array:
    """The rows that have some value."""
    return np.arange(values.shape[0]) if is_sparse(values) else np.flatnonzero(~np.isnan(values).all(axis=1))


def _checked(values: Any) -> Any:
    """The values as floats. A sparse matrix becomes an array only if it is narrow or full, when that is as small."""
    if is_sparse(values):
        values = sparse_rows(values)
        values = values if is_mostly_zeros(values.nnz, values.shape) else values.toarray()
    else:
        values = np.asarray(values, np.float64)
    if np.isinf(values.data if is_sparse(values) else values).any():
        raise InputError("Some measurements are infinite. Leave those cells empty.")
    return values


def _hashes(values: Any, seed: int) -> Array:
    """A seeded hash of each row's values."""

    def mixed(cells: Array) -> Array:
        words = np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64)
        return words ^ (words >> np.uint64(32))

    factors = np.frombuffer(random_bytes(seed, "rows", 8 * values.shape[1]), "<u8") | np.uint64(1)
    if is_sparse(values):
        running = np.r_[np.uint64(0), np.cumsum(mixed(values.data) * factors[values.indices])]
        return np.diff(running[values.indptr])
    return np.concatenate([(mixed(values[block]) * factors).sum(axis=1) for block in blocks(*values.shape)])
