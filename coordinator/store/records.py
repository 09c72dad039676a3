"""What the store holds beside a run's `Outcome`.

A stored type changes only by gaining a last field with a default, or with a migration. A test holds each to that.
"""

from datetime import datetime
from typing import Literal

import msgspec

from treevote.coordinator.topology.plan import Topology
from treevote.views.decision import MEMORY, Rule


class RunRecord(msgspec.Struct, frozen=True):
    """Only a finished run has figures. If it has an error too, it was held back, and that says why."""

    number: int
    started: datetime
    state: Literal["running", "finished", "failed"]
    method: str
    k: int | None
    n_objects: int | None
    n_nodes: int | None
    n_excluded: int | None
    seconds: float | None
    error: str | None


class RunDetails(msgspec.Struct, frozen=True):
    """What was asked for beside a run's options, and where its model and states are. Older runs have the defaults."""

    topology: Topology = Topology()
    min_nodes: int | None = None
    model_id: int | None = None  # under which the nodes keep their models
    states: list[int] | None = None  # for each cluster, its state's id; by default that is the cluster's number


class LivePlan(msgspec.Struct, frozen=True):
    """What live labelling goes by. Its windows are known by their numbers."""

    run: int
    model_id: int
    window_ms: int
    learnt: tuple[int, int]  # the first window that the run learnt from, and the one after its last
    first: int  # the first window to label
    rule: Rule
    deliver: bool
    kept_from: int  # earlier windows were pruned, or the timeline has their time in windows of another length
    seed: int = 0
    unwanted: list[str] = []  # the nodes that were given no weight
    earlier_run: int | None = None

    @property
    def first_to_rate(self) -> int:
        """The first window on whose votes the state of a kept one depends."""
        return max(self.first, self.kept_from - MEMORY)
