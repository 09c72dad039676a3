"""Solving a panel into k clusters: which starts to try, and which of them wins."""

from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.solver.graph_start import cluster_weights, cut_into_pieces, even_weights, link
from treevote.ensemble.solver.latent_class import Fit, join_likeliest, polish
from treevote.ensemble.solver.majority_start import one_by_one, settle, split
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.voting.ballot import many_to_one

# The latent class model needs this many objects per cluster to fill its tables, and room for its beliefs.
_MODEL_OBJECTS = 20
_MODEL_CELLS = 4_000_000
# A cluster with fewer sampled objects may be a stray, standing where a rare cluster should.
_STRAY_OBJECTS = 10
_CHAINS = 4
_MAX_PIECES = 240
_GRAPH_OBJECTS = 8_000
# If the model moves fewer of the majority's objects than this, no other start is tried.
_PLAIN = 0.01
# A model that matches the weighted nodes this much worse than their majority does is defying the weights.
_DEFIANT = 0.05
# A number of clusters is natural if the last one added this many times the likelihood that the next would.
_ELBOW = 3
# Where nodes cut finer than k, likelihood favours the wrong joins, so it overrules average link only with this support.
_OVERRULING_SUPPORT = 8


@dataclass(frozen=True)
class Solved:
    solution: Array
    doubt: float = 0.0
    is_modelled: bool = False


def solve(panel: LabelSample, k: int, seed: int, hint: Array | None = None) -> Solved:
    """Exactly `k` clusters, or as many as the panel can tell apart. `hint` is one more start, of at most `k`."""
    if k == 1:
        return Solved(np.array(panel.labels.any(axis=0), np.intp))
    hints = [] if hint is None else [hint]
    with one_thread():
        return (_solve_level if panel.has_about_k(k) else _solve_uneven)(panel, k, seed, hints)


def weak_clusters(panel: LabelSample, solution: Array) -> Array:
    """The clusters that look made up: tiny ones, and those that most nodes have no cluster for.

    Where nodes cut finer or coarser than the solution, neither is a sign of anything.
    """
    k = int(solution.max())
    if not panel.has_about_k(k):
        return np.zeros(0, np.intp)
    tables = panel.by_node(panel.tables(solution, k))
    # A node backs a cluster if the label that it gives to most of its objects votes for it.
    backers = np.sum(
        [many_to_one(table).choice[table.argmax(axis=0) + 1] == np.arange(1, k + 1) for table in tables], axis=0
    )
    return 1 + np.flatnonzero((np.bincount(solution)[1:] < _STRAY_OBJECTS) | (backers < panel.n_nodes / 2))


def with_a_hidden_cluster(panel: LabelSample, solution: Array, seed: int) -> Array | None:
    """The solution with one more cluster, if most nodes see that one and no other comes near it in likelihood.

    Under much noise Definition 1 is nearly blind to a small cluster, since a spare label always matches something.
    """
    k = int(solution.max())
    # With so few clusters, one more nearly always gains far more than the next.
    if k <= 3 or not (panel.has_about_k(k + 1) and _can_model(panel, k + 2)):
        return None
    more = solve(panel, k + 1, seed, solution).solution
    if more.max() <= k or len(weak_clusters(panel, more)):
        return None
    now, then, beyond = (
        _likelihood(polish(panel, each)) for each in (solution, more, solve(panel, k + 2, seed, more).solution)
    )
    return more if then - now > _ELBOW * max(beyond - then, 0) else None


def _solve_level(panel: LabelSample, k: int, seed: int, hints: list[Array]) -> Solved:
    """Nodes have about k clusters: their majority is the start to beat."""
    # Along patches, one unlucky match is handed on to every later node, so several chains are tried.
    firsts = [None, *range(min(_CHAINS - 1, panel.n_nodes) * _is_patchy(panel))]
    majority = _best_majority(panel, k, [*(one_by_one(panel, k, first) for first in firsts), *hints])
    if not _can_model(panel, k):
        return Solved(_filled(panel, majority, k))
    best = polish(panel, split(panel, majority, k))
    is_plain = best.solution.max() == k and np.mean(best.solution != majority) < _PLAIN
    # Any solution can fit two nodes, so likelihood cannot choose between starts for them.
    if panel.n_nodes > 2 and (not is_plain or len(weak_clusters(panel, best.solution))) and _can_walk(panel, k):
        starts = _graph_starts(panel, k, seed)
        best = max(best, *(polish(panel, split(panel, each, k)) for each in starts), key=_likelihood)
    solved = _weighed(panel, best, k)
    if np.ptp(panel.weights) and panel.mean(panel.agreements(majority) - panel.agreements(solved.solution)) > _DEFIANT:
        return Solved(_filled(panel, majority, k), best.doubt)
    return solved


