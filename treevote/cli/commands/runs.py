"""The commands that start a run on a fleet, and look up the runs that it has done."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treevote.choices import DEFAULT_TIMEOUT_S
from treevote.cli.options import ConsensusFlags, CoordinatorState, Examples, OutputFlags, TreeFlags, panel, prepare
from treevote.cli.view_flags import WindowFlags
from treevote.errors import InputError, RunError
from treevote.limits import MAX_NODES
from treevote.phrases import counted

if TYPE_CHECKING:
    from treevote.coordinator.store.records import RunRecord
    from treevote.protocol.job import Numbering
    from treevote.protocol.timeline import Example

_LISTED_RUNS = 20

_waiting, _history, _windows = map(panel, ("Waiting", "History", "Windows of time"))


def run(
    *,
    state: CoordinatorState,
    wait_for: Annotated[
        int | None, _waiting("N", "Start only once this many nodes can vote.", min=0, max=MAX_NODES)
    ] = None,
    min_nodes: Annotated[
        int | None,
        _waiting(
            "N", "Fail with fewer voters. By default, a majority of the nodes, relays aside.", min=1, max=MAX_NODES
        ),
    ] = None,
    timeout: Annotated[float, _waiting("SECONDS", "Give up after this long, waiting included.")] = DEFAULT_TIMEOUT_S,
    windows: WindowFlags,
    live: Annotated[
        bool, _windows(None, "Go on labelling each new window with what this run learns.", "--live")
    ] = False,
    examples: Examples = None,
    consensus: ConsensusFlags,
    output: OutputFlags,
    tree: TreeFlags,
) -> None:
    """Have a coordinator and its nodes find a consensus.

    Example: treevote run --state fleet --wait-for 5 --out consensus.csv
    """
    import msgspec

    from treevote.cli.display.terminal import progress, show
    from treevote.cli.present import present
    from treevote.coordinator.client import read_store, request_run
    from treevote.files.logs.options import LogOptions
    from treevote.files.roles.truth import file_of

    if not 0 < timeout < math.inf:
        raise InputError(f"--timeout must be a number of seconds above 0, not {timeout:g}.")
    if output.truth is not None and not file_of(output.truth).exists():
        raise InputError(f"--truth {output.truth}: there is no such file. For a fleet, give FILE or FILE:COLUMN.")
    inputs = [*state_files(state), *([file_of(examples)] if examples else [])]
    options = prepare(consensus, output, tree, inputs, has_names=True)
    topology, period = tree.build(), windows.build()
    known: list[Example] | Numbering = []
    if examples is not None:
        from treevote.files.truth import read_examples

        known = read_examples(examples, period is not None, LogOptions())
    options = msgspec.structs.replace(options, period=period, examples=None if isinstance(known, list) else known)
    with progress() as tell:
        number = request_run(
            state,
            options,
            topology,
            wait_for=wait_for,
            min_nodes=min_nodes,
            timeout_s=timeout,
            live=live,
            examples=known if isinstance(known, list) else (),
            on_progress=tell,
        )
    with read_store(state) as store:
        outcome, held_back = store.outcome(number), next(each.error for each in store.runs() if each.number == number)
        plan = store.live.plan()
    present(outcome, output, topology=topology)
    if held_back:
        raise RunError(f"Run {number} is stored, but held back. {held_back}")
    if plan and options.period and not (output.json or output.takes_stdout):
        watch = f"New windows are now labelled as they close. Watch them with: treevote live --state {state}"
        trial = f"Run {plan.run} goes on labelling. To use this one: treevote live --state {state} --use {number}"
        show("", watch if live else trial)


def runs(
    *,
    number: Annotated[int | None, typer.Argument(metavar="RUN", help="The number of a run to show or export.")] = None,
    state: CoordinatorState,
    every: Annotated[bool, _history(None, f"List every run, not just the latest {_LISTED_RUNS}.", "--all")] = False,
    prune: Annotated[bool, _history(None, "Delete old runs. It needs --keep.", "--prune")] = False,
    keep: Annotated[
        int | None,
        _history("N", "How many finished runs --prune leaves, beside the live one and the one before it.", min=0),
    ] = None,
    output: OutputFlags,
) -> None:
    """List, export or prune a coordinator's past runs.

    The coordinator need not be running. Without RUN, an option that writes a file exports the latest finished run.

    Example: treevote runs 12 --state fleet --out consensus.csv
    """
    import msgspec

    from treevote.cli.display.terminal import print_json
    from treevote.cli.present import present
    from treevote.coordinator.client import edit_store, list_runs, load_run
    from treevote.wire.messages import PruneRuns

    is_export = number is not None or bool(output.paths) or output.truth is not None
    if prune or keep is not None:
        if not prune or keep is None or is_export:
            raise InputError("To delete all but the latest N runs, give --prune --keep N, and no run to export.")
        _show_pruned(edit_store(state, PruneRuns(keep)) or 0, output.json)
    elif is_export:
        output.check(state_files(state))
        present(load_run(state, number), output)
    elif output.json:
        print_json({"runs": msgspec.to_builtins(list_runs(state))})
    else:
        _show_runs(list_runs(state), every)


def state_files(state: Path) -> list[Path]:
    from treevote.coordinator.state import STORE_FILE

    return [*state.glob("*.key"), *state.glob("*.token"), state / STORE_FILE]


def _show_pruned(n_pruned: int, as_json: bool) -> None:
    from treevote.cli.display.terminal import print_json, show

    if as_json:
        print_json({"pruned": n_pruned})
    else:
        show(f"Deleted {counted(n_pruned, 'run')}.")


def _show_runs(records: "Sequence[RunRecord]", every: bool) -> None:
    from treevote.cli.display.status import runs_table
    from treevote.cli.display.terminal import show

    listed = records if every else records[:_LISTED_RUNS]
    show(runs_table(listed) if records else "There are no runs yet. Start one with `treevote run`.")
    if len(listed) < len(records):
        show(f"--all lists {counted(len(records) - len(listed), 'older run')}.")
