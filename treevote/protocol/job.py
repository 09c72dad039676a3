"""What a user asks for, what a method is handed, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from treevote.choices import DEFAULT_ETA, DEFAULT_METHOD, DEFAULT_METRIC
from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.ensemble.voting.tally import SparseTally


class Numbering(msgspec.Struct, frozen=True, eq=False):
    """An earlier result: `clusters[i]` is the number of object `i` of `ids`, or -1."""

    ids: Ids | None
    clusters: Array
    names: dict[int, str] = {}  # by cluster number
    first_free: int = 0  # a new cluster's number is at least this, so that no retired number comes back
    former: Array | None = None  # for each object, a cluster that it was in and that has since vanished, or -1
    is_given: bool = True  # by the user, for whom having no object in common is a mistake
    is_held: Array | None = None  # among examples, 0 for one that only guides the run and may move; None holds all


class Period(msgspec.Struct, frozen=True, array_like=True):
    """The objects are the windows of this length that lie within these times, in milliseconds from the Unix epoch.

    A length of 0 asks for one to be chosen, which is done before any window is read.
    """

    window_ms: int
    since_ms: int | None = None
    until_ms: int | None = None
    also: tuple[tuple[int, int], ...] = ()  # further stretches, as since and until, whose windows count too


class SnapshotRequest(msgspec.Struct, frozen=True, array_like=True):
    """What a node needs to know of a run to make its clustering."""

    k: int | None = None
    seed: int = 0
    period: Period | None = None


class Options(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    k: int | None = None
    method: str = DEFAULT_METHOD
    seed: int = 0
    weights: dict[str, float] | None = None  # by node name; a node that is not listed weighs 1
    metric: str = DEFAULT_METRIC  # what `median` minimises and a certificate bounds
    eta: float = DEFAULT_ETA
    dimensions: int | None = None
    align_to: Numbering | None = None
    examples: Numbering | None = None  # objects whose state is known
    deliver: bool = False
    certify: bool = False
    exact: bool = False  # score nodes on every object, not a sample: free where there are no links
    explain: bool = False  # also fetch some nodes' contingency tables, for the report
    min_nodes: int = 1
    period: Period | None = None

    @property
    def snapshot_request(self) -> SnapshotRequest:
        return SnapshotRequest(self.k, self.seed, self.period)


@dataclass(frozen=True)
class Voter:
    index: int
    name: str
    weight: int
    n_clusters: int
    n_labelled: int
    digest: bytes
    has_view: bool = False  # it has measurements
    other_counts: Sequence[int] = ()  # the number of clusters in each further clustering that it holds
    others_digest: bytes = b""

    @property
    def digests(self) -> bytes:
        """Equal where all the clusterings of two voters are."""
        return self.digest + self.others_digest


@dataclass(frozen=True)
class Job:
    """`voters` are in canonical order, by digest and then weight; a method must not let names or indices matter.

    Some voter labelled each of the `n_objects`: the roll call has set the others aside.
    """

    options: Options
    voters: Sequence[Voter]
    n_objects: int
    numbers: Array | None = None  # each object's window number, in a run with windows

    @property
    def weights(self) -> list[int]:
        return [voter.weight for voter in self.voters]

    @property
    def median_clusters(self) -> int:
        """The nodes' median number of clusters, leaving out nodes with only one."""
        counts = sorted(voter.n_clusters for voter in self.voters if voter.n_clusters > 1) or [1]
        return counts[len(counts) // 2]


class Evidence(msgspec.Struct, frozen=True):
    """How well the best clustering found with `k` clusters matches the nodes: their mean agreement."""

    k: int
    agreement: float


@dataclass(frozen=True)
class Verdict:
    """`labels` holds 1 to `tally.n_clusters`: label `c` is the tally's column `c - 1`."""

    labels: Array
    tally: SparseTally
    evidence: Sequence[Evidence] = ()
    notes: Sequence[str] = ()
    usual_votes: int | None = None  # the votes that a typical object got; by default it is found from the tally
    other_levels: Sequence[int] = ()  # other numbers of clusters that also fit
    pair_shares: Array | None = None  # as `Outcome.coassociation`, by the tally's columns, where it was measured
    structure: bool | None = None  # whether the measurements are more clustered than noise, where that was tested
