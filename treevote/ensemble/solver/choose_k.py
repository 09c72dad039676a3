"""Choosing k. The first of three rules that applies decides.

1. Nodes that cut at many counts may reveal a level that the finer ones all respect, and cut below at random.
2. Nodes with alike counts have the k that they match best.
3. Otherwise k is the level with the highest modularity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.cells import is_best
from treevote.ensemble.solver.graph_start import cluster_weights, cut_into_pieces, even_weights, link
from treevote.ensemble.solver.latent_class import polish
from treevote.ensemble.solver.majority_start import settle, split
from treevote.ensemble.solver.marginal import join_likeliest, log_likelihood
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.solver.solve import can_model, chained, is_backed, resized, weak_clusters
from treevote.limits import MAX_CLUSTERS


@dataclass(frozen=True)
class Choice:
    solution: Array
    agreements: dict[int, float]  # the nodes' mean agreement at each k that was tried
    reason: str
    other_levels: Sequence[int] = ()


def choose_k(panel: LabelSample, seed: int) -> Choice:
    with one_thread():
        counts = panel.n_clusters
        are_alike = np.quantile(counts, 0.95) <= tuning.ALIKE * np.quantile(counts, 0.05)
        # Nodes that see different clusters have different counts without cutting at different levels.
        if panel.is_patchy or _have_one_count(panel) or (are_alike and np.ptp(counts) < 3):
            return _by_agreement(panel)
        levels = _levels(panel, seed)
        agreements = {k: panel.mean(panel.agreements(level)) for k, level in levels.items()}
        scores = {k: _modularity(panel, level) for k, level in levels.items()}
        modular = max(k for k in scores if scores[k] >= max(scores.values()) - tuning.FLAT)
        # Alike counts are a choice of the users', which takes twice the sign to overrule.
        # A few outliers are kept apart by every node too, but are no level.
        respected = [
            k
            for k in _respected(panel, levels, tuning.JUMP * (1 + are_alike))
            if scores[k] > tuning.FIT_LEVEL * scores[modular]
        ]
        if respected and not (are_alike and respected[-1] < counts.min()):
            choice = Choice(levels[respected[-1]], {}, "it is the finest level that the finer clusterings respect")
        elif are_alike:
            choice = _by_agreement(panel)
        else:
            choice = Choice(levels[modular], {}, "the voters cut at many levels, and it has the highest modularity")
        others = sorted({*respected, modular} - {int(choice.solution.max())})
        return Choice(choice.solution, agreements | choice.agreements, choice.reason, others)


def _by_agreement(panel: LabelSample) -> Choice:
    """Start from the nodes' own number, and move only where they broadly match another better."""
    pieces, usual = chained(panel), panel.usual_count
    # Nodes that all cut one lump, each in its own way, still say that their users want it cut.
    fewest = max(2, int(np.quantile(panel.n_clusters, 0.25, method="lower")) - 1)
    if panel.is_patchy and can_model(panel, int(pieces.max())):
        best = settle(panel, join_likeliest(panel, polish(panel, pieces).solution, 1, least_gain=0))
    else:
        best = _moved(panel, resized(panel, pieces, usual), usual)
        backed = _only_backed(panel, pieces)
        if backed.max() >= fewest and panel.nodes_prefer(backed, best, tuning.SUPPORT):
            best = backed
    tried: dict[int, Array] = {}
    for step in (-1,) if panel.is_patchy else (1, -1):
        while fewest <= (k := int(best.max()) + step) <= MAX_CLUSTERS and k not in tried:
            trial = _moved(panel, best, k)
            tried |= {int(trial.max()): trial, int(best.max()): best}
            # The median of varied counts is no one's choice, so its last cluster must earn a standard error.
            is_doubted = k == usual - 1 and step < 0 and not (panel.is_patchy or _have_one_count(panel))
            if trial.max() != k or not panel.nodes_prefer(trial, best, -1 if is_doubted else tuning.SUPPORT):
                break
            best = trial
    best = _with_a_hidden_cluster(panel, best)
    tried[int(best.max())] = best
    for k in range(max(int(best.max()) - 2, 1), min(int(best.max()) + 2, MAX_CLUSTERS) + 1):
        if k not in tried:
            near = _cut(panel, best, k)
            tried.setdefault(int(near.max()), near)
    agreements = {k: panel.mean(panel.agreements(each)) for k, each in tried.items()}
    return Choice(best, agreements, "the voters do not broadly prefer another number")


