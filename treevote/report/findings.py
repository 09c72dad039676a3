"""All that there is to tell about a run, in the words that the terminal and the report share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import Any

import numpy as np

from treevote.ensemble.certificates.certificate import Certificate
from treevote.ensemble.clustering import Clustering
from treevote.ensemble.distances.truth import TruthScore
from treevote.phrases import counted, length_text, listed, printable
from treevote.protocol.outcome import NodeScore, Outcome
from treevote.protocol.sentences import sentences
from treevote.report.replay import Replay
from treevote.report.scatter import Scatter

_MAJORITY = 0.5


@dataclass(frozen=True)
class RadioFindings:
    """What a run would cost over the air."""

    figures: Sequence[tuple[str, str]]  # a label and a value in words
    node_joules: Mapping[str, float]
    summary: Mapping[str, Any]  # the `radio` object of `--json`


@dataclass(frozen=True)
class Comparison:
    """Every method on the same input. A method that refused it has a row of two cells: its name and the reason."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    summary: Sequence[Mapping[str, Any]]  # the `compare` list of `--json`


@dataclass(frozen=True)
class ClusterSize:
    number: int
    size: int
    confidence: float  # the mean over its objects


@dataclass(frozen=True)
class Findings:
    outcome: Outcome
    description: str = ""  # what was read
    remarks: Sequence[str] = ()  # notes from outside the run
    kinds: Sequence[str] = ()  # a phrase for each kind of column that is no plain level
    truth: TruthScore | None = None
    classes: tuple[Clustering, Sequence[str]] | None = None  # the truth itself, and the name of each of its clusters
    node_truth: Mapping[str, TruthScore] = field(default_factory=dict)
    tree_options: Sequence[tuple[str, str]] = ()
    places: Mapping[str, Sequence[float]] = field(default_factory=dict)
    radio: RadioFindings | None = None
    comparison: Comparison | None = None
    replay: Replay | None = None
    scatter: Scatter | None = None
    zone: tzinfo | None = None  # of the sentences and the charts; None is the machine's

    @property
    def noun(self) -> str:
        """What votes."""
        if self.outcome.traffic:
            return "node"
        return "view" if self.outcome.rule else "clustering"

    @property
    def concerns(self) -> list[str]:
        """What is doubtful about the result itself, gravest first. These go before any note."""
        concerns = []
        if self.outcome.structure is False:
            concerns.append(
                "No gap or valley parts these clusters: they are cuts of one lump, as they would be of noise."
            )
        weak = sorted((each for each in self.clusters if each.confidence < _MAJORITY), key=lambda each: each.confidence)
        if len(weak) == len(self.clusters):
            concerns.append(f"The {self.noun}s disagree widely: no cluster has half of the votes for its objects.")
        elif weak:
            which = listed((f"{self.title(each.number)} ({percent(each.confidence)})" for each in weak), 6)
            subject = f"Cluster {which} has" if len(weak) == 1 else f"Clusters {which} have"
            concerns.append(f"{subject} low confidence: under half of the votes agree.")
        return concerns

    @cached_property
    def sentences(self) -> dict[int, str]:
        """By cluster number, for those of which there is something to say."""
        return sentences(self.outcome, self.zone)

    def title(self, cluster: int) -> str:
        name = self.outcome.names.get(cluster)
        return f"{cluster} {shortened(name, 40)}" if name else str(cluster)

    @cached_property
    def weights(self) -> dict[str, float]:
        """Every voter's, or none in a run without weights."""
        given = self.outcome.options.weights
        return {node.name: given.get(node.name, 1) for node in self.outcome.nodes} if given else {}

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *self.outcome.notes]

    @cached_property
    def clusters(self) -> list[ClusterSize]:
        """Largest first."""
        labels, numbers = self.outcome.labels, self.outcome.clusters
        sums = np.bincount(np.searchsorted(numbers, labels[labels >= 0]), self.outcome.confidence[labels >= 0])
        rows = zip(numbers, self.outcome.sizes, sums.tolist(), strict=True)
        return sorted((ClusterSize(number, n, total / n) for number, n, total in rows), key=lambda row: -row.size)

    @cached_property
    def ranked_nodes(self) -> list[NodeScore]:
        """Best agreement first, and the odd ones out last."""
        return sorted(self.outcome.nodes, key=lambda node: (node.odd, -(node.agreement or 0)))

    @property
    def headline(self) -> str:
        outcome = self.outcome
        return (
            f"{counted(len(outcome.clusters), 'cluster')} of {counted(len(outcome.labels), 'object')}, "
            f"from {counted(len(outcome.nodes), self.noun)}"
        )

    @property
    def bits_per_object_per_link(self) -> float | None:
        traffic = self.outcome.traffic
        return 8 * traffic.total_bytes / (len(self.outcome.labels) * len(traffic.links)) if traffic else None

    def facts(self) -> list[tuple[str, str]]:
        """The figures that apply to this run, each with its label."""
        outcome, facts = self.outcome, []
        if period := outcome.options.period:
            facts.append(("Window", length_text(period.window_ms)))
        if self.kinds:
            facts.append(("Kinds", f"{'; '.join(self.kinds)}. --kind overrules these"))
        if n_unlabelled := int((outcome.labels < 0).sum()):
            facts.append(("Unlabelled", f"{counted(n_unlabelled, 'object')} that no {self.noun} labelled"))
        if outcome.other_levels:
            facts.append(("Also fits", f"{listed(map(str, outcome.other_levels))} clusters; ask for one with --k"))
        if unlisted := [name for name in self.weights if name not in (outcome.options.weights or {})]:
            share = percent(len(unlisted) / sum(self.weights.values()))
            facts.append(("Weights", f"1 for {listed(unlisted)}, which --weights does not list: {share} of the vote"))
        if truth := self.truth:
            some = f", on the {counted(truth.n_objects, 'object')} that it shares with the consensus"
            scope = some if truth.n_objects < len(outcome.labels) - n_unlabelled else ""
            facts.append(("Truth", f"error {percent(truth.error)}, NMI {truth.nmi:.3f}, ARI {truth.ari:z.3f}{scope}"))
        if outcome.held_out is not None:
            held = f"{percent(outcome.held_out)} of the windows got their state from models that had not seen them"
            facts.append(("Held out", held))
        if self.replay:
            facts += _later_facts(self.replay)
        if outcome.objective is not None and len(outcome.nodes) > 1:
            facts.append(
                ("Objective", f"{number(outcome.objective)} (the sum of matching distances to the {self.noun}s)")
            )
        if traffic := outcome.traffic:
            sent = f"{size(traffic.total_bytes)} over {counted(len(traffic.links), 'link')}"
            busiest = size(max(link.size_bytes for link in traffic.links))
            facts.append(("Sent", f"{sent} in {counted(sum(traffic.rounds.values()), 'round')}"))
            facts.append(("Load", f"{self.bits_per_object_per_link:,.1f} bits per object per link; busiest {busiest}"))
        return facts

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return self.outcome.summary() | {
            "truth": self.truth and self.truth.summary(),
            "node_truth": {name: score.summary() for name, score in self.node_truth.items()} or None,
            "radio": self.radio and self.radio.summary,
            "compare": self.comparison and self.comparison.summary,
            "sentences": self.sentences or None,
            "window_ms": self.outcome.options.period and self.outcome.options.period.window_ms,
            "later": self.replay and self.replay.summary(),
            "weights": self.weights or None,
            "concerns": self.concerns,
            "read": self.description,
            "notes": self.notes,
        }


