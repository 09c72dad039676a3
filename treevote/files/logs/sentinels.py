"""Numbers that a sensor writes when it has no reading."""

import numpy as np

from treevote.ensemble.clustering import Array

SURE = (-999, -999.9, -999.99, -999.25, -6999, -7999, -9999, -9999.9, -9999.99, -99999, -999999, -32768)
# These can be real, as 999.9 hPa is, so they count only when they are far from the reading before.
_DOUBTFUL = (-99, -99.9, -99.99, -127, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 32767, 65535, 99999, 999999)
_FAR = 3


def sentinels_in(values: Array, before: Array) -> tuple[Array, Array]:
    """Which of `values`, shape (n_rows, n_columns), are sentinels; and what `before` is for the rows that follow.

    `before` is each column's latest ordinary reading, or NaN.
    """
    sure, doubtful = np.isin(values, SURE), np.isin(values, _DOUBTFUL)
    ordinary = ~(sure | doubtful | np.isnan(values))
    rows = np.maximum.accumulate(np.where(ordinary, np.arange(1, len(values) + 1)[:, None], 0), axis=0)
    latest = np.take_along_axis(np.vstack([before, values]), rows, axis=0)
    # With no reading before it, the comparison is false and the number is taken for a sentinel.
    return sure | (doubtful & ~(abs(values - latest) <= _FAR * abs(latest))), latest[-1].copy()
