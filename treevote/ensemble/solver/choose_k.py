"""Choosing k: start from the nodes' own number, and move only where they broadly match another better."""

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.solver.graph_start import cluster_weights, link
from treevote.ensemble.solver.majority_start import settle, split
from treevote.ensemble.solver.sample import LabelSample
from treevote.ensemble.solver.solve import solve, with_a_hidden_cluster
from treevote.limits import MAX_CLUSTERS

# Another k wins when this share of the nodes match it better, with this support.
_BROAD_SHARE = 0.4
_BROAD_SUPPORT = 4
_FIRST_STEP_CLUSTERS = 8
_NEIGHBOURS = 2
_ROUNDS = 3


def choose_k(panel: LabelSample, usual: int, seed: int) -> tuple[Array, dict[int, float]]:
    """A solution with the chosen number of clusters, and the nodes' mean agreement for the numbers around it."""
    start = solve(panel, usual, seed).solution
    best = _resized(panel, start, int(start.max()))
    agreements = panel.agreements(best)
    # Nodes that all cut one lump, each in its own way, still say that their users want it cut.
    fewest = max(2, int(np.quantile(panel.n_clusters, 0.25, method="lower")) - 1)
    for direction in (1, -1):
        # Long steps go first: the gain from one cluster among hundreds is lost in the differences between nodes.
        step = max(1 if direction > 0 else _NEIGHBOURS, usual // _FIRST_STEP_CLUSTERS)
        while step:
            k = min(max(int(best.max()) + direction * step, fewest), MAX_CLUSTERS)
            trial = settle(panel, _moved(panel, best, k), _ROUNDS) if (k - best.max()) * direction > 0 else best
            gains = panel.agreements(trial) - agreements
            is_broad = panel.mean(gains > 0) >= _BROAD_SHARE and panel.support(gains) > _BROAD_SUPPORT
            if is_broad and (trial.max() - best.max()) * direction > 0 and trial.max() >= fewest:
                best, agreements, step = trial, agreements + gains, 2 * step
            else:
                step = 0 if step == 1 else max(1, step // 4)
    if (more := with_a_hidden_cluster(panel, best, seed)) is not None:
        best = _resized(panel, more, int(more.max()))
    chosen = int(best.max())
    around = [k for k in range(chosen - _NEIGHBOURS, chosen + _NEIGHBOURS + 1) if 1 <= k <= MAX_CLUSTERS]
    solutions = [_resized(panel, best, k) for k in around if k != chosen]
    return best, {int(each.max()): panel.mean(panel.agreements(each)) for each in (*solutions, best)}


def _moved(panel: LabelSample, solution: Array, k: int) -> Array:
    return split(panel, solution, k) if k >= solution.max() else link(panel, cluster_weights(panel), solution, k)


def _resized(panel: LabelSample, solution: Array, k: int) -> Array:
    """A good solution near this one with exactly `k` clusters, if the nodes can tell that many apart."""
    return split(panel, settle(panel, _moved(panel, solution, k), _ROUNDS), k)
