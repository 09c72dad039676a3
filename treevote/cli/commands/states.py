"""The commands about states over time: watch them, name them, and look back on them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treevote.cli.commands.runs import state_files
from treevote.cli.options import CoordinatorState, Json, OutputFlags, output_option, panel
from treevote.errors import InputError
from treevote.phrases import counted

if TYPE_CHECKING:
    from treevote.protocol.timeline import Window

_windows, _results = panel("Windows of time"), panel("Results")


def live(
    state: CoordinatorState,
    json: Annotated[bool, typer.Option("--json", help="Print a JSON object on a line for each window.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="End the labelling. The timeline stays.")] = False,
    use: Annotated[
        int | None,
        typer.Option(
            metavar="RUN", min=1, max=2**62, help="Label with this run's model: one held back, or an earlier one."
        ),
    ] = None,
) -> None:
    """Print each window as it is decided, starting with the current one."""
    from treevote.cli.display.terminal import print_json, show
    from treevote.cli.display.windows import window_line
    from treevote.coordinator.client import edit_store, use_run, watch_live
    from treevote.wire.messages import StopLive

    def hear(window: "Window") -> None:
        if json:
            print_json(window.summary())
        else:
            show(window_line(window))

    if stop and use:
        raise InputError("--stop ends the labelling, and --use goes on with it. Give one of them.")
    if use:
        use_run(state, use)
        print_json({"run": use}) if json else show(f"New windows are now labelled with run {use}.")
    elif not stop:
        watch_live(state, hear)
    elif json:
        print_json({"stopped": edit_store(state, StopLive())})
    else:
        show("Live labelling has stopped." if edit_store(state, StopLive()) else "No live labelling was going on.")


def name(
    cluster: Annotated[int, typer.Argument(min=0, max=2**31, help="The cluster's number.")],
    name: Annotated[str, typer.Argument(help="Its name. An empty one takes the name away.")],
    state: CoordinatorState,
) -> None:
    """Name a cluster of a run with windows. Later runs keep the name."""
    from treevote.cli.display.terminal import show
    from treevote.coordinator.client import edit_store
    from treevote.wire.messages import NameCluster, as_text

    edit_store(state, NameCluster(cluster, as_text(name)))
    show(f'Cluster {cluster} is now "{name.strip()}".' if name.strip() else f"Cluster {cluster} now has no name.")


def timeline(
    *,
    state: CoordinatorState,
    since: Annotated[
        str | None, _windows("TIME", "Only windows from this time on, or from an age such as 30d.")
    ] = None,
    until: Annotated[str | None, _windows("TIME", "Only windows that end by this time, or by this age.")] = None,
    prune: Annotated[bool, _windows(None, "Delete the windows that end by --until.", "--prune")] = False,
    why: Annotated[
        str | None, _windows("TIME", "Show how each node voted on the live window that holds this time.")
    ] = None,
    out: Annotated[
        Path | None, output_option("CSV", "Write id, cluster, name, confidence and voters; - prints them.")
    ] = None,
    report: Annotated[Path | None, output_option("HTML", "Write a page that draws the timeline.")] = None,
    force: Annotated[bool, _results(None, "Replace a file that treevote did not write.", "--force")] = False,
    json: Json = False,
) -> None:
    """Show, export or prune the stored windows. The coordinator need not be running.

    Example: treevote timeline --state fleet --since 7d --out week.csv
    """
    import msgspec

    from treevote.cli.display.terminal import print_json, show
    from treevote.cli.display.windows import show_timeline, show_why
    from treevote.coordinator.client import edit_store, read_store
    from treevote.coordinator.live.why import why_window
    from treevote.files.logs.options import moment_ms_of
    from treevote.files.output import write_atomically, write_timeline
    from treevote.report.page import render_timeline
    from treevote.wire.messages import PruneWindows

    output = OutputFlags(out=out, report=report, json=json, force=force)
    since_ms = None if since is None else moment_ms_of(since, "--since")
    until_ms = None if until is None else moment_ms_of(until, "--until")
    if prune:
        if until_ms is None or since is not None or why or output.paths:
            raise InputError(
                "To delete old windows, give --prune and --until, such as --until 90d, and no other option."
            )
        n_pruned = edit_store(state, PruneWindows(until_ms)) or 0
        print_json({"pruned": n_pruned}) if json else show(f"Deleted {counted(n_pruned, 'window')}.")
        return
    if why is not None:
        with read_store(state) as store:
            votes = why_window(store, moment_ms_of(why, "--why"))
        if votes is None:
            raise InputError(
                "No votes are kept for that time. They are for the latest windows that were labelled live."
            )
        print_json(msgspec.to_builtins(votes) | {"window": votes.window.summary()}) if json else show_why(votes)
        return
    if since_ms is not None and until_ms is not None and since_ms >= until_ms:
        raise InputError("No window lies between --since and --until. --since is the earlier of the two.")
    output.check(state_files(state))
    with read_store(state) as store:
        windows = store.timeline.between(since_ms, until_ms)
    if out:
        write_timeline(out, windows)
    if report:
        write_atomically(report, render_timeline(windows))
    if json:
        print_json({"windows": [each.summary() for each in windows]})
    elif not output.takes_stdout:
        show_timeline(windows, output.paths)
