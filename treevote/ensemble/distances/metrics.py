"""The four distances between clusterings, each from contingency tables.

All are unnormalised, and none can grow when objects are left out. The bounds rely on that where labels are missing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from treevote.choices import METRIC_NAMES
from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.phrases import listed


@dataclass(frozen=True)
class Metric:
    """`distances(tables, starts)` measures one clustering against many.

    `tables` is their contingency tables, one above the other, with a column for each cluster of the one. Table `i`
    has at least one row, and begins at row `starts[i]`. Every distance is a multiple of `step`, unless that is 0.
    """

    distances: Callable[[Array, Array], Array]
    step: int


def matching(tables: Array, starts: Array) -> Array:
    """Twice the objects that the best one-to-one matching of clusters parts (Ding, Su and Xu's Definition 2)."""
    kept = matched_cells(tables, partners_of_rows(tables, starts))
    return 2 * np.add.reduceat(tables.sum(axis=1) - kept, starts)


def variation_of_information(tables: Array, starts: Array) -> Array:
    """Meilă's distance in nats, times the number of objects."""
    rows, columns = np.nonzero(tables)
    owners = owner_of_rows(starts, len(tables))[rows]
    cells = tables[rows, columns]
    margins = tables.sum(axis=1)[rows] * np.add.reduceat(tables, starts)[owners, columns]
    # No term is negative, so nothing cancels: equal clusterings are exactly 0 apart.
    return np.bincount(owners, cells * np.log1p((margins - cells**2) / cells**2), len(starts)).astype(np.float64)


def van_dongen(tables: Array, starts: Array) -> Array:
    """The objects outside their cluster's largest overlap, counted from both sides."""
    unmatched = np.add.reduceat(2 * tables.sum(axis=1) - tables.max(axis=1), starts)
    return unmatched - np.maximum.reduceat(tables, starts).sum(axis=1)


def mirkin(tables: Array, starts: Array) -> Array:
    """The ordered pairs of objects that are together in one clustering and apart in the other."""
    by_row = tables.sum(axis=1) ** 2 - 2 * (tables**2).sum(axis=1)
    return np.add.reduceat(by_row, starts) + (np.add.reduceat(tables, starts) ** 2).sum(axis=1)


METRICS = {
    "matching": Metric(matching, step=2),
    "vi": Metric(variation_of_information, step=0),
    "van-dongen": Metric(van_dongen, step=1),
    "mirkin": Metric(mirkin, step=2),
}


def metric_named(name: str) -> Metric:
    if name not in METRICS:
        raise InputError(f"There is no metric {name!r}. The metrics are {listed(METRIC_NAMES)}.")
    return METRICS[name]


def owner_of_rows(starts: Array, n_rows: int) -> Array:
    """Which of the stacked tables each row belongs to."""
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=n_rows))


def partners_of_rows(tables: Array, starts: Array) -> Array:
    """The column that each row gets in its own table's best matching, or -1."""
    # Only the coordinator measures so many tables, and SciPy solves a small one five times as fast as `best_matching`.
    from scipy.optimize import linear_sum_assignment

    costs, partners = np.negative(tables, dtype=np.float64), np.full(len(tables), -1)
    for start, stop in pairwise([*starts.tolist(), len(tables)]):
        rows, columns = linear_sum_assignment(costs[start:stop])
        partners[start:stop][rows] = columns
    return partners


def matched_cells(tables: Array, partners: Array) -> Array:
    """Each row's cell in its partner's column, or 0."""
    return np.where(partners < 0, 0, tables[np.arange(len(tables)), partners])
