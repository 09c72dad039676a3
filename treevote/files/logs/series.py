"""One sensor's rows, put in order of time and summed by window.

Each step carries what it needs from one batch of rows to the next, and adds in the order of the rows. So a window's
figures are the same to the last bit however the reading was cut up.
"""

import time
from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.logs.damage import Damage, Fault
from treevote.files.logs.sentinels import sentinels_in

_MINUTE_US = 60_000_000
# A step longer than this, and than ten times the last, is believed only once so many more rows have borne it out.
_LEAP_US, _WITNESSES = 15 * _MINUTE_US, 5
# A leap of years into this machine's future is no outage, and to believe it would cost every row that follows.
_YEAR_US, _MANY_WITNESSES = 365 * 1_440 * _MINUTE_US, 100_000
# A sensor that has missed so many readings no longer holds a window open.
_MISSED_READINGS = 3


@dataclass(frozen=True, eq=False)
class Rows:
    """`times` are microseconds from the Unix epoch. `values` has shape (n_rows, n_columns)."""

    times: Array
    values: Array
    lines: Array

    def __getitem__(self, which: Array | slice) -> Self:
        return type(self)(self.times[which], self.values[which], self.lines[which])

    def __add__(self, more: "Rows") -> Self:
        return type(self)(
            *(np.concatenate(pair) for pair in zip(vars(self).values(), vars(more).values(), strict=True))
        )


class Series:
    def __init__(self, columns: tuple[str, ...]) -> None:
        self.columns = columns
        self.n_readings = np.zeros(len(columns), np.int64)
        self.newest_us: int | None = None
        self.step_us = 0  # between the two newest times
        self.open_number: int | None = None
        self._open_sums = np.zeros((4, len(columns)))  # count, first reading, and the sum and squares about that
        self._ordinary = np.full(len(columns), np.nan)
        self._unfolded = np.zeros(0, np.int64)  # the times of the last two rows
        self._repeated_us = 0  # and of the last that fell in a repeated hour
        self._held = Rows(self._unfolded, np.zeros((0, len(columns))), self._unfolded)

    def unfolded(self, early: Array, late: Array) -> Array:
        """A time in autumn's repeated hour is the later one once the wall clock has been seen to go back."""
        start = len(self._unfolded)
        times = np.concatenate([self._unfolded, early])
        for row in (np.flatnonzero(early != late) + start).tolist():
            back_us = self._repeated_us - int(times[row])
            is_slow = row > 1 and times[row - 1] - times[row - 2] >= 30 * _MINUTE_US
            if 5 * _MINUTE_US < back_us < 180 * _MINUTE_US or (back_us == 0 and is_slow):
                times[row] = late[row - start]
            self._repeated_us = int(times[row])
        self._unfolded = times[-2:].copy()
        return times[start:]

    def sentinels(self, values: Array) -> Array:
        found, self._ordinary = sentinels_in(values, self._ordinary)
        return found

    def in_order(self, rows: Rows, damage: Damage) -> Rows:
        """The rows that carry the time on. Those after a leap are held back until later rows show it to be true."""
        rows = self._held + rows
        times, start, stop = rows.times, 0, len(rows.times)
        if self.newest_us is None:
            # The first row has only those after it to be judged by.
            first = times[: _WITNESSES + 1]
            self.newest_us = int(first.min() if first[0] - first[-1] > _LEAP_US else first[0])
        is_kept, is_ahead = np.zeros(stop, bool), np.zeros(stop, bool)
        for row in np.flatnonzero(np.diff(times, prepend=self.newest_us) > _LEAP_US).tolist():
            if row < start:
                continue
            is_kept[start:row], start = self._carry_on(times[start:row]), row
            leap_us = times[row] - self.newest_us
            if leap_us > max(_LEAP_US, 10 * self.step_us):
                is_impossible = leap_us > _YEAR_US and times[row] > time.time_ns() // 1_000 + _YEAR_US
                n_witnesses = _MANY_WITNESSES if is_impossible else _WITNESSES
                after_us = times[row + 1 : row + 1 + n_witnesses] - self.newest_us
                returns = np.flatnonzero((after_us >= 0) & (after_us < leap_us // 2))
                if len(returns):
                    start = row + 1 + returns[0]
                    is_ahead[row:start] = True
                elif len(after_us) < n_witnesses:
                    stop = row
                    break
        is_kept[start:stop] = self._carry_on(times[start:stop])
        damage.note(Fault.AHEAD, rows.lines[is_ahead])
        damage.note(Fault.BEHIND, rows.lines[:stop][~(is_kept | is_ahead)[:stop]])
        self._held, rows = rows[np.arange(stop, len(times))], rows if is_kept.all() else rows[is_kept]
        self.n_readings += np.count_nonzero(~np.isnan(rows.values), axis=0)
        return rows

    def summed(self, rows: Rows, window_ms: int) -> tuple[Array, Array]:
        """The numbers and figures of the windows that these rows, at least one and in order, have closed."""
        numbers = rows.times // (1_000 * window_ms)
        numbers = np.concatenate([numbers[:1] if self.open_number is None else [self.open_number], numbers])
        is_new = np.diff(numbers) > 0
        windows, numbers = np.cumsum(is_new), numbers[np.r_[True, is_new]]
        sums = np.zeros((4, len(numbers), len(self.columns)))
        for place, values in enumerate(rows.values.T):
            count, first, total, squares = self._open_sums[:, place]
            has_value = ~np.isnan(values)
            at, values = np.r_[0, windows[has_value]], values[has_value]
            starts = np.flatnonzero(np.diff(at[1:], prepend=0 if count else -1))
            sums[1, 0, place] = first
            sums[1, at[1:][starts], place] = values[starts]
            # Sums about the window's first reading keep a small spread on a large value exact.
            gaps = values - sums[1, at[1:], place]
            with np.errstate(over="ignore"):
                terms = {0: np.r_[count, np.ones(len(gaps))], 2: np.r_[total, gaps], 3: np.r_[squares, gaps * gaps]}
            for kind, weights in terms.items():
                sums[kind, :, place] = np.bincount(at, weights, len(numbers))
        self.open_number, self._open_sums = int(numbers[-1]), sums[:, -1].copy()
        return numbers[:-1], _figures(sums[:, :-1])

    def due_us(self, now_us: int) -> list[int]:
        """The earliest times that may yet come, when the log as a whole has reached `now_us`: none if it is dead."""
        if self.newest_us is None:
            return []
        held, since_us = self._held.times[:_WITNESSES].tolist(), now_us - _MISSED_READINGS * self.step_us
        due = [self.newest_us + self.step_us // 2] if self.newest_us >= since_us else []
        return due + held[:1] if max(held, default=since_us) >= since_us else due

    def open_figures(self) -> Array:
        return _figures(self._open_sums[:, None])

    def _carry_on(self, times: Array) -> Array:
        """Which of these times are no earlier than any before them."""
        newest = np.maximum.accumulate(np.r_[self.newest_us, times])
        steps = np.diff(newest)
        self.newest_us, self.step_us = int(newest[-1]), int([self.step_us, *steps[steps > 0][-1:]][-1])
        return times == newest[1:]


def _figures(sums: Array) -> Array:
    """Shape (n_windows, n_columns, 2): the mean and the standard deviation, or NaN where there was no reading."""
    count, first, total, squares = sums
    with np.errstate(all="ignore"):
        mean = total / count
        figures = np.stack([first + mean, np.sqrt(np.maximum(squares / count - mean * mean, 0))], axis=-1)
    return np.where(np.isfinite(figures), figures, np.nan)
