"""The few objects that the report names: the most typical of each cluster, and those in most doubt."""

from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.protocol.outcome import Outcome


@dataclass(frozen=True)
class Doubt:
    position: int
    cluster: int
    confidence: float
    rival: int | None  # the other cluster with the most votes
    rival_share: float


def most_typical(outcome: Outcome, confidence: Array, n_each: int) -> dict[int, list[int]]:
    """Positions of objects, by cluster number.

    Confidence alone would favour an object that a single node saw, so it is multiplied by the votes behind it.
    """
    n_votes = np.concatenate([part.per_object(np.add, part.votes) for _, part in outcome.tally.parts()])
    support = confidence**2 * n_votes
    by_cluster = np.argsort(outcome.labels, kind="stable")
    groups = np.split(by_cluster, np.searchsorted(outcome.labels[by_cluster], outcome.clusters))[1:]
    return {
        number: members[np.argsort(-support[members], kind="stable")[:n_each]].tolist()
        for number, members in zip(outcome.clusters, groups, strict=True)
    }


def most_doubtful(outcome: Outcome, confidence: Array, n_objects: int) -> list[Doubt]:
    tally, doubts = outcome.tally, []
    disputed = np.flatnonzero(confidence < 1)
    ends = np.cumsum(tally.lengths, dtype=np.int64)
    for position in disputed[np.argsort(confidence[disputed], kind="stable")[:n_objects]].tolist():
        cells = slice(ends[position] - tally.lengths[position], ends[position])
        votes = np.bincount(tally.columns[cells], tally.votes[cells], tally.n_clusters)[outcome.columns]
        shares = votes / max(votes.sum(), 1)
        cluster = int(outcome.labels[position])
        shares[outcome.clusters.index(cluster)] = 0
        rival = outcome.clusters[shares.argmax()] if shares.any() else None
        doubts.append(Doubt(position, cluster, float(confidence[position]), rival, float(shares.max())))
    return doubts
