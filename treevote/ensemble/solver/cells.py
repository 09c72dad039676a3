"""All the nodes' contingency tables with one solution, as their non-zero cells. No work here grows with k squared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treevote.ensemble.clustering import Array


@dataclass(frozen=True, eq=False)
class Cells:
    """`count[i]` objects have the label `row[i]`, of node `node[i]`, and lie in the cluster `column[i]`, from 0."""

    row: Array
    node: Array
    column: Array
    count: Array
    n_columns: int

    @cached_property
    def place(self) -> Array:
        """A number for each column of each node's table."""
        return self.node * self.n_columns + self.column

    @cached_property
    def row_total(self) -> Array:
        return np.bincount(self.row, self.count)[self.row]

    @cached_property
    def column_total(self) -> Array:
        return np.bincount(self.place, self.count)[self.place]

    @cached_property
    def surprise(self) -> Array:
        """How far each count is above what chance gives it, on the square-root scale where noise is about 0.5."""
        expected = self.row_total * self.column_total / np.bincount(self.node, self.count)[self.node]
        return np.sqrt(self.count) - np.sqrt(expected)

    @cached_property
    def is_choice(self) -> Array:
        """Each row's cell that is furthest above chance."""
        return is_best(self.row, self.surprise)

    @cached_property
    def is_main(self) -> Array:
        """Each column's largest cell."""
        return is_best(self.place, self.count)

    def matching(self, worth: Array) -> Array:
        """The cells of a one-to-one matching in each table, taken greedily by `worth`. Those of none are left out."""
        is_matched, free = np.zeros(len(worth), bool), np.flatnonzero(worth > 0)
        taken_rows, taken_places = (np.zeros(each.max(initial=0) + 1, bool) for each in (self.row, self.place))
        while len(free):
            rows, places, values = self.row[free], self.place[free], worth[free]
            won = is_best(rows, values) & is_best(places, values)
            is_matched[free[won]] = taken_rows[rows[won]] = taken_places[places[won]] = True
            free = free[~(taken_rows[rows] | taken_places[places])]
        return is_matched


def is_best(groups: Array, values: Array) -> Array:
    """Whether each value is the first of the largest in its group."""
    top = np.full(groups.max(initial=0) + 1, values.min(initial=0))
    np.maximum.at(top, groups, values)
    tied = np.flatnonzero(values == top[groups])
    first = np.full(len(top), len(values))
    np.minimum.at(first, groups[tied], tied)
    best = np.zeros(len(values) + 1, bool)
    best[first] = True
    return best[:-1]


def count_pairs(first: Array, second: Array, n_second: int, weights: Array | None = None) -> tuple[Array, Array, Array]:
    """The distinct pairs, in order, with the number or total weight of each. Those whose second is 0 are left out."""
    keys = first * (n_second + 1) + second
    if keys.max(initial=0) < 8 * len(keys) + 4096:
        totals = np.bincount(keys, weights)
        keys = np.flatnonzero(totals != 0)
        totals = totals[keys]
    elif weights is None:
        keys, totals = np.unique(keys, return_counts=True)
    else:
        keys, inverse = np.unique(keys, return_inverse=True)
        totals = np.bincount(inverse, weights)
    first, second = np.divmod(keys, n_second + 1)
    kept = second != 0
    return first[kept], second[kept], totals[kept]
