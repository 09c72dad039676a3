"""How likely a node is to give each of its labels to an object of each consensus cluster."""

import numpy as np

from treevote.ensemble.clustering import Array


def likelihoods(tables: Array, n_rows: Array) -> tuple[Array, Array]:
    """P(row | column) for tables stacked end to end, node `i` having `n_rows[i]` rows; then the same for an object
    that is left out of its own cell.

    Raw counts from a sample are noisy. So each table is drawn toward the plainest account of it, that each cluster
    has one main label and strays to the others at a rate of their own, by as much as that account explains the counts.
    One imagined object in each column, spread evenly, keeps anything from being impossible.
    Sums are taken in a fixed order, so integer tables give the same result on every platform.
    """
    n_nodes, k = len(n_rows), tables.shape[1]
    node = np.repeat(np.arange(n_nodes), n_rows)
    row, column = np.divmod(np.flatnonzero(tables != 0), k)
    count, owner = tables[row, column].astype(np.float64), node[row]
    place = owner * k + column
    sizes, top = np.bincount(place, count, n_nodes * k), np.zeros(n_nodes * k)
    np.maximum.at(top, place, count)
    size = sizes[place]
    is_close = count > top[place] - 1
    has_main = np.bincount(place, is_close, len(top)) == 1
    is_main, is_stray = is_close & has_main[place], ~is_close & has_main[place]

    def per_node(values: Array) -> Array:
        return np.bincount(owner, values, n_nodes)

    def per_row(values: Array) -> Array:
        return np.bincount(row, values, len(node))

    exposed = per_node(size * is_main)[node] - per_row(size * is_main)
    rates = per_row(count * is_stray) / np.maximum(exposed, 1)
    straying = np.bincount(node, rates, n_nodes)
    plain = rates[row] + is_main * np.maximum(1 - straying, 0)[owner]
    misfit = per_node(has_main[place] * count * (count / np.maximum(plain * size, 1e-9) - 1))
    freedom = np.bincount(node, (rates > 0) * np.maximum(per_node(is_main)[node] - per_row(is_main) - 1, 0), n_nodes)
    trust = np.square(np.minimum(1, freedom / np.maximum(misfit, 1e-9)))
    trusts = np.repeat(trust, k) * has_main

    imagined, totals = 1 / n_rows, (sizes + 1).reshape(n_nodes, k)
    chances = ((trusts * sizes).reshape(n_nodes, k) / totals)[node] * rates[:, None]
    chances += (imagined[:, None] / totals)[node]
    trusted = trusts[place]
    chances[row, column] = (trusted * plain * size + (1 - trusted) * count + imagined[owner]) / (size + 1)

    # A label that is the main one by a single object is not, without that object.
    has_rival = np.bincount(place, count > top[place] - 2, len(top)) > 1
    trusted *= ~(is_main & has_rival[place])
    own = np.minimum(count, 1)
    left_out = chances.copy()
    left_out[row, column] = (trusted * plain * (size - own) + (1 - trusted) * (count - own) + imagined[owner]) / (
        size - own + 1
    )
    return chances, left_out