def _solve_uneven(panel: LabelSample, k: int, seed: int, hints: list[Array]) -> Solved:
    """Nodes cut finer or coarser than k, so no matching of clusters means much."""
    if _can_walk(panel, k):
        starts = _graph_starts(panel, k, seed)
    else:
        fine = max(k, int(np.sort(panel.n_clusters)[panel.n_nodes * 3 // 4]))
        starts = [link(panel, cluster_weights(panel), settle(panel, one_by_one(panel, fine)), k)]
    if not _can_model(panel, k):
        return Solved(_filled(panel, starts[0], k))
    linked, *others = (polish(panel, split(panel, each, k)) for each in starts + hints)
    best = max([linked, *others], key=_likelihood)
    if np.median(panel.n_clusters) > k / 2 and not _overrules(panel, best, linked):
        # For the same reason, one step of the model is all that helps.
        best = polish(panel, split(panel, starts[0], k), 1)
    return _weighed(panel, best, k)


def _weighed(panel: LabelSample, fit: Fit, k: int) -> Solved:
    """The model learns the nodes' tables without the user's weights, which then count in placing the objects."""
    weights = panel.weights / panel.weights.mean()
    solution = polish(panel, fit.solution, 1, weights).solution if np.ptp(weights) else fit.solution
    return Solved(_filled(panel, solution, k), fit.doubt, is_modelled=True)


def _can_model(panel: LabelSample, k: int) -> bool:
    return _MODEL_OBJECTS * k <= panel.n_objects <= _MODEL_CELLS // k


def _can_walk(panel: LabelSample, k: int) -> bool:
    """Where nodes each see a patch of the objects, a walk finds the patches and not the clusters."""
    return 2 * k <= _MAX_PIECES and not _is_patchy(panel)


def _is_patchy(panel: LabelSample) -> bool:
    shared = panel.shared_objects
    return bool(np.median(shared) < 0.05 * np.median(shared.diagonal()))


def _graph_starts(panel: LabelSample, k: int, seed: int) -> list[Array]:
    """Pieces of the graph joined by average link and, if there can be a model, by likelihood."""
    head = panel.head(_GRAPH_OBJECTS) if _can_model(panel, k) else panel
    weights, n_pieces = cluster_weights(head), min(3 * k, _MAX_PIECES)
    starts = [link(head, weights, cut_into_pieces(head, weights, n_pieces, seed), k)]
    if _can_model(panel, k):
        # Noise scatters every cluster, so here scatter is not held against one.
        pieces = cut_into_pieces(head, even_weights(head), n_pieces, seed)
        starts.append(join_likeliest(head, polish(head, pieces, 3).solution, k))
    return [np.pad(start, (0, panel.n_objects - len(start))) for start in starts]


def _likelihood(fit: Fit) -> float:
    return fit.log_likelihoods.sum()


def _overrules(panel: LabelSample, challenger: Fit, holder: Fit) -> bool:
    return panel.support(challenger.log_likelihoods - holder.log_likelihoods) > _OVERRULING_SUPPORT


def _best_majority(panel: LabelSample, k: int, starts: list[Array]) -> Array:
    """The best majority from these starts, each with one more try for the clusters that it lacks."""
    settled = [settle(panel, start) for start in starts]
    settled = [settle(panel, split(panel, each, k)) if each.max() < k else each for each in settled]
    return settled[0] if len(settled) == 1 else max(settled, key=lambda each: panel.mean(panel.agreements(each)))


def _filled(panel: LabelSample, solution: Array, k: int) -> Array:
    """Exactly `k` clusters if the nodes allow, with every labelled object in one."""
    unplaced = (solution == 0) & panel.labels.any(axis=0)
    return split(panel, by_size(np.where(unplaced, 1, solution)), k)
