"""The options that several commands share, each declared once, and the values that they turn into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treevote.choices import (
    DEFAULT_ETA,
    DEFAULT_METHOD,
    DEFAULT_METRIC,
    METHOD_NAMES,
    METRIC_NAMES,
    TREE_SHAPES,
    TreeShape,
)
from treevote.cli.logs import LogFormat
from treevote.errors import InputError

if TYPE_CHECKING:
    from treevote.coordinator.topology.plan import Topology
    from treevote.protocol.job import Options

_STDOUT = Path("/dev/stdout")


def panel(title: str) -> Callable[..., Any]:
    """A maker of options that `--help` shows together under `title`."""

    def option(metavar: str | None, help: str, *names: str, **more: Any) -> Any:
        return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=title, **more)

    return option


_consensus, _results, _tree = map(panel, ("Consensus", "Results", "Tree"))


def address_option(help: str) -> Any:
    return typer.Option(metavar="HOST:PORT", help=help)


def _dash_is_stdout(path: Path | None) -> Path | None:
    return _STDOUT if path == Path("-") else path


def output_option(metavar: str, help: str) -> Any:
    return _results(metavar, help, callback=_dash_is_stdout)


Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE", help="Tables with a row per object and one or more label columns, or .npy files."),
]
Logs = Annotated[LogFormat, typer.Option(help="The form of the log on standard error.")]
OwnState = Annotated[
    Path, typer.Option(metavar="DIR", envvar="TREEVOTE_STATE", help="The daemon's own folder, for its keys and state.")
]
CoordinatorState = Annotated[
    Path, typer.Option(metavar="DIR", envvar="TREEVOTE_STATE", help="The coordinator's state folder.")
]
Examples = Annotated[
    str | None, _consensus("FILE", "Objects whose state is known: a file as for --truth, or rows of start,end,name.")
]
Force = Annotated[bool, _results(None, "Replace a file even if treevote did not write it.", "--force")]
Json = Annotated[bool, _results(None, "Print one JSON object, and nothing else.", "--json")]


@dataclass(frozen=True)
class MethodFlags:
    k: Annotated[int | None, _consensus("N", "How many clusters. By default, treevote chooses.", "--k", "-k")] = None
    method: Annotated[str, _consensus("NAME", f"One of {', '.join(METHOD_NAMES)}.")] = DEFAULT_METHOD
    seed: Annotated[int, _consensus("N", "The same input and seed give the same labels.")] = 0
    weights: Annotated[Path | None, _consensus("CSV", "Rows of node,weight. Other nodes weigh 1.")] = None
    metric: Annotated[
        str, _consensus("NAME", f"What a certificate bounds and median minimises: {', '.join(METRIC_NAMES)}.")
    ] = DEFAULT_METRIC
    eta: Annotated[float, _consensus("P", "For geometric and projected: the chance of a bad start.")] = DEFAULT_ETA
    dimensions: Annotated[int | None, _consensus("N", "For projected: the size of the projection.")] = None

    def build(self) -> "Options":
        from treevote.files.inputs.node_tables import read_weights
        from treevote.protocol.job import Options
        from treevote.protocol.run import check_options

        options = Options(
            k=self.k,
            method=self.method,
            seed=self.seed,
            weights=None if self.weights is None else read_weights(self.weights),
            metric=self.metric,
            eta=self.eta,
            dimensions=self.dimensions,
        )
        check_options(options)
        return options


@dataclass(frozen=True)
class ConsensusFlags(MethodFlags):
    align_to: Annotated[Path | None, _consensus("CSV", "Keep the numbers and names of this earlier --out.")] = None
    certify: Annotated[bool, _consensus(None, "Prove how near the best possible the result is.", "--certify")] = False


@dataclass(frozen=True)
class OutputFlags:
    out: Annotated[
        Path | None, output_option("CSV", "Write each object's id, cluster and confidence; - prints them.")
    ] = None
    memberships: Annotated[
        Path | None, output_option("CSV", "Write each object's share of votes for each cluster.")
    ] = None
    report: Annotated[Path | None, output_option("HTML", "Write a page that explains the result.")] = None
    truth: Annotated[str | None, _results("FILE|COLUMN", "Score the result against these known labels.")] = None
    force: Force = False
    json: Json = False

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.out, self.memberships, self.report) if path is not None]

    @property
    def takes_stdout(self) -> bool:
        return _STDOUT in self.paths

    def check(self, inputs: Iterable[Path | None]) -> None:
        """Refuse a path that cannot be written, or that would replace an input."""
        from treevote.files.output import check_writable
        from treevote.files.roles.truth import file_of

        if self.paths.count(_STDOUT) + self.json > 1:
            raise InputError("Only one of --json, --out, --memberships and --report can go to standard output.")
        if self.truth == "":
            raise InputError("--truth is empty. Give a file or a column.")
        check_writable(self.paths, [*inputs, None if self.truth is None else file_of(self.truth)], force=self.force)


@dataclass(frozen=True)
class TreeFlags:
    topology: Annotated[TreeShape, _tree("SHAPE", f"One of {', '.join(TREE_SHAPES)}.")] = "fanout"
    layout: Annotated[Path | None, _tree("CSV", "Where the nodes stand: rows of node,x,y or node,x,y,z.")] = None
    radius: Annotated[float | None, _tree("R", "How far a node reaches. Without it, far enough to join all.")] = None
    links: Annotated[Path | None, _tree("CSV", "Which nodes can talk: two names a row.")] = None
    root: Annotated[str | None, _tree("NAME", "The node next to the coordinator.")] = None
    deliver: Annotated[bool, _tree(None, "Send the consensus back to every node.", "--deliver")] = False

    def build(self) -> "Topology":
        from treevote.coordinator.topology.plan import Topology
        from treevote.files.inputs.node_tables import read_layout, read_links

        return Topology(
            kind=self.topology,
            layout=None if self.layout is None else read_layout(self.layout),
            radius=self.radius,
            links=None if self.links is None else read_links(self.links),
            root=self.root,
        )


def prepare(
    consensus: ConsensusFlags,
    output: OutputFlags,
    tree: TreeFlags | None = None,
    files: Iterable[Path] = (),
    *,
    has_names: bool = False,
) -> "Options":
    """The options of a run, once all that can be refused before the work starts has been.

    A run `has_names` if examples or a fleet may name its clusters.
    """
    import msgspec

    from treevote.files.inputs.ensemble import read_numbering
    from treevote.files.output import check_unnamed

    tree = tree or TreeFlags()
    earlier = consensus.align_to
    # One command line can then run again and again, from the first time, when there is no earlier result.
    in_place = earlier is not None and output.out is not None and earlier.resolve() == output.out.resolve()
    output.check([*files, consensus.weights, None if in_place else earlier, tree.layout, tree.links])
    for path in output.paths:
        if not (output.force or (path == output.out and (has_names or earlier is not None))):
            check_unnamed(path)
    if earlier is not None and in_place and not (earlier.is_file() and earlier.stat().st_size):
        earlier = None
    return msgspec.structs.replace(
        consensus.build(),
        align_to=None if earlier is None else read_numbering(earlier),
        certify=consensus.certify,
        deliver=tree.deliver,
        explain=output.report is not None,
    )
