"""What a node with measurements holds during a run. Everything here is NumPy, so a daemon can keep it."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from treevote.ensemble.clustering import DIGEST_BYTES, MISSING, Array, Clustering, canonical
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.ensemble.one_thread import one_thread
from treevote.errors import InputError
from treevote.limits import MAX_CLUSTERS
from treevote.views.choose_k import Levels
from treevote.views.clusterers import Algorithm, cluster_view
from treevote.views.features import Features
from treevote.views.pool import Member
from treevote.views.view import View, measured_rows

MAX_CLUSTERINGS = len(Member)


class Request(Protocol):
    @property
    def k(self) -> int | None: ...

    @property
    def seed(self) -> int: ...


@dataclass(frozen=True, kw_only=True)
class ViewHolding(Holding):
    """`rows[i]` is object `i`'s row of the view, or -1. `others` label the same objects as `clustering`."""

    view: View
    rows: Array
    others: tuple[Clustering, ...] = ()
    levels: Levels = field(default_factory=lambda: Levels({}))  # where the node chose its own count

    @property
    def others_digest(self) -> bytes:
        if not self.others:
            return b""
        return hashlib.sha256(b"".join(each.digest for each in self.others)).digest()[:DIGEST_BYTES]

    def spread(self, positions: Array, ids: Ids) -> Self:
        rows = np.full(len(ids), -1, self.rows.dtype)
        rows[positions] = self.rows
        others = tuple(each.spread(positions, len(ids)) for each in self.others)
        return replace(super().spread(positions, ids), rows=rows, others=others)

    def only(self, wanted: Array) -> Self:
        others = tuple(Clustering(each.labels[wanted], each.n_clusters) for each in self.others)
        return replace(super().only(wanted), rows=self.rows[wanted], others=others)


def holding_of(
    features: Features,
    algorithm: Algorithm | str,
    n_clusters: int | None,
    request: Request,
    share_means: bool = False,
) -> Holding:
    """A node's clusterings of its features.

    `n_clusters` is the node's own choice, which comes before the run's `k`. No error repeats a measurement.
    """
    n_clusters = n_clusters or request.k
    _check_enough(len(measured_rows(features.values)), n_clusters)
    with one_thread():
        view, objects = View.of(features, request.seed, share_means)
        pool = cluster_view(view, features.values, objects, Algorithm(algorithm), n_clusters, request.seed)
    rows = np.full(features.values.shape[0], -1, np.int32)
    rows[objects] = np.arange(len(objects))
    try:
        first, *others = (canonical(np.r_[codes + 1, MISSING][rows]) for codes in pool.members)
    except InputError as error:
        raise InputError("The clustering cannot be used: {error}.", error=error) from None
    return ViewHolding(first, features.ids, view=view, rows=rows, others=tuple(others), levels=pool.levels)


def _check_enough(n_rows: int, n_clusters: int | None) -> None:
    if n_clusters is not None and not 1 <= n_clusters <= MAX_CLUSTERS:
        raise InputError("The number of clusters must be from 1 to {most}, not {k}.", most=MAX_CLUSTERS, k=n_clusters)
    if n_rows < (n_clusters or 2):
        raise InputError("Only {n} objects have measurements, too few for {k} clusters.", n=n_rows, k=n_clusters or 2)
