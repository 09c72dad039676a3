"""Objects that every node labels alike, taken as one. No consensus has a reason to part them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.ensemble.clustering import MISSING, Array, Clustering, canonical
from treevote.errors import InputError
from treevote.phrases import counted


@dataclass(frozen=True, eq=False)
class Patterns:
    """The distinct ways that objects are labelled, in order of first object.

    `labels` has shape (n_nodes, n_patterns). `of_object` is -1 for an object that no node labelled.
    """

    labels: Array
    counts: Array
    first_object: Array
    of_object: Array

    @classmethod
    def of(cls, clusterings: Sequence[Clustering]) -> Self:
        labels = np.stack([each.labels for each in clusterings])
        labelled = np.flatnonzero(labels.any(axis=0))
        rows = np.ascontiguousarray(labels.T[labelled]).view(f"V{len(labels) * labels.itemsize}").ravel()
        _, first, inverse, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
        order = np.argsort(first)
        of_object = np.full(labels.shape[1], -1)
        of_object[labelled] = np.argsort(order)[inverse]
        first_object = labelled[first[order]]
        return cls(labels.take(first_object, axis=1), counts[order], first_object, of_object)

    def __len__(self) -> int:
        return len(self.counts)

    def check_can_fill(self, k: int) -> None:
        if k > len(self):
            raise too_many_clusters(k, len(self))

    def clustering(self, clusters: Array) -> Clustering:
        """The clustering of the objects, given each pattern's cluster from 0."""
        return canonical(np.append(clusters + 1, MISSING)[self.of_object])


def too_many_clusters(k: int, n_groups: int) -> InputError:
    return InputError(
        f"The ensemble cannot tell {k:,} clusters apart: the objects fall into {counted(n_groups, 'group')} "
        f"that no node divides. Ask for at most {n_groups:,}."
    )
