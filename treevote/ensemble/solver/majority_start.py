"""Solving a sample by matching and majority, which lowers Definition 1. It suits nodes that cut as finely as k."""

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.cells import Cells, count_pairs, is_best
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.voting.ballot import Ballot


def chain(panel: LabelSample, first: int | None = None) -> Array:
    """A start: match each node to the votes of those before it, the most typical or most overlapping first.

    A cluster that matches nothing opens a new one, so the nodes decide how many there are. A cluster opened in error
    can be joined to its twin later, where two that were forced together could not be parted.
    """
    choice = np.zeros(len(panel.node_of_row), np.intp)
    recent = np.zeros((tuning.RECENT_VOTES, panel.n_objects), np.intp)
    n_cast, n_open, links = np.zeros(panel.n_objects, np.intp), 0, np.zeros(panel.n_nodes)
    ranks = np.argsort(np.lexsort((panel.node_similarity.strengths(), panel.weights)))
    # Where all nodes see all objects, a few of them find every cluster, unless another chain is asked for.
    for step in range(min(panel.n_nodes, len(recent)) if panel.is_whole and first is None else panel.n_nodes):
        node = int(np.lexsort((ranks, links))[-1]) if step or first is None else first
        objects = np.flatnonzero(panel.labels[node])
        rows = panel.labels[node, objects].astype(np.intp) - 1
        earlier = recent[: n_cast.max()].take(objects, axis=1)
        row, cluster, count = count_pairs(np.tile(rows, len(earlier)), earlier.ravel(), n_open)
        cells = Cells(row, np.zeros_like(row), cluster - 1, count, n_open)
        share = count / np.minimum(cells.row_total, cells.column_total)
        is_credible = (share > tuning.MATCH_SHARE) | (cells.surprise > tuning.MATCH_SURPRISE)
        matched = cells.matching(is_credible * (cells.surprise + share))
        own = choice[panel.starts[node] :][: panel.n_clusters[node]]
        own[row[matched]] = cluster[matched]
        new = np.flatnonzero((own == MISSING) & (np.bincount(rows, minlength=len(own)) > 0))
        own[new], n_open = n_open + 1 + np.arange(len(new)), n_open + len(new)
        recent[n_cast[objects] % len(recent), objects] = own[rows]
        n_cast[objects] += 1
        if panel.is_patchy:
            # A cluster that spans two must keep both alive, or the next node could continue one by the other.
            spanned = cells.is_main & (cells.surprise > tuning.MATCH_SURPRISE) & ~np.isin(cluster, cluster[matched])
            also = np.zeros_like(own)
            also[row[spanned]] = cluster[spanned]
            twice = also[rows] != MISSING
            recent[n_cast[objects[twice]] % len(recent), objects[twice]] = also[rows[twice]]
            n_cast[objects[twice]] += 1
        links += 0 if panel.is_whole else panel.shared_objects[node]
        links[node] = -np.inf
    return by_size(majority(panel, choice))


def settle(panel: LabelSample, solution: Array, max_rounds: int = tuning.MAX_STEPS) -> Array:
    """Match every node to the solution and take the majority, until stable. Clusters may vanish."""
    for _ in range(max_rounds):
        cells, choice = panel.cells(solution), np.zeros(len(panel.node_of_row), np.intp)
        # A cluster that the matching leaves over votes as it likes.
        for voting in (cells.is_choice, cells.matching(cells.count)):
            choice[cells.row[voting]] = cells.column[voting] + 1
        previous, solution = solution, majority(panel, choice)
        n_moved = np.count_nonzero(solution != previous)
        solution = by_size(solution)
        if n_moved <= tuning.SETTLED * panel.n_objects:
            break
    return solution


def majority(panel: LabelSample, choice: Array) -> Array:
    """Each object's cluster when every row votes for its `choice`. Ties go to the earlier cluster."""
    weights = panel.by_row(panel.weights)[panel.rows] if np.ptp(panel.weights) else None
    width = int(choice.max()) + 1
    if width * panel.n_objects <= 4 * len(panel.rows):
        cells = choice.take(panel.rows) + width * panel.object_of_label
        tally = np.bincount(cells, weights, width * panel.n_objects).reshape(-1, width)
        tally[:, MISSING] = 0
        return tally.argmax(axis=1)
    objects, clusters, votes = count_pairs(panel.object_of_label, choice[panel.rows], width - 1, weights)
    solution, won = np.zeros(panel.n_objects, np.intp), is_best(objects, votes)
    solution[objects[won]] = clusters[won]
    return solution


def winners(panel: LabelSample, ballots: list[Ballot], k: int) -> Array:
    """Each object's cluster as a count over these nodes would find it."""
    return majority(panel, np.concatenate([ballot.choice[1:] for ballot in ballots], dtype=np.intp))


def split(panel: LabelSample, solution: Array, k: int) -> Array:
    """Divide clusters along the nodes' own lines until there are `k`, or no node divides any cluster."""
    while (n_clusters := int(solution.max())) < k:
        # A node's second largest part of a cluster is what it would split off. It counts in full only where
        # the node gives that part a cluster of its own; otherwise it is probably noise.
        cells = panel.cells(solution)
        worth = np.where(cells.is_choice, cells.count, 1e-3 / cells.count) * ~cells.is_main
        offers = np.flatnonzero(is_best(cells.place, worth) & (worth > 0))
        if not len(offers):
            break
        column, gain = cells.column[offers], worth[offers]
        totals = np.bincount(column, gain * panel.weights[cells.node[offers]], n_clusters)
        # Dividing one cluster twice may be better than dividing two, so only the clear cases go at once.
        chosen = np.argsort(-totals, kind="stable")[: k - n_clusters]
        chosen = chosen[totals[chosen] >= totals.max() / 8]
        # The line to follow is of the size that the offers' weight centres on.
        usual = np.bincount(column, gain**2)[column] / np.bincount(column, gain)[column]
        typical = offers[is_best(column, -np.abs(gain - usual))]
        line, number = np.zeros((2, n_clusters + 1), np.intp)
        line[cells.column[typical] + 1], number[chosen + 1] = (
            cells.row[typical],
            n_clusters + 1 + np.arange(len(chosen)),
        )
        node = panel.node_of_row[line]
        is_beyond = (
            panel.labels[node[solution], np.arange(panel.n_objects)] == (line - panel.starts[node] + 1)[solution]
        )
        solution = np.where(is_beyond & (number[solution] > 0), number[solution], solution)
    return by_size(solution)
