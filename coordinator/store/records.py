"""The forms in which things are stored. They change only by gaining a field with a default, or with a migration."""

from datetime import datetime
from typing import Literal, TypeVar

import msgspec

from treevote.ensemble.clustering import Array

Target = TypeVar("Target")


class RunRecord(msgspec.Struct, frozen=True):
    """Only a finished run has figures, and only a failed one an error."""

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


class LivePlan(msgspec.Struct, frozen=True):
    """What live labelling goes by. It is fixed by the run that learnt it."""

    run: int
    model_id: int
    window_ms: int
    first: int  # the number of the first window to label
    clusters: list[int]
    weights: dict[str, int]  # of the nodes that have the model
    quorum: int
    deliver: bool


def converted(value: object, kind: type[Target]) -> Target:
    """A live value as its record, or a record as its live value, field by field."""
    return msgspec.convert(value, kind, from_attributes=True, dec_hook=lambda _, array: array)
