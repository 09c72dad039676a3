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
) -> None:
    """Print each window as it is decided, starting with the current one."""
    from treevote.cli.display.terminal import print_json, show
    from treevote.cli.display.windows import window_line
    from treevote.coordinator.client import stop_live, watch_live

    def hear(window: "Window") -> None:
        if json:
            print_json(window.summary())
        else:
            show(window_line(window))

    if not stop:
        watch_live(state, hear)
    elif json:
        print_json({"stopped": stop_live(state)})
    else:
        show("Live labelling has stopped." if stop_live(state) else "No live labelling was going on.")


def name(
    cluster: Annotated[int, typer.Argument(min=0, max=2**31, help="The cluster's number.")],
    name: Annotated[str, typer.Argument(help="Its name. An empty one takes the name away.")],
    state: CoordinatorState,
) -> None:
    """Name a cluster of a run with windows. Later runs keep the name."""
    from treevote.cli.display.terminal import show
    from treevote.coordinator.client import name_cluster

    name_cluster(state, cluster, name)
    show(f'Cluster {cluster} is now "{name.strip()}".' if name.strip() else f"Cluster {cluster} now has no name.")


def timeline(
    *,
    state: CoordinatorState,
    since: Annotated[
        str | None, _windows("TIME", "Only windows from this time on, or from an age such as 30d.")
    ] = None,
    until: Annotated[str | None, _windows("TIME", "Only windows that end by this time, or by this age.")] = None,
    prune: Annotated[bool, _windows(None, "Delete the windows that end by --until.", "--prune")] = False,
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
    from treevote.cli.display.terminal import print_json, show
    from treevote.cli.display.windows import show_timeline
    from treevote.coordinator.client import load_timeline, prune_timeline
    from treevote.files.logs.options import moment_ms_of
    from treevote.files.output import write_atomically, write_rows
    from treevote.report.page import render_timeline

    output = OutputFlags(out=out, report=report, json=json, force=force)
    since_ms = None if since is None else moment_ms_of(since, "--since")
    until_ms = None if until is None else moment_ms_of(until, "--until")
    if prune:
        if until_ms is None or since is not None or output.paths:
            raise InputError(
                "To delete old windows, give --prune and --until, such as --until 90d, and no other option."
            )
        n_pruned = prune_timeline(state, until_ms)
        print_json({"pruned": n_pruned}) if json else show(f"Deleted {counted(n_pruned, 'window')}.")
        return
    if since_ms is not None and until_ms is not None and since_ms >= until_ms:
        raise InputError("No window lies between --since and --until. --since is the earlier of the two.")
    output.check(state_files(state))
    windows = load_timeline(state, since_ms, until_ms)
    if out:
        rows = ([each.id, each.cluster, each.title, each.confidence, each.voters] for each in windows)
        write_rows(out, ["id", "cluster", "name", "confidence", "voters"], rows)
    if report:
        write_atomically(report, render_timeline(windows))
    if json:
        print_json({"windows": [each.summary() for each in windows]})
    elif not output.takes_stdout:
        show_timeline(windows, output.paths)
