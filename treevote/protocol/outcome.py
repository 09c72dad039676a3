"""Everything that is known about a finished run. It is what gets stored, sent to the operator and written out."""

from collections import Counter
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from treevote.ensemble.certificates.certificate import Certificate
from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.ensemble.voting.tally import SparseTally
from treevote.limits import check_memory
from treevote.protocol.job import Evidence, Options
from treevote.views.decision import Rule
from treevote.views.features import Figure


class NodeScore(msgspec.Struct, frozen=True, eq=False):
    name: str
    clusters: int
    labelled: int
    agreement: float | None  # None if the sample holds none of its objects
    odd: bool = False  # it does not agree with the rest
    table: Array | None = None  # with `Options.explain`, for some nodes: its clusters × `Outcome.clusters`


class Exclusion(msgspec.Struct, frozen=True):
    name: str
    reason: str


class Means(msgspec.Struct, frozen=True):
    """What a node with `--share-means` tells: `values[i][j]` is the mean of `columns[j]` in `Outcome.clusters[i]`."""

    node: str
    columns: list[str]
    values: list[list[float | None]]


class Trait(msgspec.Struct, frozen=True, array_like=True):
    """A feature that tells a state from the rest: `rank` times in 100, a window of the state has the higher value."""

    cluster: int
    node: str
    feature: str
    figure: Figure
    rank: int


class Merge(msgspec.Struct, frozen=True):
    """Two groups of clusters, by their numbers, and the mean co-association between them."""

    left: list[int]
    right: list[int]
    coassociation: float


class LinkTraffic(msgspec.Struct, frozen=True):
    """The bytes, by phase, on the link from `node` to its parent. The top node's parent is the coordinator: None."""

    node: str
    parent: str | None
    down_bytes: dict[str, int]
    up_bytes: dict[str, int]

    @property
    def size_bytes(self) -> int:
        return sum(self.down_bytes.values()) + sum(self.up_bytes.values())


class Traffic(msgspec.Struct, frozen=True):
    links: list[LinkTraffic]  # in preorder
    control_bytes: int
    rounds: dict[str, int]  # how many rounds each phase took, in order

    @property
    def total_bytes(self) -> int:
        return sum(link.size_bytes for link in self.links)

    @property
    def busiest_node_bytes(self) -> int:
        """The most that one node sent and received, on its own link and its children's."""
        sizes = Counter[str]()
        for link in self.links:
            sizes.update({end: link.size_bytes for end in (link.node, link.parent) if end is not None})
        return max(sizes.values())

    @property
    def bytes_by_phase(self) -> dict[str, int]:
        sizes = dict.fromkeys(self.rounds, 0)
        for link in self.links:
            for phase, size in (*link.down_bytes.items(), *link.up_bytes.items()):
                sizes[phase] = sizes.get(phase, 0) + size
        return sizes


