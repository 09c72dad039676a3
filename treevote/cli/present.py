"""What every command does before and after its run: read the files; then write, score and show the result."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from treevote.choices import METHODS_WITH_ETA
from treevote.cli.display.summary import show_summary
from treevote.cli.display.terminal import print_json
from treevote.cli.options import OutputFlags
from treevote.cli.reading_flags import ReadingFlags
from treevote.ensemble.clustering import Array, Clustering, canonical
from treevote.ensemble.distances.truth import TruthScore, score
from treevote.ensemble.holdings import Ensemble
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.inputs.ensemble import file_and_column, read_ensemble, read_labels_for
from treevote.files.inputs.label_file import Classes
from treevote.files.logs.options import LogOptions, zone_of
from treevote.files.output import write_atomically, write_labels, write_memberships, write_timeline
from treevote.phrases import counted
from treevote.progress import Doing, Tell
from treevote.protocol.inputs import Inputs
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import check_options
from treevote.report.findings import Comparison, Findings, RadioFindings, Replay
from treevote.report.scatter import scatter

if TYPE_CHECKING:
    from treevote.coordinator.topology.plan import Topology


def load(files: Sequence[Path], reading: ReadingFlags, output: OutputFlags, options: Options, tell: Tell) -> Inputs:
    return read_files(files, reading.build(output.truth), options, tell)


def read_files(files: Sequence[Path], reading: ReadOptions, options: Options, tell: Tell) -> Inputs:
    tell(Doing(f"Reading {files[0] if len(files) == 1 else counted(len(files), 'file')}"))
    loaded = Inputs(**vars(read_ensemble(files, reading)))
    check_options(options, loaded.ensemble.names)
    return loaded


def present(
    outcome: Outcome,
    output: OutputFlags,
    loaded: Inputs | None = None,
    topology: "Topology | None" = None,
    radio: RadioFindings | None = None,
    comparison: Comparison | None = None,
    *,
    log: LogOptions | None = None,
    replay: Replay | None = None,
    more_json: Mapping[str, Any] | None = None,
) -> None:
    """`loaded` is None where the nodes keep their labels to themselves."""
    # These come first, so that a truth which turns out not to fit costs no result.
    order = loaded.first_order if loaded else None
    if output.out and replay:
        write_timeline(output.out, replay.timeline)
    elif output.out:
        write_labels(output.out, outcome, order)
    if output.memberships:
        write_memberships(output.memberships, outcome, order)

    truth = loaded.truth if loaded else None
    if truth is None and output.truth is not None:
        truth = _truth(output.truth, outcome, log or LogOptions(), order if loaded and len(loaded.views) == 1 else None)
    findings = Findings(
        outcome,
        description=loaded.description if loaded else _as_heard(outcome),
        remarks=[*map(str, loaded.notes if loaded else ()), *_unused(outcome.options)],
        truth=score(consensus_of(outcome), truth) if truth else None,
        classes=(truth, truth.names) if isinstance(truth, Classes) else None,
        node_truth=_node_scores(loaded.ensemble, truth) if loaded and truth else {},
        tree_options=_tree_options(topology) if topology else (),
        places=_places(topology, outcome) if topology else {},
        radio=radio,
        comparison=comparison,
        replay=replay,
        scatter=scatter(outcome, loaded.view_holdings.values()) if loaded and output.report else None,
        zone=zone_of(log.timezone if log else None) or datetime.now().astimezone().tzinfo or UTC,
    )
    if output.report:
        from treevote.report.page import render_report

        write_atomically(output.report, render_report(findings))
    if output.json:
        print_json(findings.summary() | dict(more_json or {}))
    elif not output.takes_stdout:
        show_summary(findings, output.paths)


def consensus_of(outcome: Outcome) -> Clustering:
    return canonical(np.searchsorted(outcome.clusters, outcome.labels, side="right"))


def _truth(spec: str, outcome: Outcome, log: LogOptions, order: Array | None) -> Clustering:
    """For windows it is a log, or else a table of labels with the windows' ids."""
    period, ids = outcome.options.period, outcome.ids
    if period is None or ids is None:
        return read_labels_for(spec, ids, len(outcome.labels), order)
    from treevote.files.logs.classes import read_classes

    try:
        return read_classes(*file_and_column(spec), ids, period.window_ms, log)
    except InputError:
        with suppress(InputError):
            return read_labels_for(spec, ids, len(ids))
        raise


def _as_heard(outcome: Outcome) -> str:
    n_objects, nodes = len(outcome.labels), outcome.nodes
    n_missing = sum(n_objects - node.labelled for node in nodes)
    return (
        f"The fleet voted with {counted(len(nodes), 'clustering')} of {counted(n_objects, 'object')}: "
        f"{counted(n_missing, 'missing label')}."
    )


def _node_scores(ensemble: Ensemble, truth: Clustering) -> dict[str, TruthScore]:
    """A node that labels none of the truth's objects has no score."""
    scores = {}
    for name, clustering in zip(ensemble.names, ensemble.clusterings, strict=True):
        with suppress(InputError):
            scores[name] = score(clustering, truth)
    return scores


def _places(topology: "Topology", outcome: Outcome) -> Mapping[str, Sequence[float]]:
    from treevote.coordinator.topology.plan import places

    in_tree = [link.node for link in outcome.traffic.links] if outcome.traffic else []
    return places(topology, in_tree, outcome.options.seed)


def _tree_options(topology: "Topology") -> list[tuple[str, str]]:
    given = {
        "--topology": topology.links is None and ("disk" if topology.is_disk else topology.kind),
        "--layout": topology.layout and counted(len(topology.layout), "place"),
        "--radius": topology.radius and f"{topology.radius:g}",
        "--links": topology.links and counted(len(topology.links), "link"),
        "--root": topology.root,
    }
    return [(option, str(value)) for option, value in given.items() if value]


def _unused(options: Options) -> list[str]:
    """Notes, and not errors, so that one command line can be tried with each method in turn."""
    defaults, method = Options(), options.method
    unused = {
        "--eta": options.eta != defaults.eta and method not in METHODS_WITH_ETA,
        "--dimensions": options.dimensions is not None and method != "projected",
        "--metric without --certify": options.metric != defaults.metric and method != "median" and not options.certify,
    }
    return [f"{option} has no effect on the method {method}." for option, is_unused in unused.items() if is_unused]
