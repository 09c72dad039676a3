"""Object ids, in the one order that every node agrees on: by length, then by UTF-8 bytes."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from treevote.ensemble.clustering import DIGEST_BYTES, Array


class Ids(msgspec.Struct, frozen=True, eq=False, array_like=True, dict=True):
    """Distinct, non-empty, sorted ids: `counts[i]` of them are `lengths[i]` bytes long, end to end in `text`."""

    lengths: list[int]
    counts: list[int]
    text: Array

    @classmethod
    def sort(cls, texts: Sequence[str]) -> tuple[Self, Array]:
        """Sort distinct, non-empty ids. The id at sorted position `i` is `texts[order[i]]`."""
        joined = "".join(texts)
        sizes = map(len, texts) if joined.isascii() else (len(text.encode()) for text in texts)
        utf8, lengths = joined.encode(), np.fromiter(sizes, np.int64, len(texts))
        offsets = np.cumsum(lengths) - lengths
        by_length = np.argsort(lengths, kind="stable")
        distinct, starts = np.unique(lengths[by_length], return_index=True)
        groups, order = {}, [by_length[:0]]
        for length, rows in zip(distinct.tolist(), np.split(by_length, starts[1:]), strict=False):
            group = np.ndarray(len(utf8) - length + 1, f"S{length}", utf8, strides=(1,))[offsets[rows]]
            by_bytes = _order_of(group)
            groups[length] = group[by_bytes]
            order.append(rows[by_bytes])
        return cls._of(groups), np.concatenate(order)

    @classmethod
    def of_rows(cls, n_objects: int) -> Self:
        """The ids of objects that have none: 0, 1, 2 and so on."""
        return cls.sort(list(map(str, range(n_objects))))[0]

    @classmethod
    def union(cls, many: Sequence["Ids"]) -> Self:
        groups: dict[int, list[Array]] = {}
        for ids in many:
            for length, _, group in ids._groups():
                groups.setdefault(length, []).append(group)
        merged = {length: np.sort(np.concatenate(groups[length]), kind="stable") for length in sorted(groups)}
        return cls._of({length: ids[np.r_[True, ids[1:] != ids[:-1]]] for length, ids in merged.items()})

    def __len__(self) -> int:
        return sum(self.counts)

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256(repr((self.lengths, self.counts)).encode())
        digest.update(self.text.data)
        return digest.digest()[:DIGEST_BYTES]

    def positions_in(self, other: "Ids") -> Array:
        """Where each of these ids stands in `other`, or -1."""
        positions = np.full(len(self), -1)
        theirs = {length: (start, group) for length, start, group in other._groups()}
        for length, start, group in self._groups():
            if length in theirs:
                their_start, their_group = theirs[length]
                found = np.searchsorted(their_group, group).clip(max=len(their_group) - 1)
                positions[start : start + len(group)] = np.where(their_group[found] == group, their_start + found, -1)
        return positions

    def texts(self) -> list[str]:
        texts: list[str] = []
        for length, _, group in self._groups():
            cells = group.view(np.uint8).reshape(-1, length)
            if cells.all():
                # Decoding them as one text is several times as fast.
                texts += np.pad(cells, ((0, 0), (0, 1))).tobytes().decode(errors="replace").split("\0")[:-1]
            else:
                texts += [text.decode(errors="replace") for text in group.view(f"V{length}").tolist()]
        return texts

    def at(self, position: int) -> str:
        _, start, group = next(each for each in self._groups() if position < each[1] + len(each[2]))
        return group[position - start :][:1].tobytes().decode(errors="replace")

    def is_well_formed(self) -> bool:
        """Whether ids that came from a peer keep this class's promises."""
        return (
            self.text.dtype == np.uint8
            and len(self.lengths) == len(self.counts)
            and min(self.lengths + self.counts, default=1) > 0
            and self.lengths == sorted(set(self.lengths))
            and self.text.shape == (sum(length * n for length, n in zip(self.lengths, self.counts, strict=True)),)
            and all((group[1:] > group[:-1]).all() for _, _, group in self._groups())
        )

    @classmethod
    def _of(cls, groups: dict[int, Array]) -> Self:
        text = np.frombuffer(b"".join(group.tobytes() for group in groups.values()), np.uint8)
        return cls(list(groups), [len(group) for group in groups.values()], text)

    def _groups(self) -> Iterator[tuple[int, int, Array]]:
        """Each length, the position of its first id, and its ids as fixed-width strings."""
        start = offset = 0
        for length, count in zip(self.lengths, self.counts, strict=True):
            yield length, start, self.text[offset : offset + length * count].view(f"S{length}")
            start, offset = start + count, offset + length * count


def _order_of(group: Array) -> Array:
    """The order of distinct strings of one width. Ids seldom differ in more bytes than make one number."""
    cells = group.view(np.uint8).reshape(len(group), -1)
    varying = np.flatnonzero((cells != cells[0]).any(axis=0))
    if len(varying) > 8:
        return np.argsort(group, kind="stable")
    words = np.zeros((len(group), 8), np.uint8)
    words[:, : len(varying)] = cells[:, varying]
    return np.argsort(words.view(">u8").ravel().astype(np.uint64))
