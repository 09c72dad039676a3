"""The model: given an object's cluster, nodes label it independently, each by its own confusion table.

Which clusters an object may be in depends on who saw it. With one prior for all objects, the model would gain by
merging clusters that are never seen together.
"""

from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.voting.confusion import likelihoods


@dataclass(frozen=True)
class Fit:
    solution: Array
    log_likelihood: float  # of each object's labels, over all its clusters, under tables that leave it out
    doubt: float  # the share of objects that the model expects to have placed wrongly


def polish(panel: LabelSample, solution: Array, max_steps: int = tuning.MAX_STEPS, weights: Array | float = 1) -> Fit:
    """Expectation maximisation from the solution's tables, each object being left out of them. Clusters may vanish.

    Give `weights` only for a single step: a node that counts twice soon looks perfect, and takes over.
    """
    k, everyone, is_labelled = int(solution.max()), np.arange(panel.n_objects), panel.n_votes > 0
    voice = panel.by_row(panel.independence * weights)[:, None].astype(np.float32)
    label_starts = (np.cumsum(panel.n_votes) - panel.n_votes)[is_labelled]
    tables, held, before = panel.tables(solution, k), (solution != MISSING).astype(np.float32), solution
    # Tiny clusters only trade their objects after the first steps.
    for _ in range(min(max_steps, 2 + panel.n_objects // (4 * k))):
        chances, left_out = (np.log(each, dtype=np.float32) * voice for each in likelihoods(tables, panel.n_clusters))
        # Clusters by objects: NumPy reduces over a short axis much faster when it is the first.
        beliefs = (panel.members @ chances).T.copy()
        own = np.maximum(solution - 1, 0)
        overfit = np.zeros(panel.n_objects, np.float32)
        overfit[is_labelled] = np.add.reduceat(
            (chances - left_out).take(panel.rows * k + panel.by_label(own)), label_starts
        )
        beliefs[own, everyone] -= held * overfit
        beliefs += np.log(_prior(panel, tables, own, held))
        best = beliefs.argmax(axis=0)
        peaks = beliefs[best, everyone]
        beliefs -= peaks
        beliefs = np.exp(np.maximum(beliefs, -20)) * (beliefs > tuning.NEGLIGIBLE)
        totals = beliefs.sum(axis=0)
        beliefs *= is_labelled / totals
        before, previous, solution, held = solution, before, (best + 1) * is_labelled, 1 / totals
        # Objects that only go to and fro have settled too.
        if np.count_nonzero((solution != before) & (solution != previous)) <= tuning.SETTLED * panel.n_objects:
            break
        tables = panel.members.T @ beliefs.T
    whole = (peaks + np.log(totals))[is_labelled].sum(dtype=np.float64)
    return Fit(by_size(solution), float(whole), float(1 - held[is_labelled].mean()))


def _prior(panel: LabelSample, tables: Array, own: Array, held: Array) -> Array:
    """Each cluster's share of what an object's nodes saw, less the part `held` of the object in its `own` cluster."""
    sizes = np.add.reduceat(tables, panel.starts) + panel.n_labelled[:, None] / panel.n_objects
    per_object = (1 / np.maximum(sizes.sum(axis=1), 1)).astype(np.float32)
    shares = sizes.astype(np.float32) * per_object[:, None]
    if panel.is_whole:
        prior, one = np.repeat(shares[0][:, None], panel.n_objects, axis=1), per_object[0]
    else:
        prior, one = (panel.witnesses @ shares).T, panel.witnesses @ per_object
    prior[own, np.arange(panel.n_objects)] -= held * one
    return np.maximum(prior, 0.5 / panel.n_objects)
