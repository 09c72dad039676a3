"""One column's readings, summed up by window in a way that serves whichever kind the column turns out to be.

Every sum is either exact or added in the order of the rows, and is carried from one batch to the next. So a summary is
the same to the last bit however the reading was cut up.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.windows.shapes import Words

# Rows that follow each other within one window have one summary. A window has several if the log returns to it.
SUMMARY = np.dtype(
    [
        # The times of its rows, in microseconds from the Unix epoch, and the first one's place in the log.
        *((name, np.int64) for name in ("start", "end", "row")),
        # Its first and last readings, and its extremes. The sums are about `first`, so a small spread stays exact.
        *((name, np.float64) for name in ("first", "last", "low", "high", "total", "squares")),
        # The integral of the last reading over the `covered` time between its rows.
        *((name, np.float64) for name in ("area", "covered")),
        # As a meter, its rise over the time `elapsed` since the reading before it.
        *((name, np.float64) for name in ("rise", "elapsed")),
        ("step", np.float32),  # the time between its last row and the one before
        *((name, np.uint32) for name in ("rows", "readings", "changes", "off_beat", "returns", "falls", "resets")),
    ]
)
NO_SUMMARIES = np.zeros(0, SUMMARY)
# The sums of a column's words are whole numbers, so those of one window may come in any number of pieces.
SHAPE_PART, _MOST_SHAPES = "shape", 16
_SHAPE_SUMS = np.dtype([("start", np.int64), ("end", np.int64), ("readings", np.int64), ("sums", float, _MOST_SHAPES)])

# A meter that falls below this share of its reading has started again.
_RESET_SHARE = 0.25


class Channel(NamedTuple):
    """A series of numbers: a sensor's column, or a `part` that is worked out from it, such as its sine."""

    sensor: str
    column: str
    part: str = ""

    @property
    def dtype(self) -> np.dtype[np.void]:
        return _SHAPE_SUMS if self.part == SHAPE_PART else SUMMARY


@dataclass(frozen=True, eq=False)
class Readings:
    """A batch of one channel's rows. `values` is NaN where a row holds no number, which ends a held value."""

    times: Array
    values: Array
    rows: Array
    marks: Array | None = None  # what tells one row's cell from another's, if the values do not


class Summariser:
    """Sums up one channel. `open` is the summary that the next row may still add to."""

    def __init__(self, window_ms: int) -> None:
        self._window_us = 1_000 * window_ms
        self.open = NO_SUMMARIES
        self._times = np.zeros(0, np.int64)  # of the last two rows, as are the values and the marks
        self._values = self._marks = np.full(2, np.nan)

    def add(self, readings: Readings) -> Array:
        """The summaries that these rows, of which there is at least one, have completed."""
        times = np.concatenate([self._times if len(self.open) else readings.times[[0, 0]], readings.times])
        values = np.concatenate([self._values, readings.values])
        marks = values if readings.marks is None else np.concatenate([self._marks, readings.marks])
        self._times, self._values, self._marks = times[-2:].copy(), values[-2:].copy(), marks[-2:].copy()

        numbers = times[1:] // self._window_us
        is_new = numbers[1:] != numbers[:-1]
        carried = NO_SUMMARIES if is_new[0] else self.open
        completed = self.open if is_new[0] else NO_SUMMARIES
        starts = np.flatnonzero(is_new[1:]) + 1
        with np.errstate(all="ignore"):
            found = _summaries(times, values, marks, np.concatenate([[0], starts]), is_new, carried)
        found["row"] = np.concatenate([carried["row"] if len(carried) else readings.rows[:1], readings.rows[starts]])
        self.open = found[-1:].copy()
        return np.concatenate([completed, found[:-1]], dtype=SUMMARY)


def shape_sums(words: Words, readings: Readings, window_ms: int) -> Array:
    """What these rows, of which there is at least one, add to the figures of their windows' waveform."""
    numbers = readings.times // (1_000 * window_ms)
    is_new = np.diff(numbers, prepend=numbers[0] - 1) != 0
    starts = np.flatnonzero(is_new)
    sums = words.sums(np.cumsum(is_new) - 1, readings.values, len(starts))
    found = np.zeros(len(starts), _SHAPE_SUMS)
    found["start"], found["end"] = readings.times[starts], np.maximum.reduceat(readings.times, starts)
    found["readings"] = np.add.reduceat(~np.isnan(readings.values), starts, dtype=np.int64)
    found["sums"][:, : sums.shape[1]] = sums
    return found


def _summaries(times: Array, values: Array, marks: Array, starts: Array, is_new: Array, carried: Array) -> Array:
    """`times`, `values` and `marks` start with two earlier rows. `carried` is the first summary so far, if any."""
    found = np.zeros(len(starts), SUMMARY)
    stops = np.append(starts[1:], len(is_new))
    of_row = np.repeat(np.arange(len(starts)), stops - starts)

    def exact(name: str, terms: Array, join: np.ufunc = np.add) -> None:
        found[name] = join.reduceat(terms, starts, dtype=np.uint32 if terms.dtype == bool else None)
        if len(carried):
            found[name][:1] = join(found[name][:1], carried[name])

    def in_order(name: str, terms: Array) -> None:
        terms[0] += carried[name].sum()
        found[name] = np.bincount(of_row, terms)

    now, before = values[2:], values[1:-1]
    has_value = ~np.isnan(values)
    is_whole = bool(has_value.all())

    def known(terms: Array, where: Array) -> Array:
        return terms if is_whole else np.where(where, terms, 0)

    exact("start", times[2:], np.minimum)
    exact("end", times[2:], np.maximum)
    exact("low", now, np.fmin)
    exact("high", now, np.fmax)
    exact("rows", np.ones(len(now), bool))
    exact("readings", has_value[2:])
    filled = starts if is_whole else np.minimum.reduceat(np.where(has_value[2:], np.arange(len(now)), len(now)), starts)
    found["first"], found["last"] = np.append(now, np.nan)[filled], now[stops - 1]
    if len(carried) and carried["readings"][0]:
        found["first"][0] = carried["first"][0]
    first = np.repeat(found["first"], stops - starts)
    gaps = known(now - first, has_value[2:])
    in_order("squares", gaps * gaps)
    in_order("total", gaps)

    steps = np.maximum(np.diff(times), 0).astype(np.float64)
    earlier, steps = steps[:-1], steps[1:]
    found["step"] = steps[stops - 1]
    inside = known(steps * ~is_new, has_value[1:-1])
    in_order("area", known((before - first) * inside, inside > 0))
    exact("covered", inside)

    rises = np.diff(values)
    is_reset = (rises < 0) & (values[1:] < _RESET_SHARE * values[:-1])
    # A meter that starts again, or reads 0 once and returns, has not measured that step.
    is_measured = (steps > 0) & ~np.isnan(rises[1:]) & ~is_reset[1:] & ~(is_reset[:-1] & (now >= values[:-2]))
    in_order("rise", np.where(is_measured, rises[1:], 0))
    exact("elapsed", steps * is_measured)
    exact("falls", rises[1:] < 0)
    exact("resets", is_reset[1:])

    is_change = (marks[2:] < marks[1:-1]) | (marks[2:] > marks[1:-1])
    exact("changes", is_change)
    exact("returns", is_change & (marks[2:] == marks[:-2]))
    exact("off_beat", is_change & (4 * abs(steps - earlier) > earlier))
    return found
