"""Solving a panel by matching and majority, which lowers Definition 1. It suits nodes with about k clusters."""

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.matching import best_matching
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.voting.ballot import Ballot, Form, derive, many_to_one, surprise
from treevote.ensemble.voting.tally import tally_all

_CLEAR_SURPRISE = 1.5


def one_by_one(panel: LabelSample, k: int, first: int | None = None) -> Array:
    """A start: match each node to the votes of those before it, the most typical or most overlapping first.

    Matching by surprise lets a cluster that the earlier nodes had lost take an empty column.
    """
    is_whole = panel.labels.all()
    ballots: dict[int, Ballot] = {}
    cast: dict[int, list[Array]] = {}
    links = np.zeros(panel.n_nodes)
    ranks = np.argsort(np.lexsort((panel.node_similarity.strengths(), panel.weights)))
    for _ in range(panel.n_nodes):
        node = int(np.lexsort((ranks, links))[-1]) if cast or first is None else first
        labels, n_rows = panel.labels[node], panel.n_clusters[node] + 1
        objects = slice(None) if is_whole else np.flatnonzero(labels)
        neighbours = (
            cast
            if is_whole
            else [other for other in np.flatnonzero(panel.shared_objects[node]).tolist() if other in cast]
        )
        choice, also = np.zeros((2, n_rows), np.uint16)
        if earlier := [votes[objects] for other in neighbours for votes in cast[other]]:
            cells = labels[objects].astype(np.intp) * (k + 1) + np.stack(earlier)
            fit = surprise(np.bincount(cells.ravel(), minlength=n_rows * (k + 1)).reshape(n_rows, -1)[1:, 1:])
            rows, columns = best_matching(fit)
            spare = np.setdiff1d(np.flatnonzero(fit.max(axis=0) > _CLEAR_SURPRISE), columns)
            also[fit[:, spare].argmax(axis=0) + 1] = spare + 1
        else:
            rows = np.argsort(-np.bincount(labels, minlength=n_rows)[1:], kind="stable")[:k]
            columns = np.arange(len(rows))
        choice[rows + 1] = columns + 1
        ballots[node], cast[node] = Ballot(choice), [choice[labels]]
        if not is_whole:
            # Where few nodes overlap, a cluster that spans two columns must keep both alive for the next node.
            cast[node] += [also[labels]] if also.any() else []
            links += panel.shared_objects[node]
        links[node] = -np.inf
    return by_size(winners(panel, [ballots[node] for node in range(panel.n_nodes)], k))


def settle(panel: LabelSample, solution: Array, max_rounds: int = 10) -> Array:
    """Match every node to the solution and take the majority, until stable. Clusters may vanish."""
    for _ in range(max_rounds):
        k = int(solution.max())
        ballots = [derive(table, Form.ONE_TO_ONE) for table in panel.by_node(panel.tables(solution, k))]
        previous, solution = solution, winners(panel, ballots, k)
        n_moved = np.count_nonzero(solution != previous)
        solution = by_size(solution)
        if n_moved <= panel.n_objects // 1000:
            break
    return solution


def winners(panel: LabelSample, ballots: list[Ballot], k: int) -> Array:
    """Each object's cluster by majority, as a count over these nodes would find it."""
    return tally_all(list(panel.labels), ballots, panel.weights.tolist(), k).winners()


def split(panel: LabelSample, solution: Array, k: int) -> Array:
    """Divide clusters along the nodes' own lines until there are `k`, or no node divides any cluster."""
    solution = solution.copy()
    while (n_clusters := int(solution.max())) < k:
        # A node's second largest part of a cluster is what it would split off. It counts in full only where
        # the node gives that part a cluster of its own; otherwise it is probably noise.
        parts = np.zeros((panel.n_nodes, n_clusters), np.intp)
        gains = np.zeros(parts.shape)
        columns = np.arange(n_clusters)
        for node, table in enumerate(panel.by_node(panel.tables(solution, n_clusters))):
            is_own = many_to_one(table).choice[1:, None] == columns + 1
            rest = table.copy()
            rest[table.argmax(axis=0), columns] = 0
            worth = np.where(is_own, rest, np.divide(1e-3, rest, out=np.zeros(rest.shape), where=rest > 0))
            parts[node], gains[node] = worth.argmax(axis=0) + 1, worth.max(axis=0)
        totals = panel.weights @ gains
        if not totals.any():
            break
        # Dividing one cluster twice may be better than dividing two, so only the clear cases go at once.
        chosen = np.argsort(-totals, kind="stable")[: k - n_clusters]
        for number, column in enumerate(chosen[totals[chosen] >= totals.max() / 8], n_clusters + 1):
            typical = np.flatnonzero(gains[:, column] >= gains[:, column].max() / 2)
            node = typical[np.argsort(gains[typical, column], kind="stable")[len(typical) // 2]]
            solution[(solution == column + 1) & (panel.labels[node] == parts[node, column])] = number
    return by_size(solution)
