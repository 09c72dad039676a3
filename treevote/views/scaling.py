"""From measurements in their own units to points in a few dimensions. New objects take the same way."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError

# The share of values at each end of a column that may be glitches, and so must not set its scale.
_WILD_SHARE = 0.001
_ALIKE_RANGES = 50
_EXACT_COLUMNS = 1_000
_POWER_STEPS = 6


@dataclass(frozen=True, eq=False)
class Scaler:
    """Puts each column on a scale from 0 to 1. Every field has shape (n_features,).

    The range keeps a column with separate groups in it ahead of one that is noise, where unit variance would not.
    """

    is_log: Array
    low: Array
    span: Array  # 0 for a column that never varied
    median: Array  # what an empty cell counts as; NaN for a column that was always empty

    @classmethod
    def fit(cls, values: Array) -> Self:
        """`values` has shape (n_objects, n_features), with NaN for an empty cell."""
        is_log, low, high, median = np.array([_describe(column) for column in values.T]).reshape(-1, 4).T
        if not (high > low).any():
            raise InputError("Every object has the same measurements, so there is nothing to cluster.")
        return cls(is_log > 0, low, np.nan_to_num(high - low), median)

    def on_one_scale(self) -> Self | None:
        """With one unit for all columns, unless their ranges are too unlike to be in the same units."""
        spans = self.span[self.span > 0]
        if self.is_log.any() or spans.max() > _ALIKE_RANGES * spans.min():
            return None
        span = np.where(self.span > 0, spans.max(), 0)
        return replace(self, low=self.low - (span - self.span) / 2, span=span)

    def scaled(self, values: Array) -> Array:
        """The columns that varied, held to the range that was learnt."""
        return self.unclipped(values)[:, self.span > 0].clip(0, 1)

    def unclipped(self, values: Array) -> Array:
        """Every column. One that never varied is measured in its own size, or in its units if that is less than 1."""
        values = np.array(values, np.float64)
        logged = values[:, self.is_log]
        # A value that has no logarithm lies a whole range below the lowest.
        floor = np.exp((self.low - self.span)[self.is_log])
        values[:, self.is_log] = np.log(np.where(logged <= 0, floor, logged))
        unit = np.where(self.span > 0, self.span, np.fmax(np.abs(self.low), 1))
        return np.nan_to_num(
            (np.where(np.isnan(values), self.median, values) - self.low) / unit, posinf=1e9, neginf=-1e9
        )


@dataclass(frozen=True, eq=False)
class Projection:
    """The leading principal components: `axes` has shape (n_columns, n_dimensions)."""

    centre: Array
    axes: Array
    slack: Array  # one number: the farthest that a point of the fit lay from the components' plane

    @classmethod
    def fit(cls, points: Array, n_dimensions: int) -> Self:
        centre = points.mean(axis=0)
        unfinished = cls(centre, leading_axes(points - centre, n_dimensions)[0], np.zeros(()))
        return replace(unfinished, slack=unfinished.left_over(points).max())

    def of(self, points: Array) -> Array:
        return (points - self.centre) @ self.axes

    def left_over(self, points: Array) -> Array:
        """How far each point lies from the components' plane."""
        return np.linalg.norm(points - self.centre - self.of(points) @ self.axes.T, axis=1)


def leading_axes(matrix: Any, count: int) -> tuple[Array, Array]:
    """Up to `count` right singular vectors of a dense or sparse matrix, as columns, and their values above 0."""
    basis = None
    if matrix.shape[1] > max(_EXACT_COLUMNS, 4 * count):
        # Halko, Martinsson and Tropp's subspace iteration. Its start is the same every time.
        basis = np.random.default_rng(0).standard_normal((matrix.shape[1], 2 * count + 20))
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
        matrix = matrix @ basis
    gram = matrix.T @ matrix
    squares, vectors = np.linalg.eigh(gram if isinstance(gram, np.ndarray) else gram.toarray())
    kept = np.flatnonzero(squares > 1e-10 * squares[-1])[::-1][:count]
    return (vectors[:, kept] if basis is None else basis @ vectors[:, kept]), np.sqrt(squares[kept])


def _describe(column: Array) -> tuple[bool, float, float, float]:
    values = np.sort(column[~np.isnan(column)])
    if not len(values):
        return False, np.nan, np.nan, np.nan
    if is_log := _is_multiplicative(values):
        values = np.log(values)
    n_wild = int(np.ceil(_WILD_SHARE * (len(values) - 1))) if len(values) >= 50 else 0
    low, high = values[n_wild], values[-1 - n_wild]
    if low >= high:
        low, high = values[0], values[-1]
    return is_log, low, high, (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2


def _is_multiplicative(ascending: Array) -> bool:
    """Positive values over more than a factor of ten, which a logarithm makes less lopsided: energies, counts."""
    if ascending[0] <= 0:
        return False
    low, high = np.quantile(ascending, [0.05, 0.95])
    return bool(high > 10 * low and _skew(np.log(ascending)) < _skew(ascending / high))


def _skew(values: Array) -> float:
    centred = values - values.mean()
    return float(abs(np.mean(centred**3)) / np.mean(centred**2) ** 1.5)
