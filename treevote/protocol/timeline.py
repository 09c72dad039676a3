"""Windows of time with their states: one at a time, many as columns, and stretches that a person has named."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import window_ids
from treevote.errors import InputError
from treevote.limits import MAX_OBJECTS
from treevote.protocol.job import Numbering
from treevote.views.decision import UNFAMILIAR

_EPOCH = datetime(1970, 1, 1)


class Window(msgspec.Struct, frozen=True):
    """One row of the timeline. It has no cluster while it is unfamiliar, or has fewer voters than the quorum."""

    start_ms: int
    length_ms: int
    cluster: int | None
    name: str | None
    confidence: float | None
    voters: int
    unfamiliar: bool = False

    @classmethod
    def of(
        cls, start_ms: int, length_ms: int, code: int, confidence: float, voters: int, names: Mapping[int, str]
    ) -> "Window":
        """`code` is a cluster's number, `UNDECIDED` or `UNFAMILIAR`."""
        if code < 0:
            return cls(start_ms, length_ms, None, None, None, voters, code == UNFAMILIAR)
        return cls(start_ms, length_ms, code, names.get(code), round(confidence, 4), voters)

    @property
    def id(self) -> str:
        return time_text(self.start_ms, "milliseconds" if self.length_ms % 1000 else "seconds")

    @property
    def title(self) -> str | None:
        """What a table's column of names shows."""
        return "unfamiliar" if self.unfamiliar else self.name

    @property
    def is_decided(self) -> bool:
        return self.cluster is not None or self.unfamiliar

    def is_like(self, other: "Window | None") -> bool:
        """Whether both have the same state. States that share a name count as one."""
        return other is not None and self.title == other.title and (bool(self.name) or self.cluster == other.cluster)

    def summary(self) -> dict[str, Any]:
        """The timeline's keys, as `--json`, MQTT and a node's file have them."""
        return {"id": self.id} | {
            key: getattr(self, key) for key in ("cluster", "name", "confidence", "voters", "unfamiliar")
        }


@dataclass(frozen=True, eq=False)
class Timeline:
    """Columns with a row per window, in order of time. `clusters` may also hold `UNDECIDED` and `UNFAMILIAR`."""

    starts_ms: Array
    lengths_ms: Array
    clusters: Array
    confidence: Array  # 0 where there is no cluster
    voters: Array
    names: Mapping[int, str]

    def __len__(self) -> int:
        return len(self.starts_ms)

    def __iter__(self) -> Iterator[Window]:
        columns = self.starts_ms, self.lengths_ms, self.clusters, self.confidence, self.voters
        for start, length, code, confidence, voters in zip(*(column.tolist() for column in columns), strict=True):
            yield Window.of(start, length, code, confidence, voters, self.names)

    def only(self, rows: Array) -> "Timeline":
        return replace(self, **{name: column[rows] for name, column in vars(self).items() if name != "names"})

    def merged(self) -> "Timeline":
        """The timeline in which states that share a name all have the lowest of their numbers."""
        numbers, places = np.unique(self.clusters, return_inverse=True)
        return replace(self, clusters=np.array(namesakes(numbers.tolist(), self.names), np.int64)[places])


class Example(msgspec.Struct, frozen=True):
    """A stretch of time whose state a person knows."""

    name: str
    since_ms: int
    until_ms: int


def namesakes(numbers: Sequence[int], names: Mapping[int, str]) -> list[int]:
    """For each state, the lowest number that has its name. A state with no name stands alone."""
    lowest = {name: number for number, name in sorted(names.items(), reverse=True)}
    return [lowest[names[number]] if number in names else number for number in numbers]


def example_windows(examples: Sequence[Example], window_ms: int) -> Numbering:
    """The windows whose middle lies in a stretch, with the names numbered from 0 in the order of their first use.

    A stretch too short for that has the window around its own middle. Where stretches overlap, the last one counts.
    """
    names = {name: number for number, name in enumerate(dict.fromkeys(each.name for each in examples))}
    edges = np.array([(each.since_ms, each.until_ms) for each in examples], np.int64).reshape(-1, 2)
    firsts, stops = -((window_ms // 2 - edges.T) // window_ms)
    firsts, counts = np.where(stops > firsts, firsts, edges.sum(axis=1) // 2 // window_ms), (stops - firsts).clip(1)
    if counts.sum() > MAX_OBJECTS:
        raise InputError(f"The examples cover {counts.sum():,} windows, and the limit is {MAX_OBJECTS:,}.")
    numbers = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    clusters = np.repeat(np.array([names[each.name] for each in examples], np.int64), counts)
    numbers, last = np.unique(numbers[::-1], return_index=True)
    return Numbering(window_ids(numbers, window_ms), clusters[::-1][last], dict(enumerate(names)))


def time_text(at_ms: int, precision: str = "seconds") -> str:
    """A time in UTC, written as a window's id is."""
    return (_EPOCH + timedelta(milliseconds=at_ms)).isoformat(timespec=precision) + "Z"
