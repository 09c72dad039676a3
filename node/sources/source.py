"""Where a node's clustering comes from. A run takes one snapshot and uses it throughout."""

from dataclasses import dataclass
from typing import Protocol

from treevote.ensemble.holdings import Holding
from treevote.errors import InputError
from treevote.protocol.job import SnapshotRequest


class Source(Protocol):
    """Picklable, so that a local fleet can hand one to each of its processes.

    An `InputError` gives the reason to abstain. The loop is never blocked, and cancelling kills any child process.
    Whatever a source says goes to the coordinator, so it never holds a measurement.
    """

    @property
    def newest_ms(self) -> int | None:
        """The time of a log's newest row that has been read."""

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        """The clustering as it is now."""

    async def check(self, fresh: bool = False) -> str:
        """A few words on the data, if the node could vote now. It costs next to nothing while they are unchanged.

        The words on a growing log may be a little behind, unless they are to be `fresh`.
        """

    def describe(self) -> str:
        """A few words on the source, such as "labels in pi-07.csv"."""


@dataclass(frozen=True)
class Fixed:
    """A clustering that is already in memory."""

    holding: Holding
    newest_ms: int | None = None

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        return self.holding

    async def check(self, fresh: bool = False) -> str:
        return sizes(self.holding)

    def describe(self) -> str:
        return "labels in memory"


class NoData:
    """The source of a node that only passes on what others send."""

    newest_ms: int | None = None

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        raise InputError("it only relays")

    async def check(self, fresh: bool = False) -> str:
        raise InputError("it only relays")

    def describe(self) -> str:
        return "no data of its own"


def sizes(holding: Holding) -> str:
    return f"{holding.clustering.n_objects:,} objects, {holding.clustering.n_clusters:,} clusters"
