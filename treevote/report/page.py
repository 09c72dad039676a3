"""The reports of a run and of a timeline: each one HTML page, with no script and nothing to fetch."""

from importlib.metadata import version
from statistics import fmean
from typing import Any

import numpy as np

from treevote.choices import METHODS_WITH_ETA
from treevote.phrases import listed
from treevote.protocol.handover import timeline_of
from treevote.protocol.timeline import Timeline
from treevote.report.charts import confidence_bins, evidence_curve, heatmap, ranking
from treevote.report.cluster_tables import class_table, means_rows, relations
from treevote.report.examples import most_doubtful, most_typical
from treevote.report.findings import Findings, gap, percent, size
from treevote.report.rendering import N_COLOURS, render
from treevote.report.timeline import TimeChart, draw_timeline
from treevote.report.tree_picture import draw_tree

_N_DOUBTS = 8


def render_report(findings: Findings) -> str:
    return render("report.html", **_parts(findings))


def render_timeline(timeline: Timeline) -> str:
    return render("timeline.html", chart=draw_timeline(timeline), names=timeline.names)


def _parts(findings: Findings) -> dict[str, Any]:
    outcome, confidence = findings.outcome, findings.outcome.confidence
    # A cluster's colour follows from its number, as on the live page. With too many clusters, all get the first.
    n_colours = N_COLOURS if len(outcome.clusters) <= N_COLOURS else 1
    colours = [cluster % n_colours for cluster in outcome.clusters]
    joules = findings.radio.node_joules if findings.radio else {}
    return {
        "findings": findings,
        "outcome": outcome,
        "id_at": str if outcome.ids is None else outcome.ids.at,
        "colours": dict(zip(outcome.clusters, colours, strict=True)),
        "chart": _over_time(findings),
        "scatter": findings.scatter,
        "relations": relations(outcome),
        "classes": findings.classes and class_table(outcome, *findings.classes),
        "means": means_rows(outcome),
        "tiles": _tiles(findings),
        "typical": most_typical(outcome, confidence, 5 if len(outcome.clusters) <= 200 else 3),
        "doubts": most_doubtful(outcome, confidence, _N_DOUBTS),
        "bins": confidence_bins(confidence, len(outcome.nodes)),
        "ranking": ranking(findings.ranked_nodes),
        "heatmaps": [(node, heatmap(node.table, colours)) for node in findings.ranked_nodes if node.table is not None],
        "curve": evidence_curve(outcome.evidence) if outcome.evidence else None,
        "tree": outcome.traffic and draw_tree(outcome.traffic.links, findings.places, joules),
        "joules": joules,
        "settings": _settings(findings),
    }


def _over_time(findings: Findings) -> TimeChart | None:
    if findings.outcome.options.period is None:
        return None
    return draw_timeline(findings.replay.timeline if findings.replay else timeline_of(findings.outcome), findings.zone)


def _tiles(findings: Findings) -> list[tuple[str, str, str]]:
    """The figures at the top of the page: a label, a value and a line beneath it."""
    outcome = findings.outcome
    tiles = [("Confidence", percent(float(np.nanmean(findings.outcome.confidence))), "mean share of votes")]
    if len(agreements := [node.agreement for node in outcome.nodes if node.agreement is not None]) > 1:
        spread = f"{findings.noun}s from {percent(min(agreements))} to {percent(max(agreements))}"
        tiles.append(("Agreement", percent(fmean(agreements)), spread))
    if findings.truth:
        best = max(score.nmi for score in findings.node_truth.values()) if len(findings.node_truth) > 1 else None
        beneath = (
            f"error {percent(findings.truth.error)}" if best is None else f"best single {findings.noun} {best:.3f}"
        )
        tiles.append(("NMI with the truth", f"{findings.truth.nmi:.3f}", beneath))
    if outcome.certificate:
        tiles.append(("Gap", gap(outcome.certificate), "to the proven lower bound"))
    if outcome.traffic:
        beneath = f"{findings.bits_per_object_per_link:,.1f} bits per object per link"
        tiles.append(("Sent", size(outcome.traffic.total_bytes), beneath))
    return tiles


def _settings(findings: Findings) -> list[tuple[str, str]]:
    options = findings.outcome.options
    weights = [f"{name}: {weight:g}" for name, weight in (options.weights or {}).items()]
    settings = [
        ("--method", options.method),
        ("--k", "chosen by treevote" if options.k is None else str(options.k)),
        ("--seed", str(options.seed)),
        ("--weights", listed(weights) if weights else "equal"),
    ]
    if options.certify or options.method == "median":
        settings.append(("--metric", options.metric))
    if options.method in METHODS_WITH_ETA:
        settings.append(("--eta", f"{options.eta:g}"))
    if options.dimensions is not None:
        settings.append(("--dimensions", str(options.dimensions)))
    if findings.outcome.traffic:
        settings += [*findings.tree_options, ("--deliver", "yes" if options.deliver else "no")]
    return [*settings, ("Time", f"{findings.outcome.seconds:,.2f} s"), ("Version", f"treevote {version('treevote')}")]
