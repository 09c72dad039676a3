"""A fleet's status in the terminal: the tree, drawn beside each node's state, and the latest runs."""

from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from treevote.cli.display.terminal import show, table, text
from treevote.coordinator.status import NodeStatus, Status
from treevote.coordinator.store.records import RunRecord
from treevote.phrases import counted, duration

_STYLES = {"ready": "green", "starting": "yellow", "abstaining": "yellow", "offline": "red"}
_MAX_INDENT = 8  # levels; a chain would otherwise run off the screen


def show_status(status: Status) -> None:
    n_ready = sum(node.state == "ready" for node in status.nodes)
    waiting = f" {counted(status.n_waiting, 'run')} waiting." if status.n_waiting else ""
    show(f"Coordinator on {status.address}: {n_ready:,} of {counted(len(status.nodes), 'node')} ready.{waiting}")
    if status.nodes:
        rows = [
            (
                text(drawn),
                text(node.state, _STYLES[node.state]),
                node.address,
                f"{duration(node.last_contact_s)} ago",
                node.data,
            )
            for drawn, node in _drawn(status)
        ]
        nodes = table(["Node", "State", "Address", "Last contact", "Data"], rows, left=(0, 1, 2, 4))
        for column in nodes.columns[:4]:
            column.no_wrap = True
        show("", nodes)
    else:
        show("Start a node with: treevote node --state DIR --name NAME --join-file join.token --labels FILE")
    if problems := [text(f"In the last run {n.name} {n.problem}.", "yellow") for n in status.nodes if n.problem]:
        show("", *problems)
    if status.runs:
        show("", runs_table(status.runs))


def runs_table(runs: Sequence[RunRecord]) -> Table:
    return table(["Run", "Started", "Method", "Result"], map(_run_row, runs), left=(1, 2, 3))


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
        result = text(
            f"{counted(run.k or 0, 'cluster')} of {counted(run.n_objects or 0, 'object')}, "
            f"from {counted(run.n_nodes or 0, 'node')}{left_out}"
        )
    return str(run.number), f"{run.started.astimezone():%Y-%m-%d %H:%M}", run.method, result
