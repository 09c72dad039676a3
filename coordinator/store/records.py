"""The forms in which things are stored. They change only by gaining a field with a default, or with a migration."""

from datetime import datetime
from typing import Literal, TypeVar

import msgspec

from treevote.ensemble.clustering import Array
from treevote.views.decision import MEMORY, Rule
from treevote.views.features import Figure

Target = TypeVar("Target")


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


class _Record(msgspec.Struct, frozen=True, eq=False):
    """Stored as a map, by its fields' names."""


class _Row(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """Stored as a list, in its fields' order."""


class StoredAddress(_Row, frozen=True):
    host: str
    port: int


class StoredData(_Row, frozen=True):
    can_vote: bool
    words: str
    is_relay: bool = False


class StoredMember(_Row, frozen=True):
    address: StoredAddress
    data: StoredData | None


class StoredPeriod(_Row, frozen=True):
    window_ms: int
    since_ms: int | None
    until_ms: int | None
    also: tuple[tuple[int, int], ...] = ()


class StoredOptions(_Record, frozen=True):
    k: int | None
    method: str
    seed: int
    weights: dict[str, float] | None
    metric: str
    eta: float
    dimensions: int | None
    deliver: bool
    certify: bool
    exact: bool
    explain: bool
    min_nodes: int
    period: StoredPeriod | None = None


class StoredIds(_Row, frozen=True):
    lengths: list[int]
    counts: list[int]
    text: Array


class StoredTally(_Row, frozen=True):
    n_clusters: int
    lengths: Array
    columns: Array
    votes: Array


class StoredNode(_Record, frozen=True):
    name: str
    clusters: int
    labelled: int
    agreement: float | None
    odd: bool
    table: Array | None


class StoredExclusion(_Record, frozen=True):
    name: str
    reason: str


class StoredEvidence(_Record, frozen=True):
    k: int
    agreement: float


class StoredCertificate(_Record, frozen=True):
    metric: str
    objective: int | float
    lower_bound: int | float
    proof: str
    max_clusters: int | None
    has_missing: bool
    n_left_out: int
    n_groups: int
    epsilon: float


class StoredLink(_Record, frozen=True):
    node: str
    parent: str | None
    down_bytes: dict[str, int]
    up_bytes: dict[str, int]


class StoredTraffic(_Record, frozen=True):
    links: list[StoredLink]
    control_bytes: int
    rounds: dict[str, int]


class StoredMeans(_Record, frozen=True):
    node: str
    columns: list[str]
    values: list[list[float | None]]


class StoredTrait(_Row, frozen=True):
    cluster: int
    node: str
    feature: str
    figure: Figure
    rank: int


class StoredOutcome(_Record, frozen=True):
    options: StoredOptions
    ids: StoredIds | None
    labels: Array
    clusters: list[int]
    columns: list[int]
    tally: StoredTally
    nodes: list[StoredNode]
    excluded: list[StoredExclusion]
    objective: int | float | None
    evidence: list[StoredEvidence]
    notes: list[str]
    certificate: StoredCertificate | None
    traffic: StoredTraffic | None
    seconds: float
    names: dict[int, str] = {}
    usual_votes: int = 0
    voters: Array | None = None
    other_levels: list[int] = []
    pair_shares: list[list[float]] | None = None
    structure: bool | None = None
    means: list[StoredMeans] = []
    rule: Rule | None = None
    held_out: float | None = None
    traits: list[StoredTrait] = []


class StoredTopology(_Record, frozen=True):
    kind: str = "fanout"
    layout: dict[str, tuple[float, ...]] | None = None
    radius: float | None = None
    links: list[tuple[str, str]] | None = None
    root: str | None = None


class RunDetails(_Record, frozen=True):
    """What was asked for beside a run's options, and where its model and states are. Older runs have the defaults."""

    topology: StoredTopology = StoredTopology()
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


def converted(value: object, kind: type[Target]) -> Target:
    """A live value as its record, or a record as its live value, field by field."""
    return msgspec.convert(value, kind, from_attributes=True, dec_hook=lambda _, array: array)
