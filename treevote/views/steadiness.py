"""How sure one view alone is of a clustering: the support for each object's cluster, and each cluster's stability."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from treevote.numerics.arrays import Array
from treevote.numerics.k_means import nearest
from treevote.views import tuning
from treevote.views.landmarks import METHODS, Landmarks, Method
from treevote.views.pool import landmark_rows, nearest_landmarks
from treevote.views.view import View


@dataclass(frozen=True, eq=False)
class Steadiness:
    support: Array  # (n_landmarks, k): each landmark's shares of the clusters
    owners: Array  # each row's nearest landmark
    pair_shares: Array  # (k, k): the share of two clusters' pairs of objects that a resample puts together

    @classmethod
    def of(cls, view: View, codes: Array, k: int, pool: Sequence[Array], random: np.random.Generator) -> Self:
        """`codes` and the `pool` label the view's rows from 0, or with -1.

        Three things speak for a cluster, in equal parts: the pool, the resamples, and a short walk among neighbours.
        The method that is resampled (Monti and others, 2003) is the one that comes nearest to `codes`.
        """
        labelled = np.flatnonzero(codes >= 0)
        rows = labelled[landmark_rows(codes[labelled], tuning.LANDMARKS)]
        codes, spaces = codes[rows], view.spaces()
        marks = [Landmarks(points[rows], random, k, k) for points in spaces]
        place, method = _likest(marks, codes, k)
        points, resamples = marks[place].points, []
        for _ in range(tuning.RESAMPLES):
            kept = random.permutation(points)[: max(int(tuning.RESAMPLED_SHARE * len(rows)), k)]
            landmarks = Landmarks(kept, random, k, k)
            found = method(landmarks, k) if len(landmarks.distinct) > k else landmarks.by_k_means(k)
            resamples.append(found[nearest(points, kept)])
        parts = [np.mean([_votes(each, codes, k) for each in resamples], axis=0), marks[place].walk(np.eye(k)[codes])]
        if pool:
            parts.append(np.mean([_votes(each[rows], codes, k) for each in pool], axis=0))
        return cls(np.mean(parts, axis=0), nearest_landmarks(spaces[place], rows), pair_shares(resamples, codes, k))


def pair_shares(clusterings: Sequence[Array], codes: Array, k: int) -> Array:
    """For each two of the `k` clusters of `codes`, the share of their pairs of objects that a clustering joins.

    It is the consensus matrix averaged over blocks, found from contingency tables with no matrix of objects.
    """
    sizes, tables = np.bincount(codes, minlength=k), [_table(each, codes, k) for each in clusterings]
    joined = np.mean([table.T @ table for table in tables], axis=0) - np.diag(sizes)
    pairs = np.outer(sizes, sizes) - np.diag(sizes)
    return np.where(pairs > 0, joined / np.maximum(pairs, 1), np.eye(k))


def _likest(marks: Sequence[Landmarks], codes: Array, k: int) -> tuple[int, Method]:
    """The space, by its place, and the method whose cut is most like `codes`."""
    likeness: dict[tuple[int, Method], int] = {}
    for method in METHODS:
        for place, landmarks in enumerate(marks):
            table = _table(method(landmarks, min(k, len(landmarks.distinct))), codes, k)
            likeness[place, method] = table.max(axis=0).sum() + table.max(axis=1).sum()
            if likeness[place, method] == 2 * len(codes):
                return place, method
    return max(likeness, key=likeness.__getitem__)


def _votes(found: Array, codes: Array, k: int) -> Array:
    """For each object, how the objects of its cluster in `found` are shared among the clusters of `codes`."""
    table = _table(found, codes, k)
    return (table / np.maximum(table.sum(axis=1, keepdims=True), 1))[found]


def _table(found: Array, codes: Array, k: int) -> Array:
    return np.bincount(found * k + codes, minlength=k * (found.max() + 1)).reshape(-1, k)
