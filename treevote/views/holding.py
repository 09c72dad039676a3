"""What a node with measurements holds during a run. Everything here is NumPy, so a daemon can keep it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from treevote.ensemble.clustering import DIGEST_BYTES, MISSING, Array, Clustering, canonical
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.ensemble.one_thread import one_thread
from treevote.errors import InputError
from treevote.limits import MAX_CLUSTERS
from treevote.views.clusterers import Algorithm, cluster_view
from treevote.views.features import Features
from treevote.views.view import View

MAX_CLUSTERINGS = 5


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
    values, n_clusters = np.asarray(features.values, np.float64), n_clusters or request.k
    check_enough(values, n_clusters)
    with one_thread():
        view, objects = View.of(features, request.seed, share_means)
        found = cluster_view(view, values, objects, Algorithm(algorithm), n_clusters, request.seed)
    return hold(view, objects, found, len(values), features.ids)


def check_enough(values: Array, n_clusters: int | None) -> None:
    if n_clusters is not None and not 1 <= n_clusters <= MAX_CLUSTERS:
        raise InputError(f"The number of clusters must be from 1 to {MAX_CLUSTERS:,}, not {n_clusters:,}.")
    n_rows = np.count_nonzero(~np.isnan(values).all(axis=1))
    if n_rows < (n_clusters or 2):
        raise InputError(f"Only {n_rows:,} objects have measurements, too few for {n_clusters or 2:,} clusters.")


def hold(view: View, objects: Array, found: Sequence[Array], n_objects: int, ids: Ids | None) -> ViewHolding:
    """From clusterings of the view's rows, as codes from 0 or -1, where row `i` is object `objects[i]`."""
    rows = np.full(n_objects, -1, np.int32)
    rows[objects] = np.arange(len(objects))
    try:
        first, *others = (canonical(np.r_[codes + 1, MISSING][rows]) for codes in found)
    except InputError as error:
        raise InputError(f"The clustering cannot be used: {error}.") from None
    return ViewHolding(first, ids, view=view, rows=rows, others=tuple(others))
