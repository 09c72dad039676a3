"""Integer sums of votes. Every accumulator is sized from its largest possible sum."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Self

import msgspec
import numpy as np

from treevote.ensemble.clustering import MISSING, Array, Clustering
from treevote.ensemble.matching import contingency
from treevote.ensemble.voting.ballot import Ballot, many_to_one
from treevote.numerics.arrays import blocks as blocks

# Above this many clusters, adding one cell per vote beats adding a whole row.
_WIDE = 48
# Objects added at a time, so that the sums stay in the processor's cache.
_STRIDE = 16_384


class Vote(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """One node's labels for a block of objects, with what they count for."""

    labels: Array
    ballot: Ballot
    weight: int


class SparseTally(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """The non-zero cells of a tally, row by row: object `i` has `lengths[i]` of the `columns` and `votes`."""

    n_clusters: int
    lengths: Array
    columns: Array
    votes: Array

    @classmethod
    def of(cls, tally: Array) -> Self:
        """From a dense tally of non-negative integers, shape (n_objects, n_clusters)."""
        n_clusters = tally.shape[1]
        voted, narrow = tally != 0, np.min_scalar_type(n_clusters)
        cells = np.flatnonzero(voted)
        columns = np.tile(np.arange(n_clusters, dtype=narrow), len(tally)).take(cells)
        lengths = np.einsum("ij->i", voted.view(np.uint8), dtype=narrow)
        return cls(n_clusters, lengths, columns, tally.take(cells))

    @classmethod
    def of_votes(cls, votes: Sequence[Vote], n_objects: int, n_clusters: int) -> Self:
        if not votes or _are_split(votes) or not is_sparse(len(votes), n_clusters):
            return cls.of(add_votes(votes, n_objects, n_clusters))
        from scipy.sparse import csr_array

        choices = np.stack([vote.ballot.choice.take(vote.labels) for vote in votes], axis=1)
        weights = np.array([vote.weight for vote in votes], np.min_scalar_type(sum(vote.weight for vote in votes)))
        cells = (weights * (choices != MISSING)).ravel(), choices.ravel(), np.arange(n_objects + 1) * len(votes)
        tally = csr_array(cells, (n_objects, n_clusters + 1))
        tally.sum_duplicates()
        tally.eliminate_zeros()
        narrow = np.min_scalar_type(n_clusters)
        return cls(n_clusters, np.diff(tally.indptr).astype(narrow), (tally.indices - 1).astype(narrow), tally.data)

    @classmethod
    def undisputed(cls, clustering: Clustering) -> Self:
        """One vote for each object's own cluster. Every object must have one."""
        ones = np.ones(clustering.n_objects, np.uint8)
        return cls(clustering.n_clusters, ones, clustering.labels - 1, ones)

    @classmethod
    def stack(cls, blocks: Sequence["SparseTally"]) -> Self:
        parts = zip(*((block.lengths, block.columns, block.votes) for block in blocks), strict=True)
        return cls(blocks[0].n_clusters, *map(np.concatenate, parts))

    def per_object(self, reduction: np.ufunc, cells: Array) -> Array:
        """A value per cell, reduced to one per object: 0 for an object with no vote."""
        values, voted = np.zeros(len(self.lengths), np.int64), self.lengths != 0
        starts = np.cumsum(self.lengths, dtype=np.intp) - self.lengths
        values[voted] = reduction.reduceat(cells, starts[voted], dtype=np.int64)
        return values

    def winners(self) -> Array:
        """Each object's cluster from 1, or `MISSING` if it has no vote. Ties go to the earlier cluster."""
        ranks = self.per_object(
            np.maximum, self.votes * np.int64(self.n_clusters) + (self.n_clusters - 1 - self.columns)
        )
        return np.where(ranks > 0, self.n_clusters - ranks % self.n_clusters, MISSING)

    def parts(self, width: int | None = None) -> Iterator[tuple[slice, "SparseTally"]]:
        """The tally, a block of objects at a time, with room for `width` cells each: by default, the longest row's."""
        first = 0
        for block in blocks(len(self.lengths), 4 * (width or int(self.lengths.max()))):
            cells = slice(first, first + int(self.lengths[block].sum()))
            yield block, SparseTally(self.n_clusters, self.lengths[block], self.columns[cells], self.votes[cells])
            first = cells.stop

    def dense_blocks(self) -> Iterator[tuple[slice, Array]]:
        """The dense tally, a block of objects at a time."""
        for block, part in self.parts(self.n_clusters):
            tally = np.zeros((len(part.lengths), self.n_clusters), self.votes.dtype)
            row_starts = np.repeat(np.arange(len(tally), dtype=np.int32) * self.n_clusters, part.lengths)
            tally.ravel()[row_starts + part.columns] = part.votes
            yield block, tally


def is_sparse(n_votes: int, n_clusters: int) -> bool:
    """Whether so few votes would leave a tally so empty that a dense one wastes time."""
    return n_clusters > 16 * n_votes


def tally_blocks(n_objects: int, n_votes: int, n_clusters: int) -> Iterator[slice]:
    width = 4 * n_votes if is_sparse(n_votes, n_clusters) else n_clusters
    # Every block carries the ballots again, so those of a wide tally are allowed to be larger.
    return blocks(n_objects, min(width, max(32, width // 16)))


def add_votes(votes: Sequence[Vote], n_objects: int, n_clusters: int) -> Array:
    """The tally, shape (n_objects, n_clusters)."""
    if n_clusters <= _WIDE or _are_split(votes):
        tables = [vote.ballot.votes(n_clusters).astype(np.uint16) * vote.weight for vote in votes]
        return add_rows([vote.labels for vote in votes], tables, (n_objects, n_clusters))
    tally = np.zeros((n_objects, n_clusters + 1), np.min_scalar_type(sum(vote.weight for vote in votes)))
    row_starts = np.arange(n_objects) * (n_clusters + 1)
    for vote in votes:
        tally.ravel()[row_starts + vote.ballot.choice.take(vote.labels)] += vote.weight
    return tally[:, 1:]


def add_rows(labels: Sequence[Array], tables: Sequence[Array], shape: tuple[int, int]) -> Array:
    """The sum over nodes of `table[labels]`, for tables of non-negative integers."""
    n_objects, width = shape
    peaks = [int(table.max(initial=0)) for table in tables]
    total = np.zeros(shape, np.min_scalar_type(sum(peaks)))
    # Sums are kept in bytes for as long as they cannot overflow, in rows of a width that `take` copies fastest.
    dtype = np.dtype(np.uint8) if 16 * max(peaks, default=0) <= 255 else total.dtype
    padded = width if width > 32 else 1 << (width - 1).bit_length()
    rows = np.zeros((sum(map(len, tables)), padded), dtype)
    rows[:, :width] = np.concatenate([rows[:0, :width], *tables])
    lookups = list(_paired(labels, [rows[start:stop] for start, stop in pairwise([0, *accumulate(map(len, tables))])]))
    batch = max(1, np.iinfo(dtype).max // max(1, 2 * max(peaks, default=0))) if dtype != total.dtype else len(lookups)
    for start in range(0, n_objects, _STRIDE):
        stretch = slice(start, start + _STRIDE)
        for first in range(0, len(lookups), max(batch, 1)):
            partial = np.zeros((len(total[stretch]), padded), dtype)
            for table, high, radix, low in lookups[first : first + batch]:
                index = high[stretch] if low is None else high[stretch].astype(np.uint16) * radix + low[stretch]
                partial += table.take(index, axis=0)
            total[stretch] += partial[:, :width]
    return total


def tally_toward(consensus: Clustering, clusterings: Sequence[Clustering], weights: Sequence[int]) -> SparseTally:
    """The many-to-one votes of gathered clusterings for a consensus that was found some other way."""
    ballots = [many_to_one(contingency(clustering, consensus)) for clustering in clusterings]
    return tally_all([each.labels for each in clusterings], ballots, weights, consensus.n_clusters)


def tally_all(labels: Sequence[Array], ballots: Sequence[Ballot], weights: Sequence[int], k: int) -> SparseTally:
    """The tally of labels that are all at hand."""
    tallies = []
    for block in tally_blocks(len(labels[0]), len(labels), k):
        votes = [Vote(own[block], ballot, weight) for own, ballot, weight in zip(labels, ballots, weights, strict=True)]
        tallies.append(SparseTally.of_votes(votes, block.stop - block.start, k))
    return SparseTally.stack(tallies)


def _are_split(votes: Sequence[Vote]) -> bool:
    return any(vote.ballot.shares is not None for vote in votes)


def _paired(labels: Sequence[Array], tables: Sequence[Array]) -> Iterator[tuple[Array, Array, int, Array | None]]:
    """Join two nodes' tables into one where it stays small, which halves the lookups."""
    node = 0
    while node < len(tables):
        pair = tables[node : node + 2]
        if len(pair) == 2 and len(pair[0]) * pair[1].size <= min(16_384, len(labels[node])):
            joint = (pair[0][:, None] + pair[1][None]).reshape(-1, pair[0].shape[1])
            yield joint, labels[node], len(pair[1]), labels[node + 1]
            node += 2
        else:
            yield pair[0], labels[node], 0, None
            node += 1
