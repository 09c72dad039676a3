"""Windows of time as objects. Window `n` starts `n` lengths after the Unix epoch, and its id is that time in UTC."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Self

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.limits import MAX_OBJECTS
from treevote.numerics.arrays import ascending_set

# Between these times a year has four digits, so ids are all of one length and sort as their windows do.
FIRST_MS, LAST_MS = -30_610_224_000_000, 253_402_300_799_999

_DAY_MS = 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def is_elapsed(*times_ms: float) -> bool:
    """Whether these times all count from a logger's start, and so have no date and no time of day.

    No clock that was set reads the 1970s. The day before them is for a zone's offset, or the time before a trigger.
    """
    return all(-_DAY_MS <= each < 3_652 * _DAY_MS for each in times_ms)


def local_time(at_ms: int, zone: tzinfo | None) -> datetime:
    """None is the machine's zone, with the offset that it had at that time."""
    # A zone must not carry a time past the last year that `datetime` has.
    return (_EPOCH + timedelta(milliseconds=min(at_ms, LAST_MS - 2 * _DAY_MS))).astimezone(zone)


def zone_name(zone: tzinfo | None, *times_ms: int) -> str:
    """The machine's zone goes by what it was called at these times, as in "CET/CEST"."""
    return str(zone or "/".join(dict.fromkeys(str(local_time(each, None).tzname()) for each in times_ms)))


def window_ids(numbers: Array, window_ms: int) -> Ids:
    """The ids of these windows, whose numbers ascend."""
    if not len(numbers):
        return Ids([], [], np.zeros(0, np.uint8))
    starts = (np.asarray(numbers, np.int64) * window_ms).astype("M8[ms]")
    unit, length = ("ms", 24) if window_ms % 1_000 else ("s", 20)
    text = starts.astype(f"M8[{unit}]").astype(f"S{length}").view(np.uint8)
    text[length - 1 :: length] = ord("Z")
    return Ids([length], [len(starts)], text)


def window_id(number: int, window_ms: int) -> str:
    return window_ids(np.array([number]), window_ms).at(0)


def window_numbers(ids: Ids, window_ms: int) -> Array:
    """The inverse of `window_ids`."""
    if not len(ids):
        return np.zeros(0, np.int64)
    [length] = ids.lengths
    starts = ids.text.reshape(-1, length)[:, :-1].copy().view(f"S{length - 1}").ravel()
    return starts.astype("M8[ms]").astype(np.int64) // window_ms


class Windows(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """A set of windows as it travels: from number `first`, `runs[0]` are in it, the next `runs[1]` are not, and so on.

    That is a range and a run-length mask, so one stray window decades from the rest costs two numbers.
    """

    first: int
    runs: Array

    @classmethod
    def of(cls, numbers: Array) -> Self:
        """From at least one number, in ascending order."""
        gaps = np.flatnonzero(np.diff(numbers) > 1)
        edges = np.column_stack([numbers[np.r_[0, gaps + 1]], numbers[np.r_[gaps, -1]] + 1]).ravel()
        return cls(int(numbers[0]), np.diff(edges))

    @classmethod
    def union(cls, many: Sequence["Windows"]) -> Self:
        return cls.of(ascending_set(*(each.numbers() for each in many)))

    def __len__(self) -> int:
        return int(self.runs[::2].sum())

    def numbers(self) -> Array:
        runs = self.runs.astype(np.int64)
        skipped = np.r_[0, np.cumsum(runs[1::2])]
        return self.first + np.arange(len(self)) + np.repeat(skipped, runs[::2])

    def is_well_formed(self, window_ms: int) -> bool:
        """Whether a set that came from a peer can be turned into ids."""
        runs = self.runs
        return bool(
            runs.ndim == 1
            and runs.dtype.kind in "iu"
            and len(runs) % 2 == 1
            and runs.min() > 0
            and runs[::2].sum(dtype=float) <= MAX_OBJECTS
            and self.first * window_ms >= FIRST_MS
            and (self.first + runs.sum(dtype=float) - 1) * window_ms <= LAST_MS
        )
