"""Polishing a solution with the latent class model: given an object's cluster, nodes label it independently."""

from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.voting.confusion import likelihoods


@dataclass(frozen=True)
class Fit:
    solution: Array
    log_likelihoods: Array  # each node's part of the whole, with an even share of what is not any node's
    doubt: float  # the share of objects that the model expects to have placed wrongly


def polish(panel: LabelSample, solution: Array, max_steps: int = 20, weights: Array | float = 1) -> Fit:
    """Expectation maximisation, from the solution's tables. Clusters may vanish.

    Give `weights` only for a single step: a node that counts twice soon looks perfect, and takes over.
    """
    members, k = panel.members, int(solution.max())
    voice = panel.by_row(panel.independence * weights)[:, None]
    is_labelled = np.diff(members.indptr) > 0
    tables, sizes = panel.tables(solution, k), np.bincount(solution, minlength=k + 1)[1:]
    for _ in range(max_steps):
        chances, overfit = likelihoods(tables, panel.n_clusters)
        log_tables, log_prior = np.log(chances), np.log((sizes + 1e-3) / sizes.sum())
        # Clusters by objects: NumPy reduces over a short axis much faster when it is the first.
        beliefs = (members @ (voice * log_tables).astype(np.float32)).T.copy()
        beliefs += log_prior[:, None].astype(np.float32)
        previous, solution = solution, (beliefs.argmax(axis=0) + 1) * is_labelled
        peaks = beliefs.max(axis=0)
        beliefs = np.exp(np.maximum(beliefs - peaks, -40))
        totals = beliefs.sum(axis=0)
        beliefs *= is_labelled / totals
        tables, sizes = members.T @ beliefs.T, beliefs.sum(axis=1)
        if np.count_nonzero(solution != previous) <= panel.n_objects // 1000:
            break
    own = np.add.reduceat(voice[:, 0] * (tables * log_tables).sum(axis=1), panel.starts)
    whole = (peaks + np.log(totals))[is_labelled].sum(dtype=np.float64)
    # A poor fit leaves its tables unsmoothed, and would win by their overfit alone.
    penalties = np.add.reduceat(voice[:, 0] * overfit, panel.starts)
    parts = own + (whole - own.sum()) / panel.n_nodes - penalties
    return Fit(by_size(solution), parts, float(1 - (1 / totals)[is_labelled].mean()))


def join_likeliest(panel: LabelSample, pieces: Array, k: int) -> Array:
    """Join, again and again, the two pieces whose union loses the least likelihood, until at most `k` are left."""
    n_pieces = int(pieces.max())
    voice = panel.by_row(panel.independence)
    rows = panel.tables(pieces, n_pieces)
    # A piece's log-likelihood is a weighted sum of n·log(n) over its cells, its totals by node, and its size.
    counts = np.c_[rows.T, np.add.reduceat(rows, panel.starts).T, np.bincount(pieces)[1:]]
    signs = np.r_[voice, -panel.independence, 1]
    n_log_n = np.arange(2 * panel.n_objects + 1) * np.log(np.arange(2 * panel.n_objects + 1).clip(1))
    own = n_log_n[counts] @ signs
    gains = np.stack([n_log_n[counts + piece] @ signs for piece in counts]) - own - own[:, None]
    np.fill_diagonal(gains, -np.inf)
    group, alive = np.arange(n_pieces), np.ones(n_pieces, bool)
    for _ in range(n_pieces - k):
        kept, joined = np.unravel_index(gains.argmax(), gains.shape)
        counts[kept] += counts[joined]
        own[kept], group[group == joined], alive[joined] = n_log_n[counts[kept]] @ signs, kept, False
        gains[kept] = gains[:, kept] = np.where(
            alive, n_log_n[counts + counts[kept]] @ signs - own - own[kept], -np.inf
        )
        gains[joined] = gains[:, joined] = gains[kept, kept] = -np.inf
    return by_size(np.r_[MISSING, group + 1][pieces])
