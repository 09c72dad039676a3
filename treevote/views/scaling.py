"""From measurements in their own units to points in a few dimensions. New objects take the same way."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from treevote.errors import InputError
from treevote.limits import BLOCK_CELLS
from treevote.numerics.arrays import Array, blocks, evenly
from treevote.numerics.subspace import leading_axes
from treevote.views import tuning
from treevote.views.features import Features, Figure

_ALL_ALIKE = "Every object has the same measurements, so there is nothing to cluster."


@dataclass(frozen=True, eq=False)
class Scaler:
    """Puts each feature on a scale from 0 to 1. Every field has shape (n_features,), or `rarity` is empty.

    The range keeps a column with separate groups in it ahead of one that is noise, where unit variance would not.
    """

    knee: Array  # above 0, the feature is taken as asinh(value / knee): a logarithm that allows 0
    low: Array
    span: Array  # 0 for a feature that never varied
    median: Array  # what an empty cell counts as; NaN for a feature that was always empty
    rarity: Array = field(default_factory=lambda: np.zeros(0))  # each column's weight, if rows are scaled to length 1

    @classmethod
    def fit(cls, features: Features) -> Self:
        values, figures = features.values, np.array([feature.figure for feature in features.columns])
        is_table = features.window_ms is None and bool((figures == Figure.LEVEL).all())
        if is_sparse(values) or (is_table and _are_counts(values)):
            return cls._by_row(sparse_rows(values))
        is_wide = is_table and values.shape[1] >= tuning.WIDE_COLUMNS
        knee = _knees(features, figures, is_wide)
        parts = blocks(values.shape[1], len(values), least=1)
        has_rows = features.window_ms is None
        low, high, median = np.hstack([_ranges(_bent(values[:, part], knee[part]), has_rows) for part in parts])
        if not (high > low).any():
            raise InputError(_ALL_ALIKE)
        own = np.nan_to_num(high - low)
        span = np.where(own > 0, np.maximum(_units(features, figures, own), own), 0)
        if features.window_ms is None and not is_wide:
            span /= _category_weights(features, cls(knee, low, own, median))
        # Many columns with like ranges are measurements of one kind, in which those that vary more tell more.
        if is_wide and np.quantile(own[own > 0], 0.95) < tuning.ALIKE_WIDE_RANGES * np.quantile(own[own > 0], 0.05):
            span = np.where(own > 0, own.max(), 0)
        return cls(knee, low - (span - own) / 2, span, median)

    @classmethod
    def _by_row(cls, counts: Any) -> Self:
        """In sparse counts a row's total would outweigh its content, and a rare column tells more than a common one."""
        if (counts.max(axis=0) != counts.min(axis=0)).count_nonzero() == 0:
            raise InputError(_ALL_ALIKE)
        n_rows, zeros = np.bincount(counts.indices, minlength=counts.shape[1]), np.zeros(counts.shape[1])
        return cls(zeros, zeros, zeros + 1, zeros, np.log((counts.shape[0] + 1) / np.maximum(n_rows, 1)) * (n_rows > 0))

    def scaled(self, values: Any) -> Any:
        """The features that varied, held to the range that was learnt. Rows of counts come back as a sparse matrix."""
        if not len(self.rarity):
            return self.unclipped(values)[:, self.span > 0].clip(0, 1)
        rows = sparse_rows(values)
        rows.data = np.copysign(np.sqrt(np.abs(rows.data)), rows.data) * self.rarity[rows.indices]
        rows.data /= np.repeat(np.sqrt((rows * rows).sum(axis=1)) + 1e-30, np.diff(rows.indptr))
        return rows

    def unclipped(self, values: Any) -> Array:
        """Every feature. One that never varied is measured in its own size, or in its units if that is less than 1."""
        if len(self.rarity):
            return self.scaled(values).toarray()
        values = _bent(values, self.knee)
        unit = np.where(self.span > 0, self.span, np.fmax(np.abs(self.low), 1))
        return np.nan_to_num(
            (np.where(np.isnan(values), self.median, values) - self.low) / unit, posinf=1e9, neginf=-1e9
        )


