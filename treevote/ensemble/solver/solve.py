"""Solving a sample into k clusters: several starts, one model that polishes them, and one measure to choose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.distances.metrics import variation_of_information
from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.cells import count_pairs
from treevote.ensemble.solver.graph_start import (
    cluster_weights,
    cut_into_pieces,
    even_weights,
    link,
    link_objects,
    link_patterns,
)
from treevote.ensemble.solver.latent_class import Fit, polish
from treevote.ensemble.solver.majority_start import chain, settle, split
from treevote.ensemble.solver.marginal import join_likeliest, log_likelihood
from treevote.ensemble.solver.patches import connected_parts, n_adrift
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.solver.seams import Seam, mended


@dataclass(frozen=True)
class Solved:
    solution: Array
    doubt: float = 0.0
    is_modelled: bool = False
    seams: Sequence[Seam] = ()


def solve(panel: LabelSample, k: int, seed: int, hint: Array | None = None) -> Solved:
    """Exactly `k` clusters, or as many as the panel can tell apart. `hint` is the first start to try."""
    if k == 1:
        return Solved(np.array(panel.n_votes > 0, np.intp))
    with one_thread():
        if _cuts_finer(panel, k) and _can_walk(k) and can_model(panel, k) and not panel.is_patchy:
            # The one exception. Where nodes cut finer than k, average link makes better joins than likelihood.
            return _weighed(panel, polish(panel, split(panel, _linked_pieces(panel, k, seed), k), 1), k)
        majority = _filled(panel, settle(panel, resized(panel, chained(panel) if hint is None else hint, k)), k)
        if not can_model(panel, k):
            return Solved(majority)
        best = polish(panel, majority)
        if not _is_confirmed(panel, majority, best.solution):
            best = _searched(panel, majority, best, k, seed)
        solution, seams = mended(panel, best.solution) if panel.is_patchy else (best.solution, [])
        solved = replace(_weighed(panel, replace(best, solution=solution), k), seams=seams)
        # The model may learn to distrust the very nodes that the user weighs most.
        if (
            np.ptp(panel.weights)
            and panel.mean(panel.agreements(majority) - panel.agreements(solved.solution)) > tuning.DEFIANT
        ):
            return Solved(majority, best.doubt)
        return solved


def weak_clusters(panel: LabelSample, solution: Array) -> Array:
    """The clusters that look made up: tiny ones, and those that most nodes have no cluster for.

    Where nodes cut finer or coarser than the solution, neither is a sign of anything.
    """
    if not panel.has_about_k(int(solution.max())):
        return np.zeros(0, np.intp)
    return 1 + np.flatnonzero((np.bincount(solution)[1:] < tuning.STRAY_OBJECTS) | ~is_backed(panel, solution))


def is_backed(panel: LabelSample, solution: Array) -> Array:
    """For each cluster, whether half of the nodes that see it give most of its objects a label that votes for it."""
    cells = panel.cells(solution)
    backers, witnesses = (
        np.bincount(cells.column, each, cells.n_columns) for each in (cells.is_main & cells.is_choice, cells.is_main)
    )
    return 2 * backers >= witnesses


def can_model(panel: LabelSample, k: int) -> bool:
    return max(panel.n_objects, len(panel.node_of_row)) * k <= tuning.MODEL_CELLS


def chained(panel: LabelSample, first: int | None = None) -> Array:
    """The pieces that a chain of matchings finds, as many as the nodes suggest."""
    pieces = chain(panel, first)
    return settle(panel, connected_parts(panel, pieces) if panel.is_patchy else pieces, 1)


def _is_confirmed(panel: LabelSample, majority: Array, polished: Array) -> bool:
    """Whether the nodes back every cluster, and the model and the majority agree.

    Where clusters are large enough to fill tables, the majority may first be matched anew to the model's clusters.
    """
    k = int(majority.max())

    def agrees(voted: Array) -> bool:
        return bool(np.sort(count_pairs(voted, polished, k)[2])[-k:].sum() > (1 - tuning.PLAIN) * panel.n_objects)

    is_plain = polished.max() == k and _is_plain(panel, polished)
    return is_plain and (agrees(majority) or (not _are_tiny(panel, k) and agrees(settle(panel, polished, 1))))


def _is_plain(panel: LabelSample, solution: Array) -> bool:
    """Whether the nodes plainly have these very clusters, so that no other start is worth its time."""
    return not panel.is_patchy and panel.has_about_k(int(solution.max())) and bool(is_backed(panel, solution).all())


def _searched(panel: LabelSample, majority: Array, fit: Fit, k: int, seed: int) -> Fit:
    """The best of all starts, improved by cutting its clusters up and joining them again."""
    best, top, seen = fit, (0, -np.inf), set()

    def improved_by(start: Array, polished: Fit | None = None) -> bool:
        nonlocal best, top
        fit, before = polished or polish(panel, start), top
        # The model may overfit few objects, or drift along patches, so the start and its majority are judged too.
        for candidate in (fit.solution, settle(panel, start, 2), start):
            if (key := (solution := _filled(panel, candidate, k)).tobytes()) not in seen:
                seen.add(key)
                if (score := (solution.max(), _merit(panel, solution))) > top:
                    best, top = replace(fit, solution=solution), score
        return (top[0], top[1] - tuning.MARGIN * panel.n_objects) > before

    improved_by(majority, fit)
    for start in _starts(panel, k, seed):
        improved_by(start)
        # Rejoining hundreds of tiny clusters is slow, and a mistake among them costs few objects.
        if _are_tiny(panel, k) and _is_plain(panel, best.solution):
            return best
    for _ in range(tuning.REJOINS):
        was_mended = panel.is_patchy and improved_by(mended(panel, best.solution)[0])
        pieces = connected_parts(panel, best.solution) if panel.is_patchy else best.solution
        if not (improved_by(resized(panel, split(panel, pieces, int(pieces.max()) + 2 + k // 4), k, 3)) or was_mended):
            break
    return best


def _merit(panel: LabelSample, solution: Array) -> float:
    """How good a solution is, in nats.

    The model's likelihood is the best judge where objects enough fill its tables, even if noise is near chance. With
    fewer it cannot tell solutions apart, and the marginal likelihood and the labels that a matching keeps decide.
    """
    fullness = (np.median(panel.row_sizes) / tuning.FULL_ROW) ** 2
    if panel.n_nodes > 2:
        fit = polish(panel, solution, 1).log_likelihood
    else:
        # The model can fit any solution to two nodes, so their variation of information from it stands in.
        fit = -variation_of_information(panel.tables(solution, int(solution.max())), panel.starts).sum()
    n_kept = panel.agreements(solution) @ (panel.n_labelled * panel.independence)
    return float(
        fullness * fit
        + log_likelihood(panel, solution, is_cautious=False)
        + tuning.KEPT * n_kept
        - (0 if panel.is_whole else tuning.ADRIFT * n_adrift(panel, solution))
    )


def _starts(panel: LabelSample, k: int, seed: int) -> Iterator[Array]:
    """Other ways to cut the objects into pieces, each joined into `k`."""
    yield resized(panel, chained(panel, 0), k)
    if _can_walk(k) and not _are_tiny(panel, k):
        head = panel.head(tuning.GRAPH_OBJECTS)
        # Noise scatters every cluster, so here scatter is not held against one.
        pieces = cut_into_pieces(head, even_weights(head), min(3 * k, tuning.MAX_PIECES), seed)
        yield resized(panel, panel.padded(pieces), k, 3)
    pieces = link_objects(panel.head(min(max(tuning.LINKED_OBJECTS, 6 * k), 2000)), k + 2 + k // 2)
    yield resized(panel, panel.padded(pieces), k, 3)
    yield from link_patterns(panel, k)
    if panel.n_nodes == 2:
        # Every dispute between two is a tie. Giving each to the larger cluster may add up the nodes' merges.
        yield from (resized(panel, by_size(own), k) for own in panel.labels)


def _linked_pieces(panel: LabelSample, k: int, seed: int) -> Array:
    head = panel.head(tuning.GRAPH_OBJECTS)
    weights = cluster_weights(head)
    return panel.padded(link(head, weights, cut_into_pieces(head, weights, min(4 * k, tuning.MAX_PIECES), seed), k))


def resized(panel: LabelSample, pieces: Array, k: int, n_steps: int = 0) -> Array:
    """The pieces, after so many steps of the model, joined or split into `k`."""
    if not can_model(panel, int(pieces.max())):
        return split(panel, link(panel, even_weights(panel), pieces, k), k)
    if n_steps:
        pieces = polish(panel, pieces, n_steps).solution
    return split(panel, join_likeliest(panel, pieces, k), k)


def _weighed(panel: LabelSample, fit: Fit, k: int) -> Solved:
    """The model learns the nodes' tables without the user's weights, which then count in placing the objects."""
    weights = panel.weights / panel.weights.mean()
    solution = polish(panel, fit.solution, 1, weights).solution if np.ptp(weights) else fit.solution
    return Solved(_filled(panel, solution, k), fit.doubt, is_modelled=True)


def _cuts_finer(panel: LabelSample, k: int) -> bool:
    """Whether nodes with about `k` clusters are the few, and many have well more."""
    return not panel.has_about_k(k) and panel.mean(panel.n_clusters > (1 + tuning.ABOUT) * k) >= 0.25


def _are_tiny(panel: LabelSample, k: int) -> bool:
    return panel.n_objects < 2 * tuning.STRAY_OBJECTS * k


def _can_walk(k: int) -> bool:
    return 2 * k <= tuning.MAX_PIECES


def _filled(panel: LabelSample, solution: Array, k: int) -> Array:
    """Exactly `k` clusters if the nodes allow, with every labelled object in one."""
    return split(panel, by_size(np.where((solution == MISSING) & (panel.n_votes > 0), 1, solution)), k)
