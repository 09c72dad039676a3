"""One node's labels in canonical form.

Clusters count from 1 in order of first appearance, and `MISSING` is 0. So two clusterings that differ only in
their names are equal byte for byte, and a label indexes a table whose row 0 says what a missing label does.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xxhash import xxh3_128_digest

from treevote.errors import InputError
from treevote.limits import MAX_CLUSTERS
from treevote.numerics.arrays import Array as Array

MISSING = 0
DIGEST_BYTES = 12
# The first so many objects nearly always show every cluster, which saves a search of all the others.
_HEAD_OBJECTS = 1_024
# Up to so many codes, a search for each beats one pass that notes all.
_FEW_CODES = 32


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
        """It tells copies from other clusterings. A node may claim any digest, so it need not resist forgery."""
        little_endian = np.ascontiguousarray(self.labels, self.labels.dtype.newbyteorder("<"))
        return xxh3_128_digest(little_endian.data)[:DIGEST_BYTES]

    def spread(self, positions: Array, n_objects: int) -> "Clustering":
        """The same labels at the ascending `positions` of a longer list of objects."""
        labels = np.zeros(n_objects, self.labels.dtype)
        labels[positions] = self.labels
        return Clustering(labels, self.n_clusters)


def canonical(codes: Array, missing: int | None = MISSING) -> Clustering:
    """Renumber small non-negative integers by first appearance. The code `missing` becomes `MISSING`."""
    n_codes = int(codes.max(initial=0)) + 1
    renaming = np.zeros(n_codes, np.int64)
    seen = first_appearances(codes[:_HEAD_OBJECTS], missing)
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
    if labels.dtype == dtype == np.uint8:
        # Twice as fast as `take`, which first widens every label.
        table = renaming[:256].astype(np.uint8).tobytes().ljust(256, b"\0")
        return np.frombuffer(bytearray(labels.data).translate(table), np.uint8).reshape(labels.shape)
    return renaming.astype(dtype).take(labels)


def first_appearances(codes: Array, missing: int | None) -> Array:
    """The codes that occur, other than `missing`, in the order in which they first do."""
    n_codes = int(codes.max(initial=0)) + 1
    if codes.dtype == np.uint8 and n_codes <= _FEW_CODES:
        find = codes.tobytes().find
        return np.array(sorted((code for code in range(n_codes) if code != missing and find(code) >= 0), key=find), int)
    first = np.full(n_codes, len(codes))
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
