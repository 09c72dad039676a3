"""Along patches, one unlucky match is handed on to every later node. So at each cut the two sides are matched anew."""

from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.matching import best_matching
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.marginal import Marginal
from treevote.ensemble.solver.sample import LabelSample


@dataclass(frozen=True)
class Seam:
    """Only `nodes` reach across it, and they leave open which of two clusters continues which, for a `share` of all."""

    nodes: Array
    share: float


def mended(panel: LabelSample, solution: Array) -> tuple[Array, list[Seam]]:
    """The solution with its clusters continued in the likeliest way across each cut, and where labels do not say."""
    k, places = int(solution.max()), _places(panel)
    order = np.argsort(places, kind="stable")
    labels, swept = panel.labels[:, order], solution[order]
    is_seen = labels.astype(bool)
    begins: Array = is_seen.argmax(axis=1)
    ends: Array = panel.n_objects - is_seen[:, ::-1].argmax(axis=1)
    cuts = 1 + np.flatnonzero(np.diff(places[order].round(1)))
    seams: dict[tuple[int, int, int], Seam] = {}
    last_seen: dict[tuple[int, int], tuple[int, int]] = {}
    work = 0
    for number, cut in enumerate(cuts.tolist()):
        nodes = np.flatnonzero((begins < cut) & (cut < ends) & (panel.n_labelled > 0))
        if not len(nodes) or work > tuning.SEAM_WORK * number / len(cuts):
            continue
        span = slice(begins[nodes].min(), ends[nodes].max())
        sides = swept[span] + (k + 1) * (np.arange(span.start, span.stop) >= cut)
        across = LabelSample(labels[nodes, span], panel.n_clusters[nodes], panel.weights[nodes])
        left, right = np.split(np.pad(across.tables(sides, 2 * k + 1).T, ((1, 0), (0, 0))), 2)
        clusters = 1 + np.flatnonzero(left[1:].any(axis=1) & right[1:].any(axis=1))
        work += 20 * across.labels.size + 80_000 + len(clusters) ** 2 * left.shape[1]
        if len(clusters) < 2:
            continue
        left, right = left[clusters], right[clusters]
        marginal = Marginal(panel, np.r_[left, right], nodes)
        fits = np.stack([marginal.of_labels(each + right) for each in left])
        sizes = (np.bincount(each, minlength=k + 1)[clusters] for each in (swept[:cut], swept[cut:]))
        # A cluster that only strays bring near the cut has nothing to continue.
        is_here = np.minimum(left.max(axis=1), right.max(axis=1)) >= tuning.STRAY_OBJECTS / 2
        partners, open_pairs = _continued(fits, is_here, *sizes)
        renaming = np.arange(k + 1)
        renaming[clusters[partners]] = clusters
        swept[cut:] = renaming[swept[cut:]]
        for one, other, n_objects in open_pairs:
            # Neighbouring cuts find the same seam.
            pair = int(clusters[one]), int(clusters[other])
            first, latest = last_seen.get(pair, (cut, -1))
            first = first if latest > span.start else cut
            last_seen[pair] = first, cut
            if n_objects >= tuning.WORTH_TELLING * panel.n_objects:
                seams.setdefault((*pair, first), Seam(nodes, n_objects / panel.n_objects))
    return swept[np.argsort(order)], sorted(seams.values(), key=lambda seam: -seam.share)


def _continued(fits: Array, is_here: Array, before: Array, beyond: Array) -> tuple[Array, list[tuple[int, int, int]]]:
    """Each cluster's partner beyond the cut; and the pairs that the labels leave open, with the objects at stake.

    `fits[a, b]` is the log-likelihood of continuing `a` by `b`. Where that hardly differs, like sizes continue.
    """
    partners = best_matching(fits + np.eye(len(fits)) * tuning.SEAM_NATS / 2)[1]
    chosen = fits[:, partners] - fits[:, partners].diagonal()
    open_pairs = []
    for one, other in np.argwhere(
        np.triu((chosen + chosen.T > -tuning.SEAM_NATS) & np.outer(is_here, is_here), 1)
    ).tolist():
        pair, swapped = partners[[one, other]], partners[[other, one]]
        is_open = fits[[one, other], swapped].sum() - fits[[one, other], pair].sum() > -tuning.SEAM_NATS
        if is_open and np.diff(before[[one, other]])[0] * np.diff(beyond[pair])[0] < 0:
            partners[[one, other]] = swapped
        open_pairs.append((one, other, int(min(before[[one, other]].sum(), beyond[pair].sum()))))
    return partners, open_pairs


def _places(panel: LabelSample) -> Array:
    """Each object's mean rank of its nodes, when those are taken by overlap from a far end."""
    ranks, node = np.zeros(panel.n_nodes), 0
    for _ in range(2):
        links = np.zeros(panel.n_nodes)
        links[node] = 1
        for rank in range(panel.n_nodes):
            node = int(links.argmax())
            ranks[node] = rank
            links += panel.shared_objects[node]
            links[node] = -np.inf
    return panel.witnesses @ ranks
