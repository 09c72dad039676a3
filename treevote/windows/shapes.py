"""Features of a column's waveform, which a window's mean and spread do not show.

The signs of a few filters over a row and the rows before it spell a word. Words are counted by window, and the counts
are projected on the few axes along which a sample's windows differ most. Readings, filters and axes are all whole
numbers, so every sum is exact, and a window's figures do not depend on how the reading was cut up.
"""

from collections.abc import Iterator
from typing import Self

import msgspec
import numpy as np

from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.randomness import random_bytes
from treevote.numerics.arrays import Array, unit_rows

_TAPS, _LETTERS, _TABLES = 9, 7, 4
_WORDS = 2**_LETTERS
# The filters' taps are 1, 2, 4 and so on rows apart, up to half a window, and at most this many spacings.
_MOST_SPACINGS = 8
_AXES = 16
# A reading is rounded to this share of its column's spread, and held below a size at which sums would be inexact.
_FINENESS, _LARGEST = 2.0**-16, 2.0**38
_BATCH_ROWS = 8_192
# The sample is runs of consecutive windows, spread over the log.
_RUNS, _RUN_WINDOWS, _WINDOW_ROWS = 48, 16, 1_024
# Words need this many rows in a window. The smaller number will do where rows are at most two seconds apart.
_ENOUGH_ROWS, _LEAST_ROWS, _FAST_STEP_MS = 32, 4, 2_000
_MANY_ROWS = 128
# A column is slow if, in nine runs of ten, it shows less than this share of its variance.
_SLOW_SHARE = 0.1
# Windows this far apart share next to no rows. Their words must be alike by this many standard errors.
_APART, _ERRORS, _ERRORS_TOGETHER = range(4, 13), 4, 6


