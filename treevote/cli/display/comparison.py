"""The table of `simulate --compare`: every method, and plain forwarding of labels, on one ensemble and one tree."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

import msgspec

from treevote.cli.display.terminal import show, text
from treevote.cli.present import consensus_of
from treevote.ensemble.clustering import Clustering
from treevote.ensemble.distances.truth import score
from treevote.errors import TreevoteError
from treevote.phrases import duration
from treevote.protocol.job import Options
from treevote.protocol.methods import METHODS
from treevote.protocol.outcome import Outcome, Traffic
from treevote.report.findings import Comparison, percent, size
from treevote.simulation.radio import RadioNetwork

ComparisonRow = Mapping[str, Any]

_BLANK = dict.fromkeys(["refused", "k", "agreement", "truth", "bytes", "bits_per_object_per_link", "radio"])


def compare(
    first: Outcome,
    run: Callable[[Options], Outcome],
    forwarding: Traffic,
    network: RadioNetwork,
    truth: Clustering | None,
) -> Comparison:
    """`first` is the run that the user asked for. Every other method is `run` with the same options."""
    entries, n_objects = [], len(first.labels)
    for method in METHODS:
        try:
            is_done = method == first.options.method
            outcome = first if is_done else run(msgspec.structs.replace(first.options, method=method))
        except TreevoteError as error:
            entries.append({"method": method, **_BLANK, "refused": str(error)})
        else:
            assert outcome.traffic is not None
            found = _quality(outcome, truth) | _cost(outcome.traffic, n_objects, network)
            entries.append({"method": method, **_BLANK, **found})
    entries.append({"method": "forwarding", **_BLANK, **_cost(forwarding, n_objects, network)})
    header = ["Method", "k", "Error" if truth else "Agreement", "Sent", "Bits", "Busiest", "Time", "Runs"]
    return Comparison(header, list(map(_row, entries)), entries)


def show_comparison(comparison: Comparison) -> None:
    """Laid out here, since a refusal runs across the columns and Rich's cells cannot."""
    header, rows = comparison.header, comparison.rows
    name_width = max(len(row[0]) for row in rows)
    widths = [max(map(len, column)) for column in zip(header, *(row for row in rows if len(row) > 2), strict=True)]

    def line(name: str, *cells: str) -> str:
        return "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths[1:])])

    show("", text(line(*header), "bold"), *(line(*row) for row in rows))
    show(text("Bits are per object per link. Runs are until the first battery is flat.", "dim"))


def _quality(outcome: Outcome, truth: Clustering | None) -> dict[str, Any]:
    return {
        "k": len(outcome.clusters),
        "agreement": fmean(node.agreement for node in outcome.nodes if node.agreement is not None),
        "truth": truth and score(consensus_of(outcome), truth).summary(),
    }


def _cost(traffic: Traffic, n_objects: int, network: RadioNetwork) -> dict[str, Any]:
    cost = network.cost(traffic)
    return {
        "bytes": {"total": traffic.total_bytes, "busiest_link": max(link.size_bytes for link in traffic.links)},
        "bits_per_object_per_link": 8 * traffic.total_bytes / (n_objects * len(traffic.links)),
        "radio": {"seconds": cost.seconds, "first_flat": cost.first_flat, "runs_until_flat": cost.runs_until_flat},
    }


def _row(entry: ComparisonRow) -> list[str]:
    if entry["refused"]:
        return [entry["method"], entry["refused"]]
    return [
        entry["method"],
        str(entry["k"] or "–"),
        percent(entry["truth"]["error"] if entry["truth"] else entry["agreement"]),
        size(entry["bytes"]["total"]),
        f"{entry['bits_per_object_per_link']:,.1f}",
        size(entry["bytes"]["busiest_link"]),
        duration(entry["radio"]["seconds"]),
        f"{entry['radio']['runs_until_flat']:,}",
    ]
