"""Windows in time: a state tends to last, and to come back at the same hours. Each counts as far as the data show."""

import numpy as np

from treevote.numerics.arrays import Array

HOURS, N_FOLDS = 24, 5
_HOUR_MS = 3_600_000
_LEAST_DAYS, _WINDOWS_PER_DAY = 3, 12
# Evidence travels this many windows each way.
_SWEEPS = 12


def days_of(numbers: Array, window_ms: int) -> Array | None:
    """Each window's day, from 0 among those that occur, or None if they are too few. Long windows get long days."""
    distinct, days = np.unique(
        numbers * window_ms // max(HOURS * _HOUR_MS, _WINDOWS_PER_DAY * window_ms), return_inverse=True
    )
    return days if len(distinct) >= _LEAST_DAYS else None


def folds_of(days: Array) -> Array:
    """Neighbouring days are held out together, since a slow drift would betray a day to the ones beside it."""
    return days * N_FOLDS // (days.max() + 1)


def hours_of(numbers: Array, window_ms: int) -> Array:
    """The hour of the day, in UTC, in which each window starts."""
    return numbers * window_ms // _HOUR_MS % HOURS


def by_hour(hours: Array, codes: Array, n_states: int, days: Array) -> Array:
    """What each hour says against each state in nats, shape (HOURS, n_states). A day with no cycle is imagined too."""
    counts = np.bincount(hours * n_states + codes, minlength=HOURS * n_states).reshape(HOURS, n_states)
    shares = (counts.sum(axis=0) + 1) / (len(codes) + n_states)
    nats = -np.log(counts / shares + max(len(codes), 1) / (HOURS * max(len(np.unique(days)), 1)))
    return nats - nats.min(axis=1, keepdims=True)


def by_hour_on_other_days(hours: Array, codes: Array, n_states: int, days: Array) -> Array:
    """For each window, its hour's row of `by_hour` without its own fold."""
    folds = folds_of(days)
    tables = [
        by_hour(hours[folds != fold], codes[folds != fold], n_states, days[folds != fold]) for fold in range(N_FOLDS)
    ]
    return np.array(tables)[folds, hours]


def visits(numbers: Array, gap: int = 1) -> list[Array]:
    """Ascending windows, split wherever two are more than `gap` apart."""
    return np.split(numbers, np.flatnonzero(np.diff(numbers) > gap) + 1)


def likeliest_path(costs: Array, states: Array, n_states: int) -> Array:
    """Each window's best place in a hidden Markov chain whose transitions are those of the cheapest states.

    Window `t` may be in `states[place, t]` at `costs[place, t]` nats. Where states come in no order, that is the
    cheapest place. Min-sum messages are passed for all windows at once, since Viterbi's loop is slow in Python.
    """
    cheapest = states[costs.argmin(axis=0), np.arange(states.shape[1])].astype(np.intp)
    pairs = np.bincount(cheapest[:-1] * n_states + cheapest[1:], minlength=n_states**2).reshape(n_states, n_states)
    shares = (np.bincount(cheapest, minlength=n_states) + 1) / (len(cheapest) + n_states)
    by_chance = np.outer(shares, shares) * pairs.sum()
    changes = -np.log((pairs + 1) / (by_chance + 1)).astype(np.float32)
    steps, costs = changes[states[:, None, :-1], states[None, :, 1:]], costs.astype(np.float32)
    before, after = np.zeros((2, *costs.shape), np.float32)
    for _ in range(_SWEEPS):
        before[:, 1:] = ((costs + before)[:, None, :-1] + steps).min(axis=0)
        after[:, :-1] = ((costs + after)[None, :, 1:] + steps).min(axis=1)
        before -= before.min(axis=0)
        after -= after.min(axis=0)
    return (costs + before + after).argmin(axis=0)
