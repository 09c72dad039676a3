"""The report: one HTML page with no script and nothing to fetch. Jinja escapes all text that goes into it."""

from importlib.metadata import version
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from treevote.phrases import counted, listed, printable
from treevote.report.charts import confidence_bins, evidence_curve, heatmap, ranking
from treevote.report.examples import most_doubtful, most_typical
from treevote.report.findings import Findings, gap, number, percent, shortened, size
from treevote.report.tree_picture import draw_tree

# With more clusters than there are colours, all get the first.
_N_COLOURS = 12
_N_DOUBTS = 8


def render_report(findings: Findings) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(counted=counted, number=number, percent=percent, shortened=shortened, size=size)
    return environment.get_template("report.html").render(_parts(findings))


def _parts(findings: Findings) -> dict[str, Any]:
    outcome, confidence = findings.outcome, findings.confidence
    n_colours = _N_COLOURS if len(outcome.clusters) <= _N_COLOURS else 1
    joules = findings.radio.node_joules if findings.radio else {}
    return {
        "findings": findings,
        "outcome": outcome,
        "id_at": str if outcome.ids is None else outcome.ids.at,
        "colours": {cluster: place % n_colours for place, cluster in enumerate(outcome.clusters)},
        "tiles": _tiles(findings),
        "typical": most_typical(outcome, confidence, 5 if len(outcome.clusters) <= 200 else 3),
        "doubts": most_doubtful(outcome, confidence, _N_DOUBTS),
        "bins": confidence_bins(confidence, len(outcome.nodes)),
        "ranking": ranking(findings.ranked_nodes),
        "heatmaps": [
            (node, heatmap(node.table, n_colours)) for node in findings.ranked_nodes if node.table is not None
        ],
        "curve": evidence_curve(outcome.evidence) if outcome.evidence else None,
        "tree": outcome.traffic and draw_tree(outcome.traffic.links, findings.places, joules),
        "joules": joules,
        "settings": _settings(findings),
    }


def _tiles(findings: Findings) -> list[tuple[str, str, str]]:
    """The figures at the top of the page: a label, a value and a line beneath it."""
    outcome = findings.outcome
    tiles = [("Confidence", percent(float(np.nanmean(findings.confidence))), "mean share of votes")]
    if agreements := [node.agreement for node in outcome.nodes if node.agreement is not None]:
        spread = f"nodes from {percent(min(agreements))} to {percent(max(agreements))}"
        tiles.append(("Agreement", percent(fmean(agreements)), spread))
    if findings.truth:
        best = max((score.nmi for score in findings.node_truth.values()), default=None)
        beneath = f"error {percent(findings.truth.error)}" if best is None else f"best single node {best:.3f}"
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
    if options.method in ("geometric", "projected"):
        settings.append(("--eta", f"{options.eta:g}"))
    if options.dimensions is not None:
        settings.append(("--dimensions", str(options.dimensions)))
    if findings.outcome.traffic:
        settings += [*findings.tree_options, ("--deliver", "yes" if options.deliver else "no")]
    return [*settings, ("Time", f"{findings.outcome.seconds:,.2f} s"), ("Version", f"treevote {version('treevote')}")]
