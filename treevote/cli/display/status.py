"""A fleet's status in the terminal: the tree, drawn beside each node's state, and the latest runs."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rich.table import Table
from rich.text import Text

from treevote.cli.display.terminal import show, table, text
from treevote.coordinator.status import Cause, LiveStatus, NodeStatus, Status
from treevote.coordinator.store.records import RunRecord
from treevote.ensemble.windows import is_elapsed
from treevote.phrases import counted, duration, length_text
from treevote.report.timeline import moment

_STYLES = {"ready": "green", "starting": "yellow", "abstaining": "yellow", "relaying": "green", "offline": "red"}
_NOTABLE_OFFSET_S = 1.0
_MAX_INDENT = 8  # levels; a chain would otherwise run off the screen


def show_status(status: Status) -> None:
    n_ready = sum(node.state == "ready" for node in status.nodes)
    n_relays = sum(node.state == "relaying" for node in status.nodes)
    relays = f", and {n_relays:,} relaying" if n_relays else ""
    waiting = f" {counted(status.n_waiting, 'run')} waiting." if status.n_waiting else ""
    voters = counted(len(status.nodes) - n_relays, "node")
    show(f"Coordinator on {status.address}: {n_ready:,} of {voters} ready{relays}.{waiting}")
    if status.nodes:
        rows = [
            (
                text(drawn),
                text(node.state, _STYLES[node.state]),
                node.address,
                "now" if node.last_contact_s < 1 else f"{duration(node.last_contact_s)} ago",
                _way_in(node),
            )
            for drawn, node in _drawn(status)
        ]
        nodes = table(["Node", "State", "Address", "Last contact", "Accepts children"], rows, left=(0, 1, 2, 4))
        for column in nodes.columns[:3]:
            column.no_wrap = True
        show("", nodes)
        data = [(node.name, _about_data(node)) for _, node in _drawn(status) if node.data and node.state != "relaying"]
        if data:
            show("", table(["Node", "Data"], data, left=(0, 1)))
    else:
        show("Start a node with: treevote node --state DIR --name NAME --join-file join.token --labels FILE")
    blamed = {stall.node for stall in status.stalls if stall.cause is Cause.CLOCK}
    is_hub_blamed = any(stall.cause is Cause.COORDINATOR_CLOCK for stall in status.stalls)
    problems = [each for node in status.nodes for each in _problems(node, is_hub_blamed or node.name in blamed)]
    problems += [stall.words for stall in status.stalls]
    if status.held_back:
        problems.append(f"Run {status.held_back.number} is held back. {status.held_back.error}")
    if problems:
        show("", *(text(problem, "yellow") for problem in problems))
    if status.live:
        show("", *_about_live(status.live))
    if status.runs:
        show("", runs_table(status.runs))


def runs_table(runs: Sequence[RunRecord]) -> Table:
    return table(["Run", "Started", "Method", "Result"], map(_run_row, runs), left=(1, 2, 3))


def _way_in(node: NodeStatus) -> str:
    if node.gateway:
        return f"behind {node.gateway}"
    return {True: "yes", False: "no", None: ""}[node.can_be_parent]


def _about_data(node: NodeStatus) -> str:
    if node.newest_row is None:
        return node.data
    if is_elapsed(newest_ms := round(1000 * node.newest_row.timestamp())):
        when = f"at {moment(newest_ms, 1000)} elapsed"
    else:
        age_s = (datetime.now(UTC) - node.newest_row).total_seconds()
        age = f"{duration(age_s)} ago" if age_s >= 0 else f"{duration(-age_s)} from now"
        when = f"{node.newest_row:%Y-%m-%dT%H:%M:%SZ}, {age}"
    clock = "" if node.clock_offset_s is None else f"; clock {node.clock_offset_s:+z,.1f} s"
    return f"{node.data.rstrip('.')}; newest row {when}{clock}"


def _problems(node: NodeStatus, is_clock_told: bool) -> Iterator[str]:
    if node.problem:
        yield f"{node.name} {node.problem}, so trees go around that link."
    if abs(offset_s := node.clock_offset_s or 0) >= _NOTABLE_OFFSET_S and not is_clock_told:
        way = "ahead of" if offset_s > 0 else "behind"
        yield f"The clock of {node.name} is {duration(abs(offset_s))} {way} the coordinator's."


def _about_live(live: LiveStatus) -> Iterator[Text]:
    now = "No window is decided yet"
    if window := live.current:
        state = "unfamiliar" if window.unfamiliar else f"cluster {window.cluster}"
        name = f" ({window.name})" if window.name else ""
        now = f"{window.id} is {state}{name}, from {counted(window.voters, 'voter')}"
    yield text(f"Labelling {length_text(live.window_ms)} windows live with run {live.run}. {now}.")
    if live.should_learn_again:
        yield text(
            f"{live.unfamiliar_share:.0%} of the latest windows are unfamiliar: it is time to learn again with "
            f"`treevote run --window {length_text(live.window_ms)} --live`.",
            "yellow",
        )


def _drawn(status: Status) -> Iterator[tuple[str, NodeStatus]]:
    """Each node with its name on its branch, in preorder, and then those outside the tree."""
    nodes = {node.name: node for node in status.nodes}
    in_tree = [nodes.pop(name) for name in status.tree if name in nodes]
    last_child = {node.parent: node.name for node in in_tree}
    indents: dict[str | None, tuple[str, ...]] = {}
    for node in in_tree:
        if node.parent not in indents:
            indents[node.name] = ()
            yield node.name, node
            continue
        indent, is_last = indents[node.parent], last_child[node.parent] == node.name
        indents[node.name] = (*indent, "   " if is_last else "│  ")[:_MAX_INDENT]
        too_deep = f" (under {node.parent})" if len(indent) == _MAX_INDENT else ""
        yield f"{''.join(indent)}{'└─ ' if is_last else '├─ '}{node.name}{too_deep}", node
    yield from nodes.items()


def _run_row(run: RunRecord) -> tuple[str | Text, ...]:
    result = text(run.error, "red") if run.error else text(run.state)
    if run.state == "finished":
        left_out = f" ({run.n_excluded:,} left out)" if run.n_excluded else ""
        held_back = "; held back" if run.error else ""
        result = text(
            f"{counted(run.k or 0, 'cluster')} of {counted(run.n_objects or 0, 'object')}, "
            f"from {counted(run.n_nodes or 0, 'node')}{left_out}{held_back}"
        )
    return str(run.number), f"{run.started.astimezone():%Y-%m-%d %H:%M}", run.method, result
