"""How likely a node is to give each of its labels to an object of each consensus cluster."""

import numpy as np

from treevote.ensemble.clustering import Array

# The objects imagined in every cell, so that nothing is taken to be impossible.
_PSEUDOCOUNT = 0.1


def likelihoods(tables: Array, n_rows: Array) -> tuple[Array, Array]:
    """P(row | column) for tables stacked end to end, node `i` having `n_rows[i]` rows, and each row's overfit.

    Raw counts from a sample are noisy. So each table is drawn toward the plainest account of it, that each cluster
    has one label and strays to the others at a rate of their own, by as much as that account explains the counts.
    Flattery is the log-likelihood that a row's objects owe to having been counted in it themselves.
    Terms are rounded before they are summed, so integer tables give the same result on every platform.
    """
    starts = np.cumsum(n_rows) - n_rows

    def per_node(values: Array) -> Array:
        return np.repeat(np.add.reduceat(values, starts), n_rows, axis=0)

    sizes = per_node(tables)
    is_main = (tables == np.repeat(np.maximum.reduceat(tables, starts), n_rows, axis=0)) & (tables > 0)
    exposed = np.where(is_main, 0, sizes)
    rates = np.where(is_main, 0, tables).sum(axis=1) / np.maximum(exposed.sum(axis=1), 1)
    strays = _rounded(rates[:, None] * exposed)
    plain = np.where(is_main, np.maximum(sizes - per_node(strays), 0) / np.maximum(per_node(is_main * 1), 1), strays)
    misfit = per_node(_rounded((tables - plain) ** 2 / (plain + _PSEUDOCOUNT)).sum(axis=1))
    by_chance = per_node(_rounded(strays / (strays + _PSEUDOCOUNT)).sum(axis=1))
    trust = np.minimum(1, by_chance / np.maximum(misfit, 1e-9))[:, None] ** 2
    smoothed = _rounded(trust * plain + (1 - trust) * tables + _PSEUDOCOUNT)
    left_out = smoothed - (1 - trust) * np.minimum(tables, 1)
    return smoothed / per_node(smoothed), (tables * np.log(smoothed / left_out)).sum(axis=1)


def _rounded(values: Array) -> Array:
    return np.rint(values * 1024) / 1024
