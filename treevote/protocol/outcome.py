"""Everything that is known about a finished run. It is what gets stored, sent to the operator and written out."""

from typing import Any

import msgspec
import numpy as np

from treevote.ensemble.certificates.certificate import Certificate
from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.ensemble.voting.tally import SparseTally
from treevote.limits import check_memory
from treevote.protocol.job import Evidence, Options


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
    def bytes_by_phase(self) -> dict[str, int]:
        sizes = dict.fromkeys(self.rounds, 0)
        for link in self.links:
            for phase, size in (*link.down_bytes.items(), *link.up_bytes.items()):
                sizes[phase] = sizes.get(phase, 0) + size
        return sizes


class Outcome(msgspec.Struct, frozen=True, kw_only=True, eq=False):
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

    @property
    def sizes(self) -> list[int]:
        return np.bincount(np.searchsorted(self.clusters, self.labels[self.labels >= 0])).tolist()

    def memberships(self) -> Array:
        """Each object's share of the votes for each of `clusters`, shape (n_objects, n_clusters)."""
        check_memory(8 * len(self.labels) * len(self.clusters), "The table of memberships")
        shares = np.empty((len(self.labels), len(self.clusters)))
        for block, tally in self.tally.dense_blocks():
            shares[block] = self._shares(block, tally)
        return shares

    def confidence(self) -> Array:
        """The share of the votes that went to each object's own cluster; NaN where it has none."""
        confidence, columns = np.empty(len(self.labels)), np.array(self.columns)
        in_use = np.isin(np.arange(self.tally.n_clusters), columns)
        for block, part in self.tally.parts():
            own = np.repeat(columns[np.searchsorted(self.clusters, self.labels[block])], part.lengths)
            totals = part.per_object(np.add, part.votes * in_use[part.columns])
            votes = part.per_object(np.add, part.votes * (part.columns == own))
            confidence[block] = np.where(totals > 0, votes / np.maximum(totals, 1), 1 / len(columns))
        return np.where(self.labels >= 0, confidence, np.nan)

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
                "by_phase": traffic.bytes_by_phase,
                "control": traffic.control_bytes,
            },
            "truth": None,
            "certificate": certificate and certificate.summary(),
            "evidence": msgspec.to_builtins(self.evidence),
            "odd_nodes": [node.name for node in self.nodes if node.odd],
            "notes": self.notes,
        }

    def _shares(self, block: slice, tally: Array) -> Array:
        """A labelled object with no vote for any cluster in use is shared evenly."""
        votes = tally[:, self.columns].astype(np.float64)
        totals = votes @ np.ones(len(self.columns))
        unvoted = totals == 0
        votes[unvoted & (self.labels[block] >= 0)] = 1 / len(self.columns)
        votes /= np.where(unvoted, 1, totals)[:, None]
        return votes