class Outcome(msgspec.Struct, frozen=True, kw_only=True, eq=False, dict=True):
    """Per-object arrays are in the order of `ids`."""

    options: Options
    ids: Ids | None
    labels: Array  # each object's cluster number, or -1
    clusters: list[int]  # the cluster numbers in use, ascending
    columns: list[int]  # for each of `clusters`, its column of `tally`
    tally: SparseTally
    nodes: list[NodeScore]  # the voters, by name
    excluded: list[Exclusion]
    objective: int | float | None
    evidence: list[Evidence]
    notes: list[str]  # whole sentences that the user should read: duplicates, odd nodes, chance agreement
    certificate: Certificate | None = None
    traffic: Traffic | None = None
    seconds: float = 0.0
    names: dict[int, str] = {}  # by cluster number, for those that have one
    usual_votes: int = 0  # the votes that a typical object got, or 0 if every node labelled every object
    voters: Array | None = None  # in a run with windows, how many nodes labelled each
    other_levels: list[int] = []  # other numbers of clusters that also fit
    pair_shares: list[list[float]] | None = None  # the co-association, where the method measured it
    structure: bool | None = None  # whether the measurements are more clustered than noise, where that was tested
    means: list[Means] = []
    rule: Rule | None = None  # how new objects are decided, if the run left models
    held_out: float | None = None  # the share of windows that got their state again from models that had not seen them
    traits: list[Trait] = []

    @property
    def sizes(self) -> list[int]:
        return np.bincount(np.searchsorted(self.clusters, self.labels[self.labels >= 0])).tolist()

    def memberships(self) -> Array:
        """Each object's share of the votes for each of `clusters`, shape (n_objects, n_clusters)."""
        check_memory(8 * len(self.labels) * len(self.clusters), "The table of memberships")
        shares = np.empty((len(self.labels), len(self.clusters)))
        for block, tally in self.tally.dense_blocks():
            shares[block] = self.shares(block, tally)
        return shares

    @cached_property
    def confidence(self) -> Array:
        """The votes for each object's own cluster, as a share of its votes or of `usual_votes` if those are more.

        So an object that few nodes saw ranks low. NaN where it has no cluster.
        """
        confidence, columns = np.empty(len(self.labels)), np.array(self.columns)
        in_use = np.isin(np.arange(self.tally.n_clusters), columns)
        for block, part in self.tally.parts():
            own = np.repeat(columns[np.searchsorted(self.clusters, self.labels[block])], part.lengths)
            totals = np.maximum(part.per_object(np.add, part.votes * in_use[part.columns]), self.usual_votes)
            votes = part.per_object(np.add, part.votes * (part.columns == own))
            confidence[block] = np.where(totals > 0, votes / np.maximum(totals, 1), 1 / len(columns))
        return np.where(self.labels >= 0, confidence, np.nan)

    @cached_property
    def coassociation(self) -> Array:
        """How often an object of one of `clusters` and one of another are put together, shape (k, k).

        Unless the method measured it, it is the chance that a vote for each names the same cluster.
        """
        if self.pair_shares is not None:
            return np.array(self.pair_shares)
        n_clusters, width = len(self.clusters), self.tally.n_clusters
        votes = np.zeros(n_clusters * width)
        for block, part in self.tally.parts():
            rows = np.repeat(np.searchsorted(self.clusters, self.labels[block]), part.lengths)
            # Each object counts once, however many nodes were asked about it.
            totals = np.repeat(np.maximum(part.per_object(np.add, part.votes), 1), part.lengths)
            np.add.at(votes, rows * width + part.columns, part.votes / totals)
        table = votes.reshape(n_clusters, width)
        shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1e-9)
        return shares @ shares.T

    def stability(self) -> list[float]:
        """For each of `clusters`, how often two of its objects are put together."""
        return self.coassociation.diagonal().tolist()

    def hierarchy(self) -> list[Merge]:
        """The clusters joined by average link on their co-association, the closest first. The last merge has all."""
        from scipy.cluster.hierarchy import average

        if len(self.clusters) < 2:
            return []
        groups, merges = [[cluster] for cluster in self.clusters], []
        apart = (1 - self.coassociation[np.triu_indices(len(groups), 1)]).clip(0, 1)
        for left, right, height, _ in average(apart).tolist():
            merges.append(Merge(groups[int(left)], groups[int(right)], 1 - height))
            groups.append(merges[-1].left + merges[-1].right)
        return merges

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints, with `truth` left for the caller."""
        traffic, certificate = self.traffic, self.certificate
        return {
            "method": self.options.method,
            "seed": self.options.seed,
            "k": len(self.clusters),
            "objects": len(self.labels),
            "unlabelled": int((self.labels < 0).sum()),
            "sizes": self.sizes,
            "nodes": [{"name": n.name, "clusters": n.clusters, "agreement": n.agreement} for n in self.nodes],
            "excluded": msgspec.to_builtins(self.excluded),
            "objective": self.objective,
            "seconds": round(self.seconds, 3),
            "bytes": traffic
            and {
                "total": traffic.total_bytes,
                "busiest_link": max(link.size_bytes for link in traffic.links),
                "busiest_node": traffic.busiest_node_bytes,
                "by_phase": traffic.bytes_by_phase,
                "control": traffic.control_bytes,
            },
            "truth": None,
            "certificate": certificate and certificate.summary(),
            "evidence": msgspec.to_builtins(self.evidence),
            "other_levels": self.other_levels,
            "odd_nodes": [node.name for node in self.nodes if node.odd],
            "held_out": self.held_out,
            "notes": self.notes,
        }

    def shares(self, block: slice, tally: Array) -> Array:
        """A labelled object with no vote for any cluster in use is shared evenly."""
        votes = tally[:, self.columns].astype(np.float64)
        totals = votes @ np.ones(len(self.columns))
        unvoted = totals == 0
        votes[unvoted & (self.labels[block] >= 0)] = 1 / len(self.columns)
        votes /= np.where(unvoted, 1, totals)[:, None]
        return votes
