"""The geometry of the charts of states over time. None grows with the number of windows.

Times are shown in a `zone`, where None is the machine's, except for elapsed time, which has no time of day.
"""

import time
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta, tzinfo
from itertools import pairwise
from math import ceil

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import is_elapsed, local_time, zone_name
from treevote.protocol.timeline import Timeline
from treevote.views.decision import UNDECIDED, UNFAMILIAR

N_LEVELS = 20  # the height of a lane

_MAX_COLUMNS = 480
_MAX_LANES = 40
_N_TICKS = 4
_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_WEEK_MS, _A_MONDAY_MS = 7 * _DAY_MS, 4 * _DAY_MS
_MOST_MARKS = 9
_MARK_STEPS_MS = [1000 * each for each in (1, 10, 30, 120, 600, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 172_800)]


@dataclass(frozen=True)
class Lane:
    state: int  # a cluster's number, `UNDECIDED` or `UNFAMILIAR`
    n_windows: int
    share: float
    path: str  # the share of each column's windows that it holds, as an area `N_LEVELS` high
    hours: list[float]  # the share of each hour of the day's windows that it holds; empty if hours mean nothing


@dataclass(frozen=True)
class TimeChart:
    lanes: list[Lane]
    n_hidden: int  # rare states that have no lane
    n_columns: float  # the last may be a part of one
    n_windows: int
    zone: tzinfo | None
    start_ms: int  # the chart's left edge
    stop_ms: int  # its right edge
    window_ms: int

    @property
    def is_elapsed(self) -> bool:
        return is_elapsed(self.start_ms, self.stop_ms)

    @property
    def zone_name(self) -> str:
        return "elapsed time" if self.is_elapsed else zone_name(self.zone, self.start_ms, self.stop_ms)

    @property
    def ticks(self) -> list[str]:
        """Evenly spaced, from the start to the end."""
        span_ms = self.stop_ms - self.start_ms
        times_ms = [self.start_ms + span_ms * at // (_N_TICKS - 1) for at in range(_N_TICKS)]
        return [_elapsed(each) if self.is_elapsed else _date(each, span_ms // _N_TICKS, self.zone) for each in times_ms]

    @property
    def offsets(self) -> list[tuple[int, int]]:
        return [(0, 0)] if self.is_elapsed else _offsets(self.start_ms, self.stop_ms, self.zone)

    @property
    def marks(self) -> list[tuple[int, str]]:
        """A few round local times, such as midnights, each with its label."""
        least_ms = (self.stop_ms - self.start_ms) / _MOST_MARKS
        step_ms = next((each for each in _MARK_STEPS_MS if each >= least_ms), _WEEK_MS * ceil(least_ms / _WEEK_MS))
        form = "%d %b" if step_ms > _DAY_MS else "%H:%M" if step_ms >= 60_000 else "%H:%M:%S"
        marks = []
        for (first_ms, offset_ms), (stop_ms, _) in pairwise([*self.offsets, (self.stop_ms, 0)]):
            local_ms = max(first_ms, self.start_ms) + offset_ms
            for at_ms in range(local_ms + (_A_MONDAY_MS - local_ms) % step_ms, stop_ms + offset_ms, step_ms):
                is_new_day = at_ms % _DAY_MS == 0 and step_ms <= _DAY_MS
                label = time.strftime("%a %d" if is_new_day else form, time.gmtime(at_ms // 1000))
                marks.append((at_ms - offset_ms, _elapsed(at_ms) if self.is_elapsed else label))
        return marks


def draw_timeline(timeline: Timeline, zone: tzinfo | None = None) -> TimeChart | None:
    """States that share a name share a lane, and a window that is not listed leaves a gap.

    No column is shorter than the longest window.
    """
    if not len(timeline):
        return None
    starts_ms, states, window_ms = timeline.starts_ms, timeline.merged().clusters, int(timeline.lengths_ms.max())
    numbers = (starts_ms - starts_ms[0]) // window_ms
    n_spanned = int(numbers[-1]) + 1
    per_column = -(-n_spanned // _MAX_COLUMNS)
    distinct, rows, counts = np.unique(states, return_inverse=True, return_counts=True)
    over_time = _shares(rows, numbers // per_column, -(-n_spanned // per_column))
    first_ms, span_ms = int(starts_ms[0]), n_spanned * window_ms
    has_hours = not is_elapsed(first_ms, first_ms + span_ms) and window_ms <= _HOUR_MS and span_ms >= _DAY_MS / 2
    by_hour = _shares(rows, _local_hours(starts_ms, zone), 24) if has_hours else np.empty((len(distinct), 0))
    shown = sorted(np.argsort(-counts, kind="stable")[:_MAX_LANES], key=lambda row: (distinct[row] < 0, row))
    lanes = [
        Lane(
            int(distinct[row]),
            int(counts[row]),
            counts[row] / len(states),
            _area(over_time[row]),
            by_hour[row].tolist(),
        )
        for row in shown
    ]
    n_hidden, width = len(distinct) - len(lanes), n_spanned / per_column
    return TimeChart(lanes, n_hidden, width, len(states), zone, first_ms, first_ms + span_ms, window_ms)


def moment(at_ms: int, step_ms: int) -> str:
    """In the machine's zone, and exact enough to tell apart times that are `step_ms` apart."""
    return _elapsed(at_ms) if is_elapsed(at_ms) else _date(at_ms, step_ms, None)


def state_label(state: int, names: Mapping[int, str]) -> str:
    return {UNDECIDED: "undecided", UNFAMILIAR: "unfamiliar"}.get(state) or names.get(state) or f"state {state}"


def _elapsed(at_ms: int) -> str:
    return f"{'-' if at_ms < 0 else ''}{timedelta(seconds=abs(at_ms) // 1000)}"


def _date(at_ms: int, step_ms: int, zone: tzinfo | None) -> str:
    clock = "" if step_ms > 3 * _DAY_MS else " %H:%M" if step_ms >= 60_000 else " %H:%M:%S"
    return local_time(at_ms, zone).strftime(f"%Y-%m-%d{clock}")


def _shares(rows: Array, columns: Array, n_columns: int) -> Array:
    table = np.bincount(rows * n_columns + columns, minlength=(rows.max() + 1) * n_columns).reshape(-1, n_columns)
    return table / np.maximum(table.sum(axis=0), 1)


def _offsets(start_ms: int, stop_ms: int, zone: tzinfo | None) -> list[tuple[int, int]]:
    """The zone's offset from UTC at the start and after each change of the clocks, with the time it begins."""

    def offset_at(at_ms: int) -> int:
        return (local_time(at_ms, zone).utcoffset() or timedelta()) // timedelta(milliseconds=1)

    offsets = [(start_ms, offset_at(start_ms))]
    for day_ms in range(start_ms, stop_ms, _DAY_MS):
        day = range(day_ms, min(day_ms + _DAY_MS, stop_ms))
        if (offset_ms := offset_at(day[-1])) != offsets[-1][1]:
            offsets.append((day[bisect_left(day, True, key=lambda at: offset_at(at) != offsets[-1][1])], offset_ms))
    return offsets


def _local_hours(starts_ms: Array, zone: tzinfo | None) -> Array:
    changes_ms, offsets_ms = np.array(_offsets(int(starts_ms[0]), int(starts_ms[-1]) + 1, zone)).T
    return (starts_ms + offsets_ms[np.searchsorted(changes_ms, starts_ms, "right") - 1]) // _HOUR_MS % 24


def _area(shares: Array) -> str:
    """Rounded up, so that one odd window in a year still shows."""
    tops = N_LEVELS - np.ceil(N_LEVELS * shares).astype(int)
    steps = np.flatnonzero(np.diff(tops, prepend=-1))
    return f"M0 {N_LEVELS}" + "".join(f"H{at}V{tops[at]}" for at in steps.tolist()) + f"H{len(tops)}V{N_LEVELS}z"
