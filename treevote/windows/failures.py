"""Numbers that a sensor or a survey writes in place of a reading. Tables and logs are judged by the same rules."""

from collections.abc import Collection
from itertools import product

import numpy as np

from treevote.ensemble.clustering import Array

_SURE = np.array([-999, -999.9, -999.99, -999.25, -6999, -7999, -9999, -9999.9, -9999.99, -99999, -999999, -32768])
# These can be real, as 999.9 hPa is, so they count only when they are far from an ordinary reading.
_DOUBTFUL = np.array([-99, -99.9, -99.99, -127, 999, 999.9, 999.99, 7999, 9999, 9999.9, 9999.99, 32767, 65535])
_DOUBTFUL = np.append(_DOUBTFUL, [99999, 999999])
_FAR = 3
_LEAST_REPEATS, _LEAST_OTHERS, _MOST_SHARE = 3, 4, 0.25
# How many of the lowest and of the highest values may be far, the most first.
_ENDS = sorted(product(range(4), repeat=2), key=sum, reverse=True)[:-1]


def sentinels_in(values: Array, before: float | None = None) -> tuple[Array, float]:
    """Which of a column's values are well-known sentinels, and the last ordinary value.

    In a log, a value is judged by the ordinary one before it, starting from `before`, which is NaN if there was none.
    A table's rows are in no order, so there it is judged by the largest.
    """
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    possible = [codes[(low <= codes) & (codes <= high)] for codes in (_SURE, _DOUBTFUL)]
    if not any(map(len, possible)) and not np.isnan(values[-1]):
        return np.zeros(len(values), bool), float(values[-1])
    sure, doubtful = (np.isin(values, codes) for codes in possible)
    is_ordinary = ~(sure | doubtful | np.isnan(values))
    ordinary = np.append(np.nan if before is None else before, values[is_ordinary])
    if doubtful.any():
        usual = np.fmax.reduce(abs(ordinary)) if before is None else ordinary[np.cumsum(is_ordinary)]
        # With no ordinary value the comparison is false, and the number is taken for a sentinel.
        sure |= doubtful & ~(abs(values - usual) <= _FAR * abs(usual))
    return sure, float(ordinary[-1])


def is_code(value: float) -> bool:
    """Whether it looks like a mark of failure: a negative number, a DS18B20's 85, nines, or a register's limit."""
    digits = f"{abs(value):.12g}".replace(".", "").lstrip("0")
    is_limit = digits.isdigit() and any((int(digits) + more).bit_count() == 1 for more in (0, 1)) and len(digits) > 2
    return value < 0 or value == 85 or is_limit or set(digits) <= set("789")


def far_values(values: Array, sample: Array, known: Collection[float] = ()) -> list[float]:
    """The few repeated values that lie far from all the others, as 85 °C does on a DS18B20 or 99 among 1 to 5.

    `values` include a column's extremes, and `sample` is a fair one of its rows. 0 is never such a value, since it
    usually means that something is off. Nor is the tail of a column that is mostly 0. One that is `known` from other
    columns need not be repeated in this one.
    """
    if 2 * np.count_nonzero(sample) < len(sample):
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for start, n_high in _ENDS:
        if len(others := distinct[start : max(len(distinct) - n_high, 0)]) >= _LEAST_OTHERS:
            reach = _FAR * (others[-1] - others[0])
            is_far = (distinct < others[0] - reach) | (distinct > others[-1] + reach)
            if is_far.sum() == start + n_high and np.isin(sample, distinct[is_far]).mean() <= _MOST_SHARE:
                is_repeated = (counts >= _LEAST_REPEATS) | np.isin(distinct, list(known))
                return distinct[is_far & is_repeated & (distinct != 0)].tolist()
    return []
