"""What every command does before and after its run: read the files; then write, score and show the result."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from treevote.choices import METHODS_WITH_ETA
from treevote.cli.display.summary import show_summary
from treevote.cli.display.terminal import print_json
from treevote.cli.input_files import InputFiles
from treevote.cli.options import OutputFlags
from treevote.ensemble.clustering import Clustering, canonical
from treevote.ensemble.distances.truth import TruthScore, score
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.windows import window_ids
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.inputs.ensemble import read_ensemble
from treevote.files.inputs.label_file import Classes
from treevote.files.logs.options import zone_of
from treevote.files.output import write_atomically, write_labels, write_memberships, write_timeline
from treevote.phrases import counted, listed, quoted
from treevote.progress import Doing, Tell
from treevote.protocol.inputs import Inputs
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import check_options
from treevote.report.findings import Comparison, Findings, RadioFindings
from treevote.report.replay import Replay
from treevote.report.scatter import scatter

if TYPE_CHECKING:
    from treevote.coordinator.topology.plan import Topology


def read_files(files: Sequence[Path], reading: ReadOptions, options: Options, tell: Tell) -> Inputs:
    """Files of labels, with the truth if `reading` names one."""
    tell(Doing(f"Reading {files[0] if len(files) == 1 else counted(len(files), 'file')}"))
    loaded = read_ensemble(files, reading)
    check_options(options, loaded.ensemble.names)
    if not reading.truth or loaded.truth:
        return loaded
    from treevote.files.truth import read_truth

    ensemble, option = loaded.ensemble, "consensus" if reading.is_consensus else "truth"
    truth = read_truth(reading.truth, ensemble.ids, ensemble.n_objects, inputs=files, reading=reading, option=option)
    return replace(loaded, truth=truth)


def present(
    outcome: Outcome,
    output: OutputFlags,
    loaded: Inputs | None = None,
    topology: "Topology | None" = None,
    radio: RadioFindings | None = None,
    comparison: Comparison | None = None,
    *,
    given: InputFiles | None = None,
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

    given = replace(given or InputFiles(), truth=output.truth)
    truth = (loaded.truth if loaded else None) or truth_of(outcome, loaded, given)
    findings = Findings(
        outcome,
        description=loaded.description if loaded else _as_heard(outcome),
        remarks=[*map(str, loaded.notes if loaded else ()), *_unused(outcome.options)],
        kinds=_kinds(loaded) if loaded else (),
        truth=score(consensus_of(outcome), truth) if truth else None,
        classes=(truth, truth.names) if isinstance(truth, Classes) else None,
        node_truth=_node_scores(loaded.ensemble, truth) if loaded and truth else {},
        tree_options=_tree_options(topology) if topology else (),
        places=_places(topology, outcome) if topology else {},
        radio=radio,
        comparison=comparison,
        replay=replay and _scored(replay, given),
        scatter=scatter(outcome, loaded.view_holdings.values()) if loaded and output.report else None,
        zone=zone_of(given.view.timezone),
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


def truth_of(outcome: Outcome, loaded: Inputs | None, given: InputFiles) -> Classes | None:
    """The known classes of a run's objects, if `--truth` was given."""
    if given.truth is None:
        return None
    period, order = outcome.options.period, loaded.first_order if loaded else None
    window_ms = period.window_ms if period else None
    return given.classes(given.truth, "truth", outcome.ids, len(outcome.labels), order, window_ms)


def _scored(replay: Replay, given: InputFiles) -> Replay:
    if given.truth is None:
        return replay
    timeline = replay.timeline
    window_ms = int(timeline.lengths_ms[0])
    ids = window_ids(timeline.starts_ms // window_ms, window_ms)
    return replay.against(given.classes(given.truth, "truth", ids, len(ids), None, window_ms))


def _kinds(loaded: Inputs) -> list[str]:
    """Which columns were taken for more than a plain level, as in "held: door and lamp"."""
    columns: dict[str, dict[str, None]] = {}
    for view in loaded.views.values():
        for column, kind in view.kinds.items():
            columns.setdefault(kind, {})[quoted(column)] = None
    return [f"{kind}: {listed(names, 6)}" for kind, names in columns.items()]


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
