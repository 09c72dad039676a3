"""One node's labels in canonical form.

Clusters count from 1 in order of first appearance, and `MISSING` is 0. So two clusterings that differ only in
their names are equal byte for byte, and a label indexes a table whose row 0 says what a missing label does.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treevote.errors import InputError
from treevote.limits import MAX_CLUSTERS
from treevote.numerics.arrays import Array as Array

MISSING = 0
DIGEST_BYTES = 12
# From this many objects on, it pays to look up two labels of a byte each as one number.
_PAIRED_OBJECTS = 32_768


@dataclass(frozen=True, eq=False)
class Clustering:
    """`labels` has shape (n_objects,) and holds `MISSING` or 1 to `n_clusters`. Build one with `canonical`."""

    labels: Array
    n_clusters: int

    @property
    def n_objects(self) -> int:
        return len(self.labels)

    @cached_property
    def n_labelled(self) -> int:
        return int(np.count_nonzero(self.labels))

    @cached_property
    def digest(self) -> bytes:
        little_endian = np.ascontiguousarray(self.labels, self.labels.dtype.newbyteorder("<"))
        return hashlib.sha256(little_endian.data).digest()[:DIGEST_BYTES]

    def spread(self, positions: Array, n_objects: int) -> "Clustering":
        """The same labels at the ascending `positions` of a longer list of objects."""
        labels = np.zeros(n_objects, self.labels.dtype)
        labels[positions] = self.labels
        return Clustering(labels, self.n_clusters)


def canonical(codes: Array, missing: int | None = MISSING) -> Clustering:
    """Renumber small non-negative integers by first appearance. The code `missing` becomes `MISSING`."""
    n_codes = int(codes.max(initial=0)) + 1
    renaming = np.zeros(n_codes, np.int64)
    # The first few objects nearly always show every cluster, which saves a sort of all the others.
    seen = first_appearances(codes[:1024], missing)
    renaming[seen] = np.arange(1, len(seen) + 1)
    labels = rename(codes, renaming)
    if len(seen) + (missing is not None and missing < n_codes) < n_codes and not labels.all():
        late = first_appearances(
            codes[labels == MISSING if missing is None else (labels == MISSING) & (codes != missing)], None
        )
        if len(late):
            renaming[late] = np.arange(len(seen) + 1, len(seen) + len(late) + 1)
            labels = rename(codes, renaming)
    n_clusters = int(renaming.max())
    if n_clusters > MAX_CLUSTERS:
        raise InputError(f"it has {n_clusters:,} clusters, and the limit is {MAX_CLUSTERS:,}")
    return Clustering(labels, n_clusters)


def rename(labels: Array, renaming: Array) -> Array:
    """`renaming[labels]`, in the narrowest unsigned type that holds `renaming`."""
    dtype = np.min_scalar_type(int(renaming.max(initial=0)))
    if labels.dtype == dtype == np.uint8 and labels.ndim == 1 and len(labels) >= _PAIRED_OBJECTS:
        return _rename_in_pairs(np.ascontiguousarray(labels), renaming[:256].astype(np.uint8))
    return renaming.astype(dtype).take(labels)


def _rename_in_pairs(labels: Array, renaming: Array) -> Array:
    wide = np.zeros(256, np.uint16)
    wide[: len(renaming)] = renaming
    table = (wide[: len(renaming), None] * np.uint16(256) + wide).ravel()
    renamed, even = np.empty_like(labels), len(labels) & ~1
    table.take(labels[:even].view(np.uint16), out=renamed[:even].view(np.uint16), mode="wrap")
    renamed[-1] = renaming[labels[-1]]
    return renamed


def first_appearances(codes: Array, missing: int | None) -> Array:
    """The codes that occur, other than `missing`, in the order in which they first do."""
    first = np.full(int(codes.max(initial=0)) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    if missing is not None and missing < len(first):
        first[missing] = len(codes)
    return first.argsort()[: np.count_nonzero(first < len(codes))]


def with_every_cluster(labels: Array, known: Array, k: int) -> Array:
    """The labels, where each of the `k` clusters that has no object takes back those that `known` gives it."""
    # A cluster that has taken its objects back keeps them, but may have emptied another.
    for _ in range(k):
        if not len(empty := np.flatnonzero(np.bincount(labels, minlength=k + 1)[1:] == 0)):
            break
        labels = np.where(np.isin(known, empty + 1), known, labels)
    return labels