def _have_one_count(panel: LabelSample) -> bool:
    return bool(2 * np.bincount(panel.n_clusters).max() > panel.n_nodes)


def _only_backed(panel: LabelSample, pieces: Array) -> Array:
    """The majority among those pieces that the nodes back."""
    is_kept = np.r_[False, is_backed(panel, pieces)]
    return pieces if is_kept[1:].all() or not is_kept.any() else settle(panel, by_size(pieces * is_kept[pieces]), 2)


def _cut(panel: LabelSample, solution: Array, k: int) -> Array:
    return split(panel, solution, k) if k >= solution.max() else link(panel, even_weights(panel), solution, k)


def _moved(panel: LabelSample, solution: Array, k: int) -> Array:
    """A good solution near this one with `k` clusters, if the nodes can tell that many apart."""
    return split(panel, settle(panel, _cut(panel, solution, k), 1), k)


def _with_a_hidden_cluster(panel: LabelSample, solution: Array) -> Array:
    """The solution with one more cluster, if most nodes see that one and it is likelier.

    Under much noise Definition 1 is nearly blind to a small cluster, since a spare label always matches something.
    Likelihood can judge only if the noise is spread: nodes that differ along borders make a cluster of each border.
    """
    k = int(solution.max())
    if not (panel.has_about_k(k + 1) and can_model(panel, k + 1)):
        return solution
    more = polish(panel, split(panel, solution, k + 1), 4).solution
    cells = panel.cells(more)
    strays = cells.count * ~cells.is_main
    is_spread = strays[is_best(cells.place, strays)].sum() * np.sqrt(panel.usual_count - 1) < strays.sum()
    if not is_spread or more.max() <= k or len(weak_clusters(panel, more)):
        return solution
    return (
        more if log_likelihood(panel, more) > log_likelihood(panel, polish(panel, solution, 4).solution) else solution
    )


def _levels(panel: LabelSample, seed: int) -> dict[int, Array]:
    """One hierarchy, cut at every small count and at a spread of those up to the nodes' largest."""
    most, head = int(panel.n_clusters.max()), panel.head(tuning.GRAPH_OBJECTS)
    if panel.usual_count > tuning.MAX_PIECES // 2:
        pieces = chained(panel)
    else:
        pieces = cut_into_pieces(head, cluster_weights(head), min(most + most // 2, tuning.MAX_PIECES // 2), seed)
        pieces = panel.padded(pieces)
    weights, levels = cluster_weights(panel), {}
    for k in np.unique(np.r_[2 : min(most, 40) + 1, np.geomspace(2, most, 40).round().astype(int)])[::-1].tolist():
        pieces = link(panel, weights, pieces, k)
        levels[int(pieces.max())] = pieces
    return dict(sorted(levels.items()))


def _respected(panel: LabelSample, levels: dict[int, Array], jump: float) -> list[int]:
    """The levels that the finer nodes cut across far less than they do the next."""
    losses = {k: _loss(panel, level) for k, level in levels.items() if np.count_nonzero(panel.n_clusters >= k) > 1}
    return [k for k, finer in pairwise(losses) if losses[finer] > jump * (losses[k] + 0.01)]


def _loss(panel: LabelSample, level: Array) -> float:
    """The largest share of a cluster that a finer node puts with other clusters, for all but the worst quarter."""
    cells, worst = panel.cells(level), np.zeros(panel.n_nodes)
    strays = cells.count * ~is_best(cells.row, cells.count)
    np.maximum.at(worst, cells.node, np.bincount(cells.place, strays)[cells.place] / cells.column_total)
    return float(np.quantile(worst[panel.n_clusters >= level.max()], 0.75))


def _modularity(panel: LabelSample, level: Array) -> float:
    """The chance that a step through a node's cluster stays in a cluster of the level, beyond that of a random step."""
    cells = panel.cells(level)
    stays = np.bincount(cells.node, cells.count**2 / cells.row_total, panel.n_nodes)
    shares = np.bincount(cells.column, cells.count) / cells.count.sum()
    return panel.mean(stays / np.maximum(np.bincount(cells.node, cells.count, panel.n_nodes), 1)) - float(
        shares @ shares
    )
