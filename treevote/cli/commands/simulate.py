"""`treevote simulate`: a run of the real daemons over in-memory links, and what it would cost on a radio."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated

import typer

from treevote.choices import RADIO_NAMES
from treevote.cli.input_files import InputFiles, IsFeatures, ShareMeans
from treevote.cli.options import ConsensusFlags, OutputFlags, TreeFlags, panel, prepare
from treevote.cli.reading_flags import ReadingFlags
from treevote.cli.view_flags import ViewFlags, WindowFlags
from treevote.errors import InputError
from treevote.phrases import counted, duration, listed

if TYPE_CHECKING:
    from treevote.coordinator.topology.plan import Plan, Topology
    from treevote.progress import Tell
    from treevote.protocol.inputs import Inputs
    from treevote.protocol.job import Options
    from treevote.report import findings
    from treevote.simulation.radio import BatteryLife, Radio, RadioCost

# The smallest experiment of Ding, Su and Xu.
_OBJECTS, _NODES, _K, _NOISE = 22_632, 100, 10, 0.25

_made, _planning = panel("Synthetic ensemble"), panel("Planning")


@dataclass(frozen=True)
class SyntheticFlags:
    synthetic: Annotated[
        bool, _made(None, f"In place of files, use noisy copies of a truth with --k clusters ({_K}).", "--synthetic")
    ] = False
    objects: Annotated[int | None, _made("N", f"How many objects ({_OBJECTS}).")] = None
    nodes: Annotated[int | None, _made("N", f"How many nodes ({_NODES}, or all that a layout or links name).")] = None
    noise: Annotated[float | None, _made("SHARE", f"The share of objects that each node gets wrong ({_NOISE}).")] = None

    def check(self, files: list[Path], reading: ReadingFlags, output: OutputFlags) -> None:
        if not self.synthetic:
            if self != SyntheticFlags():
                raise InputError("--objects, --nodes and --noise shape a synthetic ensemble. They need --synthetic.")
            if not files:
                raise InputError("Give files of labels to simulate, or --synthetic to have some made.")
        elif files or reading != ReadingFlags():
            raise InputError(
                "--synthetic takes the place of files and the options for reading them. Give one or other."
            )
        elif output.truth is not None:
            raise InputError("--synthetic scores against its own truth. Leave out --truth.")

    def build(self, options: "Options", topology: "Topology", tell: "Tell") -> "Inputs":
        """The nodes take the names of the layout or the links, in their order."""
        from treevote.progress import Doing
        from treevote.protocol.inputs import Inputs
        from treevote.protocol.run import check_options
        from treevote.report.findings import percent
        from treevote.simulation.synthetic import benchmark_ensemble

        named = topology.named_nodes
        n_nodes = (len(named) or _NODES) if self.nodes is None else self.nodes
        if named and n_nodes > len(named):
            source = "layout names" if topology.layout else "links name"
            raise InputError(f"--nodes is {n_nodes:,}, but the {source} only {len(named):,}. Leave out --nodes.")
        n_objects = _OBJECTS if self.objects is None else self.objects
        noise, k = _NOISE if self.noise is None else self.noise, options.k or _K
        tell(Doing("Making the ensemble"))
        ensemble, truth = benchmark_ensemble(n_objects, n_nodes, k, noise, options.seed, names=named[:n_nodes] or None)
        check_options(options, ensemble.names)
        made = f"Made {counted(n_nodes, 'clustering')} of {counted(n_objects, 'object')}"
        description = f"{made}, from a truth with {k} clusters and {percent(noise)} noise."
        return Inputs(ensemble, truth=truth, description=description)


@dataclass(frozen=True)
class PlanningFlags:
    compare: Annotated[bool, _planning(None, "Also run every other method, and plain forwarding.", "--compare")] = False
    radio: Annotated[str, _planning("NAME", f"The radio to cost the run on: {' or '.join(RADIO_NAMES)}.")] = "802.15.4"
    radio_set: Annotated[
        list[str] | None, _planning("NAME=VALUE", "Change one of its figures, such as battery_mah.")
    ] = None
    run_every: Annotated[str, _planning("LENGTH", "How often runs take place, for the battery's life.")] = "1h"

    def run_every_s(self) -> float:
        from treevote.files.logs.options import window_ms_of

        try:
            return window_ms_of(self.run_every) / 1000
        except InputError:
            raise InputError(f"--run-every {self.run_every!r} is not a length such as 5min, 1h or 1d.") from None

    def build(self) -> "Radio":
        from treevote.simulation.radio import RADIOS

        if (preset := RADIOS.get(self.radio.lower().replace("-", ""))) is None:
            raise InputError(f"There is no radio {self.radio!r}. The radios are {listed(list(RADIOS))}.")
        return preset.adjusted(self.radio_set or ())


def simulate(
    *,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Files as for combine, or with --features as for cluster."),
    ] = None,
    made: SyntheticFlags,
    planning: PlanningFlags,
    consensus: ConsensusFlags,
    output: OutputFlags,
    tree: TreeFlags,
    view: ViewFlags,
    windows: WindowFlags,
    reading: ReadingFlags,
    features: IsFeatures = False,
    share_means: ShareMeans = False,
) -> None:
    """Run the real protocol over in-memory links, and show its cost in bytes, time and battery."""
    import msgspec

    from treevote.cli.display.comparison import compare, show_comparison
    from treevote.cli.display.terminal import progress
    from treevote.cli.present import present, truth_of
    from treevote.coordinator.topology.plan import plan
    from treevote.protocol.job import Options
    from treevote.protocol.outcome import Outcome
    from treevote.simulation import upkeep
    from treevote.simulation.fleet import run_simulated
    from treevote.simulation.forwarding import forwarding_traffic
    from treevote.simulation.radio import RadioNetwork

    files = files or []
    made.check(files, reading, output)
    given = InputFiles(files, reading, view, windows, share_means, output.truth)
    if given.are_views(features) and made.synthetic:
        raise InputError("--synthetic makes labels, not measurements. Give files with --features or --window.")
    options = given.with_period(prepare(consensus, output, tree, files))
    topology, radio = tree.build(), planning.build()
    run_every_s = planning.run_every_s()
    if made.synthetic:
        options = msgspec.structs.replace(options, k=options.k or _K)
    with progress() as tell:
        if made.synthetic:
            loaded = made.build(options, topology, tell)
        else:
            loaded, options = given.load(features, options, tell)
        holdings = loaded.holdings
        planned = plan(topology, holdings, options.seed)

        def run(options: Options) -> Outcome:
            prefix = f"{options.method}: " if planning.compare else ""
            return run_simulated(holdings, options, topology, lambda news: tell(f"{prefix}{news}"))

        outcome = loaded.noted_in(run(options))
        network = RadioNetwork(radio, topology, planned)
        comparison = None
        if planning.compare:
            truth = loaded.truth or truth_of(outcome, loaded, given)
            comparison = compare(outcome, run, forwarding_traffic(holdings, planned), network, truth)
    assert outcome.traffic is not None
    cost = network.cost(outcome.traffic)
    live = upkeep.live(options.period.window_ms, len(outcome.clusters)) if options.period else None
    told = _told(planning.radio, radio, cost, network.life(cost, run_every_s, upkeep.idle(), live), planned)
    loaded = replace(loaded, notes=[*loaded.notes, *_about_empty_places(topology, loaded)])
    present(outcome, output, loaded, topology, told, comparison, given=given)
    if comparison and not output.json:
        show_comparison(comparison)


def _told(name: str, radio: "Radio", cost: "RadioCost", life: "BatteryLife", tree: "Plan") -> "findings.RadioFindings":
    import msgspec

    from treevote.report import findings
    from treevote.report.findings import number, size

    reach = "" if tree.radius is None else f", at radius {tree.radius:g}"
    most_j, typical_j = cost.energy_j[cost.first_flat], median(cost.energy_j.values())
    every = duration(life.run_every_s)
    live = f", and {size(life.live_bytes_per_hour)} of live votes" if life.live_bytes_per_hour else ""
    return findings.RadioFindings(
        figures=[
            ("Tree", f"{counted(tree.depth, 'hop')} deep below {tree.names[0]!r}{reach}"),
            ("Radio", f"{name}, {number(radio.rate_kbps)} kbit/s, {counted(cost.slots, 'slot')} down and as many up"),
            ("Radio time", f"{duration(cost.seconds)} to the result"),
            ("Energy", f"{typical_j:.3g} J at the median node, {most_j:.3g} J at {cost.first_flat!r}"),
            ("Battery", f"{counted(cost.runs_until_flat, 'run')} on {number(radio.battery_mah)} mAh, radio alone"),
            ("Between runs", f"{size(life.idle_bytes_per_hour)} an hour from each node{live}"),
            ("Battery life", f"{duration(86_400 * life.days)} at {life.first_flat!r}, with a run every {every}"),
        ],
        node_joules=cost.energy_j,
        summary={"preset": name, "figures": msgspec.to_builtins(radio), "radius": tree.radius, "depth": tree.depth}
        | msgspec.to_builtins(cost)
        | {"life": msgspec.to_builtins(life)},
    )


def _about_empty_places(topology: "Topology", loaded: "Inputs") -> list[str]:
    standing = set(loaded.ensemble.names)
    absent = [name for name in topology.named_nodes if name not in standing]
    return [f"No node stands at {listed(absent)}, so nothing is relayed there."] if absent else []