def _later_facts(replay: Replay) -> list[tuple[str, str]]:
    counts = replay.summary()
    without = f"{counts['unfamiliar']:,} unfamiliar, {counts['undecided']:,} with too few voters"
    facts = [("Later", f"{counted(counts['windows'], 'window')} labelled as if live: {without}")]
    if truth := replay.truth:
        facts.append(("Later truth", f"{percent(replay.right)} right, NMI {truth.nmi:.3f}, ARI {truth.ari:z.3f}"))
    return facts


def number(value: float) -> str:
    return f"{value:,.0f}" if 1_000 <= value < 1e18 else f"{value:.5g}"


def measure(value: float) -> str:
    """A measurement of any sign and size, to four digits or more."""
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e9 else f"{value:z.4g}"


def percent(share: float | None) -> str:
    """To one decimal, but never rounded to none or all."""
    if share is None:
        return "–"
    if 0 < share < 0.001:
        return f"{100 * share:.3f}%" if share >= 0.00001 else "<0.001%"
    return f"{100 * (min(share, 0.999) if share < 1 else share):.1f}%"


def gap(certificate: Certificate) -> str:
    """Rounded up, as in the certificate's own sentence."""
    return f"{math.ceil(round(1000 * certificate.gap, 5)) / 10:.1f}%"


def size(size_bytes: float) -> str:
    """Three digits, in decimal units."""
    for unit in ("B", "kB", "MB", "GB"):
        if size_bytes < 999.5:
            return f"{size_bytes:.3g} {unit}"
        size_bytes /= 1000
    return f"{size_bytes:,.1f} TB"


def shortened(words: str, length: int) -> str:
    """Printable, and cut in the middle, since names that are alike tend to differ at an end."""
    words = printable(words)
    return words if len(words) <= length else f"{words[: length // 2]}…{words[-((length - 1) // 2) :]}"
