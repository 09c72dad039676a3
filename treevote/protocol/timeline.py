"""Windows of time with their states: one at a time, and many as columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec

from treevote.ensemble.clustering import Array

# In place of a cluster's number.
UNDECIDED, UNFAMILIAR = -1, -2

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
        spec = "milliseconds" if self.length_ms % 1000 else "seconds"
        return (_EPOCH + timedelta(milliseconds=self.start_ms)).isoformat(timespec=spec) + "Z"

    @property
    def title(self) -> str | None:
        """What a table's column of names shows."""
        return "unfamiliar" if self.unfamiliar else self.name

    @property
    def is_decided(self) -> bool:
        return self.cluster is not None or self.unfamiliar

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
