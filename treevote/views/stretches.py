"""What one node knows of how alike its windows are, and of where in time they change. Everything is linear in them.

Two windows' likeness is the inner product of their points. Windows close in time share their noise, so they are never
compared: every sum here is then a cross-validated one, and noise adds up to nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from treevote.numerics.arrays import Array, cluster_means
from treevote.views.features import Features, Figure
from treevote.views.scaling import Scaler

# A change of state must gain this many times the noise in the likeness of two windows.
PENALTY = 7
# Windows are compared from this far apart. Those of a waveform are smoothed, and their words look back.
_APART, _APART_WITH_WORDS = 2, 9
# A node cuts with at most this distance, or it would miss short stretches. A needless cut is mended later.
_APART_IN_CUTTING = 3
# The share of a waveform's weight that goes to its words. The rest goes to its level.
_WORDS_SHARE = 0.6
# Whitening leaves a direction faint if it has less than this share of its column's variance.
_RIDGE, _RIDGE_WITH_WORDS = 0.001, 0.02
# A column has its full weight if it can move this many standard deviations in this many windows. A drift cannot.
_FULL_MOVE, _MOVE_WINDOWS = 2, 4
_SHORTEST_STRETCH, _BLOCK_WINDOWS = 3, 512
# Two states recur if they take this many turns. With fewer, they must differ within this many windows of a turn.
_RECURRING_TURNS, _STEP_WINDOWS = 8, 6


@dataclass(frozen=True, eq=False)
class Likeness:
    points: Array  # (n_windows, n_dimensions): centred, and in order of time
    apart: int = 1  # windows nearer to each other than this are not compared

    @classmethod
    def of(cls, features: Features, scaler: Scaler) -> Self:
        """Of the windows that have some value. Each column is whitened by itself, so that all have an equal say."""
        rows = np.flatnonzero(~np.isnan(features.values).all(axis=1))
        columns, figures = np.array([(each.column, each.figure) for each in features.columns]).T
        parts = []
        for column in dict.fromkeys(columns[scaler.span > 0]):
            own = np.flatnonzero((columns == column) & ~np.isnan(scaler.median))
            values = features.values[np.ix_(rows, own)]
            if Figure.WORD in figures[own]:
                parts += _of_waveform(np.where(np.isnan(values), scaler.median[own], values), figures[own])
            else:
                only = Scaler(scaler.knee[own], scaler.low[own], scaler.span[own], scaler.median[own])
                parts.append(_of_slow_column(only.scaled(values)))
        return cls(np.hstack(parts, dtype=np.float32), _APART_WITH_WORDS if Figure.WORD in figures else _APART)

    @property
    def has_words(self) -> bool:
        return self.apart == _APART_WITH_WORDS

    def noise(self) -> float:
        """The standard deviation of two windows' likeness, judged by how windows differ from those soon after them."""
        steps = self.points[3:] - self.points[:-3]
        return float(np.linalg.norm(steps.T @ steps)) / max(2 * len(steps), 1)

    def changes(self) -> Array:
        """The windows at which a stretch begins. The cutting is exact within each block of windows."""
        n_windows, penalty = len(self.points), PENALTY * self.noise()
        edges = np.linspace(0, n_windows, -(-n_windows // _BLOCK_WINDOWS) + 1).astype(np.intp)
        blocks = ((start, self.points[start:stop]) for start, stop in pairwise(edges))
        return np.concatenate(
            [start + _best_cuts(points, min(self.apart, _APART_IN_CUTTING), penalty) for start, points in blocks]
        )

    def distances(self, groups: Array, n_groups: int) -> Array:
        """The squared distances between the groups' means, or 0 where one has no window here. Group 0 is no group."""
        _, sizes, products = self._of_groups(groups, n_groups)
        return (products.diagonal()[:, None] + products.diagonal() - 2 * products)[1:, 1:] * np.outer(
            *[sizes[1:] > 0] * 2
        )

    def costs(self, groups: Array, n_groups: int) -> Array:
        """Each window's squared distance to each group's mean, less a constant: shape (n_windows, n_groups)."""
        means, sizes, products = self._of_groups(groups, n_groups)
        costs = products.diagonal() - 2 * self.points @ means.T
        for these, those, likeness in self._near_pairs():
            costs[these, groups[those]] += 2 * likeness / sizes[groups[those]]
        return costs[:, 1:]

    def contrasts(self, groups: Array, sides: Array) -> Array:
        """How clearly single windows tell two sides apart, for each row of `sides`: 1, 2 or 0 for each group.

        A window's lead is its cost on side 1 less that on side 2. The result has three rows: the gap between the sides'
        mean leads, the root of their summed variances, and the step that the lead takes where they meet.
        """
        costs, contrasts = self.costs(groups, sides.shape[1]), np.zeros((3, len(sides)))
        sizes = np.bincount(groups, minlength=sides.shape[1] + 1)[1:]
        for place, row in enumerate(sides):
            first, second = sizes * (row == 1), sizes * (row == 2)
            if first.any() and second.any():
                side = np.r_[0, row][groups]
                # Up to a constant, a side's cost is the mean cost of its groups.
                leads = costs[side > 0] @ (first / first.sum() - second / second.sum())
                contrasts[:, place] = self._contrast(leads, side[side > 0] == 2)
        return contrasts

    def _contrast(self, leads: Array, is_second: Array) -> tuple[float, float, float]:
        """The step is the whole gap for sides that recur or change at once, and far less for the ends of a drift."""
        gap = step = leads[is_second].mean() - leads[~is_second].mean()
        if np.count_nonzero(np.diff(is_second)) < _RECURRING_TURNS:
            # Words are too noisy, and lag too much, to show a step within a few windows.
            reaches = [len(leads)] if self.has_words else [len(leads), _STEP_WINDOWS]
            step = min(_step(leads, is_second, reach) for reach in reaches)
        return gap, np.sqrt(leads[is_second].var() + leads[~is_second].var()), step

    def _of_groups(self, groups: Array, n_groups: int) -> tuple[Array, Array, Array]:
        """Each group's mean and size, and the mean likeness of the windows of every two groups."""
        groups = groups.astype(np.intp)
        means, sizes = cluster_means(self.points, groups, n_groups + 1)
        products = means @ means.T
        for these, those, likeness in self._near_pairs():
            pairs = groups[these], groups[those]
            np.subtract.at(products, pairs, likeness / sizes[pairs[0]] / sizes[pairs[1]])
        return means.astype(np.float32), sizes, products

    def _near_pairs(self) -> Iterator[tuple[Array, Array, Array]]:
        """The ordered pairs of windows that are not to be compared, and their likeness."""
        for lag in range(min(self.apart, len(self.points))):
            early = np.arange(len(self.points) - lag)
            likeness = np.einsum("ij,ij->i", self.points[: len(early)], self.points[lag:])
            yield early, early + lag, likeness
            if lag:
                yield early + lag, early, likeness


def _best_cuts(points: Array, apart: int, penalty: float) -> Array:
    """The starts of the stretches with the most likeness per window within them, less a penalty for each."""
    edges, zero = np.arange(len(points) + 1), np.zeros(1)
    # The pairs of a stretch add up to the square of its sum, less the near pairs: a part at each of its ends.
    sums = np.vstack([np.zeros(points.shape[1]), points.cumsum(axis=0, dtype=float)])
    at_stop, at_start = np.tile(np.einsum("ij,ij->i", sums, sums), (2, 1))
    for lag in range(min(apart, len(points))):
        near = np.einsum("ij,ij->i", points[: len(points) - lag], points[lag:], dtype=float) * (1 + (lag > 0))
        so_far = np.concatenate([zero, near.cumsum()])
        at_stop[lag:] -= so_far
        at_start[: len(so_far)] += so_far
    ones = np.ones(len(edges))
    gains = np.column_stack([-2 * sums, at_stop, ones]) @ np.column_stack([sums, ones, at_start]).T
    divisors = 1 / edges[:0:-1]
    best, starts = np.where(edges, -np.inf, 0), [0] * min(_SHORTEST_STRETCH, len(edges))
    for stop in edges[_SHORTEST_STRETCH:].tolist():
        n_starts = stop - _SHORTEST_STRETCH + 1
        totals = gains[stop, :n_starts] * divisors[-stop : 1 - _SHORTEST_STRETCH] + best[:n_starts]
        starts.append(int(totals.argmax()))
        best[stop] = totals[starts[stop]] - penalty
    path = [starts[-1]]
    while path[-1]:
        path.append(starts[path[-1]])
    return np.array(path[::-1])


def _step(leads: Array, is_second: Array, reach: int) -> float:
    """How far the lead rises on the way to the second side, within `reach` windows and a quarter of each stretch."""
    turns = np.flatnonzero(np.diff(is_second)) + 1
    ends = [(run, min(len(run) // 4 or 1, reach)) for run in np.split(leads, turns)]
    steps = [after[:head].mean() - before[-tail:].mean() for (before, tail), (after, head) in pairwise(ends)]
    return float(np.where(is_second[turns], 1, -1) @ steps / len(turns))


def _of_slow_column(values: Array) -> Array:
    moves = np.abs(values[_MOVE_WINDOWS:, 0] - values[:-_MOVE_WINDOWS, 0]) / values[:, 0].std().clip(1e-9)
    move = np.quantile(moves, 0.997) if len(moves) else 0
    return _whitened(values, _RIDGE) * min(move / _FULL_MOVE or 1, 1)


def _of_waveform(values: Array, figures: Array) -> list[Array]:
    """A short window holds only part of a wave, so each is taken together with its two neighbours."""
    [mean], [spread] = values.T[figures == Figure.LEVEL], values.T[figures == Figure.SPREAD]
    mean, spread = np.array([mean - mean.mean(), spread]) / max(np.hypot(mean.std(), spread.mean()), 1e-300)
    quartiles = np.quantile([mean - spread, mean + spread], [0.25, 0.5, 0.75])
    above = np.tanh((mean[:, None] - quartiles) / (spread[:, None] + 1e-9))
    levels = _smoothed(np.column_stack([mean, mean**2 + spread**2, above]))
    spread = np.sqrt(np.maximum(levels[:, 1] - levels[:, 0] ** 2, 0))
    levels[:, 1] = np.log(spread + 0.05 * spread.mean() + 1e-9)
    levels, words = levels / (levels.std(axis=0) + 1e-9), _smoothed(values[:, figures == Figure.WORD])
    return [np.sqrt(1 - _WORDS_SHARE) * _whitened(levels), np.sqrt(_WORDS_SHARE) * _whitened(words)]


def _smoothed(values: Array) -> Array:
    padded = np.pad(values, ((1, 1), (0, 0)), mode="edge")
    return (padded[:-2] + 2 * values + padded[2:]) / 4


def _whitened(values: Array, ridge: float = _RIDGE_WITH_WORDS) -> Array:
    centred = values - values.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return centred @ (axes / np.sqrt(variances + ridge * variances.sum() + 1e-30))