class Excerpts:
    """A bounded sample of one column's rows. It is the same however the rows are handed in."""

    def __init__(self, window_ms: int) -> None:
        self.window_ms = window_ms
        self.runs: dict[int, dict[int, Array]] = {}  # by the run's rank, then by the window's number

    def add(self, numbers: Array, values: Array) -> None:
        """Takes the next rows: each one's window number, ascending, and its reading, or NaN."""
        starts = np.flatnonzero(np.r_[len(numbers) > 0, numbers[1:] != numbers[:-1]])
        stops = np.r_[starts[1:], len(numbers)]
        # Multiples of the golden ratio spread the lowest ranks evenly over any stretch of time.
        ranks = (numbers[starts] // _RUN_WINDOWS).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        if len(self.runs) == _RUNS and not (ranks <= max(self.runs)).any():
            return
        kept = sorted({*self.runs, *np.unique(ranks)[:_RUNS].tolist()})[:_RUNS]
        self.runs = {rank: self.runs.get(rank, {}) for rank in kept}
        for place in np.flatnonzero(np.isin(ranks, np.array(kept, np.uint64))).tolist():
            run, number = self.runs[int(ranks[place])], int(numbers[starts[place]])
            more = values[starts[place] : stops[place]]
            run[number] = np.concatenate([run.get(number, more[:0]), more[np.isfinite(more)]])[:_WINDOW_ROWS].copy()


class Shape(msgspec.Struct, frozen=True, array_like=True):
    """How one column's rows become `n_figures` features of each window."""

    unit: float  # a reading is rounded to a multiple of this
    n_spacings: int
    axes: bytes  # int8, of shape (n_spacings × tables, words, n_figures)

    @property
    def n_figures(self) -> int:
        return len(self.axes) // (self.n_spacings * _TABLES * _WORDS)

    @classmethod
    def learn(cls, excerpts: Excerpts) -> Self | None:
        """None where words would not help: with few rows in a window, for a slow sensor, and for plain noise."""
        windows = {number: rows for run in excerpts.runs.values() for number, rows in run.items() if len(rows)}
        numbers = np.array(sorted(windows), np.int64)
        sizes = np.array([len(windows[number]) for number in numbers.tolist()])
        least_rows = np.clip(excerpts.window_ms / _FAST_STEP_MS, _LEAST_ROWS, _ENOUGH_ROWS)
        if len(numbers) < _RUN_WINDOWS or np.median(sizes) < least_rows:
            return None
        values = np.concatenate([windows[number] for number in numbers.tolist()])
        if not (unit := _FINENESS * _spread_if_fast(values, np.repeat(numbers // _RUN_WINDOWS, sizes))):
            return None
        n_spacings = min(int(np.log2(np.median(sizes))), _MOST_SPACINGS)
        # With many rows, one table of each spacing is enough to tell, at a quarter of the cost.
        n_tables = 1 if np.median(sizes) >= _MANY_ROWS else _TABLES
        points, weights = _Speller(unit, n_spacings, n_tables).profiles(sizes, values)
        if not _persists(points):
            return None
        if n_tables < _TABLES:
            points, weights = _Speller(unit, n_spacings).profiles(sizes, values)
        # The principal axes of windows smoothed in time, found through the windows, which are fewer than the words.
        points = points[:-2] + 2 * points[1:-1] + points[2:]
        with one_thread():
            axes = (weights * unit_rows(np.linalg.eigh(points @ points.T)[1].T[: -_AXES - 1 : -1] @ points)).T
        return cls(unit, n_spacings, np.rint(127 * axes / np.abs(axes).max()).astype(np.int8).tobytes())


class Words:
    """One column's figures of shape, summed as its rows come. A word looks back at most four windows."""

    def __init__(self, shape: Shape) -> None:
        self._speller = _Speller(shape.unit, shape.n_spacings)
        self._axes = np.frombuffer(shape.axes, np.int8).reshape(-1, _WORDS, shape.n_figures)

    def sums(self, places: Array, values: Array, n_windows: int) -> Array:
        """What the next rows add to each of `n_windows` windows: shape (n_windows, n_figures).

        `places` ascend, and say which window each row is in. A window's figures are its sums over all calls, divided
        by its number of readings. A row whose value is NaN is no reading.
        """
        sums, has_value = np.zeros((n_windows, self._axes.shape[2])), np.isfinite(values)
        for table, among, counts in self._speller.counts(places[has_value], values[has_value]):
            sums[among] += counts @ self._axes[table].astype(np.float64)
        return sums


class _Speller:
    """Turns readings into words, and remembers as many readings as the next word needs."""

    def __init__(self, unit: float, n_spacings: int, n_tables: int = _TABLES) -> None:
        self._unit, self._n_tables, self._earlier = unit, n_tables, np.zeros(0)
        taps = np.frombuffer(random_bytes(0, "words", n_spacings * _TABLES * _LETTERS * _TAPS), np.int8)
        taps = taps.reshape(n_spacings, -1, _TAPS)[:, : n_tables * _LETTERS].astype(np.float64)
        # Each filter sums to 0, so that a word tells nothing of the level.
        self._filters = _TAPS * taps - taps.sum(axis=2, keepdims=True)

    def counts(self, places: Array, values: Array) -> Iterator[tuple[int, Array, Array]]:
        """In pieces that add up: a table's number, some windows' places, and how often each word occurs in each."""
        reach, largest = (_TAPS - 1) << (len(self._filters) - 1), _LARGEST * self._unit
        for start in range(0, len(values), _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            new = np.rint(values[batch].astype(np.float64).clip(-largest, largest) / self._unit)
            # Before the first reading, the column is taken to have stood still.
            rows = np.concatenate([self._earlier if len(self._earlier) else np.full(reach, new[0]), new])
            self._earlier = rows[-reach:].copy()
            among, windows = np.unique(places[batch], return_inverse=True)
            for spacing, filters in enumerate(self._filters):
                taps = np.array([rows[reach - (tap << spacing) :][: len(new)] for tap in range(_TAPS)])
                letters = (filters @ taps > 0).view(np.uint8).reshape(self._n_tables, _LETTERS, -1)
                words = (letters * (1 << np.arange(_LETTERS, dtype=np.uint8))[:, None]).sum(axis=1, dtype=np.uint8)
                for table, own in enumerate(words, spacing * self._n_tables):
                    counts = np.bincount(windows * _WORDS + own, minlength=len(among) * _WORDS)
                    yield table, among, counts.reshape(-1, _WORDS)

    def profiles(self, sizes: Array, values: Array) -> tuple[Array, Array]:
        """The words' shares in windows of these sizes, centred and weighted, and the weights: more for a rare word."""
        shares = np.zeros((len(sizes), len(self._filters) * self._n_tables, _WORDS), np.float32)
        for table, among, counts in self.counts(np.arange(len(sizes), dtype=np.uint16).repeat(sizes), values):
            shares[among, table] += counts / sizes[among, None]
        shares = shares.reshape(len(sizes), -1)
        weights = (shares.mean(axis=0) + 0.3 / _WORDS) ** -0.5
        shares -= shares.mean(axis=0)
        shares *= weights
        return shares, weights


def _spread_if_fast(values: Array, runs: Array) -> float:
    """The standard deviation of the readings without their glitches, or 0 if they barely move within a run."""
    values = values.clip(*np.quantile(values, [0.001, 0.999]))
    within = [part.var() for part in np.split(values, np.flatnonzero(np.diff(runs)) + 1)]
    return float(values.std()) if np.quantile(within, 0.9) > _SLOW_SHARE * values.var() else 0.0


def _persists(points: Array) -> bool:
    """Whether windows some distance apart are more alike than those of plain noise would be."""
    products = [np.einsum("ij,ij->i", points[apart:], points[:-apart]) for apart in _APART]
    # A lasting state shows at all distances together, and a slow wave only at some.
    tried = [*((each, _ERRORS) for each in products), (np.concatenate(products), _ERRORS_TOGETHER)]
    return any(each.mean() * np.sqrt(len(each)) > n_errors * each.std() for each, n_errors in tried)
