"""From measurements in their own units to points in a few dimensions. New objects take the same way."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treevote.errors import InputError
from treevote.numerics.arrays import Array, blocks
from treevote.numerics.subspace import leading_axes
from treevote.views.features import Features, Figure

# The share of values at each end of a column that may be glitches, and so must not set its scale.
_WILD_SHARE = 0.001
_ALIKE_RANGES = 50
_LONG_TAIL = 1
_KNEE_QUANTILE = 0.1
_WORDS_WEIGHT = 2


@dataclass(frozen=True, eq=False)
class Scaler:
    """Puts each feature on a scale from 0 to 1. Every field has shape (n_features,).

    The range keeps a column with separate groups in it ahead of one that is noise, where unit variance would not.
    """

    knee: Array  # above 0, the feature is taken as asinh(value / knee): a logarithm that allows 0
    low: Array
    span: Array  # 0 for a feature that never varied
    median: Array  # what an empty cell counts as; NaN for a feature that was always empty

    @classmethod
    def fit(cls, features: Features) -> Self:
        """A window's spread shares the unit of its mean, and a column's words share one. Shares are not stretched."""
        values, figures = features.values, np.array([feature.figure for feature in features.columns])
        levels, spreads = _levels_and_spreads(features)
        parts = list(blocks(values.shape[1], len(values), least=1))
        knee = np.concatenate([_knees(values[:, part], features.window_ms is not None) for part in parts])
        knee[~np.isin(figures, [Figure.LEVEL, Figure.RATE])] = 0
        knee[spreads] = knee[levels]
        low, high, median = np.hstack([_ranges(_bent(values[:, part], knee[part])) for part in parts])
        if not (high > low).any():
            raise InputError("Every object has the same measurements, so there is nothing to cluster.")
        own = np.nan_to_num(high - low)
        unit = np.where(figures == Figure.SHARE, 1, np.where(figures == Figure.DIRECTION, 2, own))
        unit[levels] = unit[spreads] = np.maximum(unit[levels], unit[spreads])
        for column in {each.column for each in features.columns if each.figure == Figure.WORD}:
            words = (figures == Figure.WORD) & [each.column == column for each in features.columns]
            unit[words] = max(own[words].max(), np.linalg.norm(own[words]) / _WORDS_WEIGHT)
        span = np.where(own > 0, np.maximum(unit, own), 0)
        return cls(knee, low - (span - own) / 2, span, median)

    def on_one_scale(self) -> Self | None:
        """With one unit for all columns, unless their ranges are too unlike to be in the same units."""
        spans = self.span[self.span > 0]
        if self.knee.any() or spans.max() > _ALIKE_RANGES * spans.min():
            return None
        span = np.where(self.span > 0, spans.max(), 0)
        return replace(self, low=self.low - (span - self.span) / 2, span=span)

    def scaled(self, values: Array) -> Array:
        """The features that varied, held to the range that was learnt."""
        return self.unclipped(values)[:, self.span > 0].clip(0, 1)

    def unclipped(self, values: Array) -> Array:
        """Every feature. One that never varied is measured in its own size, or in its units if that is less than 1."""
        values = _bent(values, self.knee)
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


def _levels_and_spreads(features: Features) -> tuple[list[int], list[int]]:
    """The place of each spread's level, and that of the spread."""
    levels = {each.column: place for place, each in enumerate(features.columns) if each.figure == Figure.LEVEL}
    spreads = [
        place for place, each in enumerate(features.columns) if each.figure == Figure.SPREAD and each.column in levels
    ]
    return [levels[features.columns[place].column] for place in spreads], spreads


def _bent(values: Array, knee: Array) -> Array:
    values = np.array(values, np.float64)
    values[:, knee > 0] = np.arcsinh(values[:, knee > 0] / knee[knee > 0])
    return values


def _ranges(values: Array) -> Array:
    """Each column's low end, high end and median, as three rows."""
    ascending, last = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0) - 1
    n_wild = np.ceil(_WILD_SHARE * last).astype(np.intp) * (last >= 49)
    n_wild *= _at(ascending, n_wild) < _at(ascending, last - n_wild)
    median = (_at(ascending, last // 2) + _at(ascending, (last + 1) // 2)) / 2
    return np.array([_at(ascending, n_wild), _at(ascending, last - n_wild), median])


def _knees(values: Array, are_windows: bool) -> Array:
    """For each column, where its logarithmic scale begins, or 0 if it keeps its own scale.

    A sensor gets one if it is never negative and has a long right tail, as light and power have. A table's columns may
    be the axes of one space, so they get one only if they span powers of ten and it makes them less lopsided.
    """
    ascending, last = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0) - 1
    if are_windows:
        n_zeros = np.count_nonzero(values <= 0, axis=0)
        knee = _at(ascending, np.minimum(n_zeros + _KNEE_QUANTILE * (last - n_zeros).clip(min=0), last))
        return np.where((ascending[0] >= 0) & (_skews(values) > _LONG_TAIL), knee, 0)
    is_wide = (ascending[0] > 0) & (_at(ascending, 0.95 * last) > 10 * _at(ascending, 0.05 * last))
    is_wide[is_wide] = np.abs(_skews(np.log(values[:, is_wide]))) < np.abs(_skews(values[:, is_wide]))
    return np.where(is_wide, ascending[0] / 100, 0)


def _at(ascending: Array, places: Array) -> Array:
    return ascending[np.rint(places).astype(np.intp), np.arange(ascending.shape[1])]


def _skews(values: Array) -> Array:
    counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    centred = np.nan_to_num(values - np.nansum(values, axis=0) / counts)
    centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)
    squares = centred * centred
    return np.sqrt(counts) * (squares * centred).sum(axis=0) / np.maximum(squares.sum(axis=0), 1) ** 1.5