@dataclass(frozen=True, eq=False)
class Projection:
    """The leading principal components: `axes` has shape (n_columns, n_dimensions). Points may be a sparse matrix."""

    centre: Array
    axes: Array
    slack: Array  # one number: the farthest that a point of the fit lay from the components' plane

    @classmethod
    def fit(cls, points: Any, n_dimensions: int) -> Self:
        centre = points.mean(axis=0)
        unfinished = cls(centre, leading_axes(points, n_dimensions, centre)[0], np.zeros(()))
        return replace(unfinished, slack=unfinished.left_over(points).max())

    def of(self, points: Any) -> Array:
        return points @ self.axes - self.centre @ self.axes

    def left_over(self, points: Any) -> Array:
        """How far each point lies from the components' plane."""
        squares = (points * points).sum(axis=1) - 2 * (points @ self.centre) + self.centre @ self.centre
        return np.sqrt(np.maximum(squares - (self.of(points) ** 2).sum(axis=1), 0))


def is_sparse(values: Any) -> bool:
    return hasattr(values, "toarray") and values.ndim == 2


def sparse_rows(values: Any) -> Any:
    """A copy as a CSR array, in which an empty cell is 0 and no 0 is stored."""
    from scipy.sparse import csr_array

    rows = csr_array(values, dtype=np.float64, copy=True)
    rows.sum_duplicates()
    rows.data[np.isnan(rows.data)] = 0
    rows.eliminate_zeros()
    return rows


def is_mostly_zeros(n_stored: int, shape: tuple[int, ...]) -> bool:
    """Whether a table is wide enough, and has few enough cells that are not 0, to be scaled by row."""
    return shape[1] >= tuning.COUNT_COLUMNS and n_stored <= tuning.COUNT_FILL * shape[0] * shape[1]


def _are_counts(values: Array) -> bool:
    """Whether a table looks like counts or shares of many things. Common yes-or-no columns beside others do not."""
    if not is_mostly_zeros(int(np.count_nonzero(values)), values.shape) or (values < 0).any():
        return False
    is_flag = ((values == 1) == (values > 0)).all(axis=0)
    is_common = (values > 0).mean(axis=0) >= tuning.COMMON_COLUMN
    return bool(is_flag.all() or 2 * np.count_nonzero(is_flag & is_common) <= np.count_nonzero(is_common))


def _units(features: Features, figures: Array, ranges: Array) -> Array:
    """A window's spread shares the unit of its mean, and a column's words share one. Shares are not stretched."""
    units = np.where(figures == Figure.SHARE, 1, np.where(figures == Figure.DIRECTION, 2, ranges))
    levels, spreads = _levels_and_spreads(features)
    units[levels] = units[spreads] = np.maximum(units[levels], units[spreads])
    for column in {each.column for each in features.columns if each.figure == Figure.WORD}:
        words = (figures == Figure.WORD) & [each.column == column for each in features.columns]
        units[words] = max(ranges[words].max(), np.linalg.norm(ranges[words]) / tuning.WORDS_WEIGHT)
    return units


def _category_weights(features: Features, ranges: Scaler) -> Array:
    """Each feature's weight in a table: 1, or for a category or a flag, how well the other columns foretell it.

    A category always parts the rows by clean gaps, so one that has nothing to do with the rest would win every time.
    """
    weights, varied = np.ones(len(features.columns)), np.flatnonzero(ranges.span > 0)
    if len(varied) > tuning.CATEGORY_COLUMNS or len(features.values) < 2 * len(varied) + 2:
        return weights
    gram, is_flag, total = np.zeros((len(varied),) * 2), np.ones(len(varied), bool), np.zeros(len(varied))
    for block in blocks(*features.values.shape):
        scaled = ranges.scaled(features.values[block])
        gram, total = gram + scaled.T @ scaled, total + scaled.sum(axis=0)
        is_flag &= np.isin(scaled, (0, 1)).all(axis=0)
    if not is_flag.any():
        return weights
    n_rows, names = len(features.values), np.array([each.column for each in features.columns])[varied]
    gram -= np.outer(total, total / n_rows)
    inverse, foretold = np.linalg.inv(gram + 1e-6 * np.diag(gram.diagonal())), np.empty(len(varied))
    for name in set(names):
        own = np.flatnonzero(names == name)
        foretold[own] = 1 - np.linalg.inv(inverse[np.ix_(own, own)]).trace() / gram.diagonal()[own].sum()
    foretold = (foretold - (len(varied) + 3 * np.sqrt(2 * len(varied))) / n_rows).clip(min=0)
    weights[varied[is_flag]] = tuning.CATEGORY_WEIGHT * ((foretold[is_flag] + 0.001) / (foretold.max() + 0.05)) ** 2
    return weights / weights[varied].max()


def _knees(features: Features, figures: Array, is_wide: bool) -> Array:
    """For each feature, where its logarithmic scale begins, or 0. A wide table's columns all get one, or none does."""
    values = features.values
    if is_wide and not (values <= 0).any():
        cells = evenly(values, max(BLOCK_CELLS // values.shape[1], 1)).reshape(-1, 1)
        return np.repeat(_column_knees(cells, are_windows=False), values.shape[1])
    parts = blocks(values.shape[1], len(values), least=1)
    knees = np.concatenate([_column_knees(values[:, part], features.window_ms is not None) for part in parts])
    knees[~np.isin(figures, [Figure.LEVEL, Figure.RATE])] = 0
    levels, spreads = _levels_and_spreads(features)
    knees[spreads] = knees[levels]
    return knees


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


def _ranges(values: Array, keeps_groups: bool) -> Array:
    """Each column's low end, high end and median, as three rows. One that `keeps_groups` has room for a far one."""
    ascending, last = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0) - 1
    n_wild = np.ceil(tuning.WILD_SHARE * last).astype(np.intp) * (last >= 49)
    n_wild *= _at(ascending, n_wild) < _at(ascending, last - n_wild)
    median = (_at(ascending, last // 2) + _at(ascending, (last + 1) // 2)) / 2
    low, high = _at(ascending, n_wild), _at(ascending, last - n_wild)
    if keeps_groups:
        ranks = np.arange(n_wild.max())[:, None]
        lowest, highest = (_at(ascending, np.clip(each, 0, last)) for each in (ranks, last - ranks))
        low, high = low - _room(low - lowest, high - low), high + _room(highest - high, high - low)
    return np.array([low, high, median])


def _room(beyond: Array, spans: Array) -> Array:
    """One more span, where enough values for a cluster lie further out than that, and are no mere end of a tail."""
    n_far, n_halfway = (np.count_nonzero(beyond > share * spans, axis=0) for share in (1, 0.25))
    return spans * ((n_far >= tuning.NEIGHBOURS) & (4 * n_far >= 3 * n_halfway))


def _column_knees(values: Array, are_windows: bool) -> Array:
    """For each column, where its logarithmic scale begins, or 0 if it keeps its own scale.

    A sensor gets one if it is never negative and has a long right tail, as light and power have. A table's columns may
    be the axes of one space, so they get one only if they span powers of ten and it makes them less lopsided.
    """
    ascending, last = np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0) - 1
    if are_windows:
        n_zeros = np.count_nonzero(values <= 0, axis=0)
        knee = _at(ascending, np.minimum(n_zeros + tuning.KNEE_QUANTILE * (last - n_zeros).clip(min=0), last))
        return np.where((ascending[0] >= 0) & (_skews(values) > tuning.LONG_TAIL), knee, 0)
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
