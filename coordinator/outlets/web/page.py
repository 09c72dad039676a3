"""The live page as HTML. It is drawn here with the report's charts, and its script only swaps in what has changed."""

import asyncio
import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from treevote.coordinator.outlets.web.run_form import RunForm
from treevote.coordinator.outlets.web.watch import Watch, age_s, data_age_s
from treevote.coordinator.service import OperatorService
from treevote.coordinator.status import NodeStatus, Status
from treevote.files.logs.options import length_text, window_ms_of
from treevote.protocol.outcome import LinkTraffic
from treevote.protocol.timeline import UNFAMILIAR, Window
from treevote.report.rendering import environment
from treevote.report.timeline import draw_timeline
from treevote.report.tree_picture import draw_tree

SPANS = ("10min", "1h", "1d", "7d", "30d", "366d")

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPT = (_TEMPLATES / "page.js").read_text()
SCRIPT_DIGEST = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()

_USUAL_WINDOWS, _MOST_WINDOWS = 500, 1_000_000
_LISTED_RUNS = 20
_LATE_WINDOWS, _LATE_S = 3, 10  # both must have passed


@dataclass(frozen=True)
class NodeRow:
    node: NodeStatus
    link: LinkTraffic  # with the latest run's bytes
    age_s: float | None
    problems: list[str]

    @property
    def health(self) -> str:
        if self.node.state == "offline":
            return "down"
        return "ailing" if self.problems or self.node.state in ("starting", "abstaining") else "well"


def sign_in_page() -> str:
    return _render("sign_in.html")


async def live_page(service: OperatorService, watch: Watch, span: str | None, can_change: bool, failure: str) -> str:
    """`failure` is why the last run that the page asked for did not finish."""
    n_events = watch.n_events  # taken first, so that nothing that happens meanwhile is missed
    status, current, links = await service.status(probe=False), await service.current(), await watch.links()
    spans, timeline = _spans(current), None
    if current:
        usual = (each for each in spans if window_ms_of(each) >= _USUAL_WINDOWS * current.length_ms)
        span = span if span in spans else next(usual, spans[-1])
        timeline = await service.timeline(since_ms=current.start_ms + current.length_ms - window_ms_of(span))
    states, runs, last = await service.states(), await service.runs(_LISTED_RUNS), await service.queue.last_request()

    def draw() -> str:
        rows = {node.name: _row(node, links.get(node.name), status) for node in status.nodes}
        tree = [rows[name].link for name in status.tree if name in rows]
        waited_s = age_s(current.start_ms + current.length_ms) if current else None
        return _render(
            "live.html",
            n_events=n_events,
            can_change=can_change,
            status=status,
            current=current,
            state=current and (UNFAMILIAR if current.unfamiliar else current.cluster),
            length=current and length_text(current.length_ms),
            late_s=waited_s if current and _is_late(waited_s, status) else None,
            states=states,
            names={**(timeline.names if timeline else {}), **{key: name for key, name in states.items() if name}},
            spans=spans,
            span=span,
            chart=draw_timeline(timeline) if timeline else None,
            rows=sorted(rows.values(), key=lambda row: ("down", "ailing", "well").index(row.health)),
            tree=draw_tree(tree, {}, {}) if tree else None,
            health={name: row.health for name, row in rows.items()},
            runs=runs,
            form=RunForm.of(last),
            progress=watch.progress,
            failure=failure,
        )

    return await asyncio.to_thread(draw)


def _spans(current: Window | None) -> list[str]:
    fitting = [each for each in SPANS if current and 2 <= window_ms_of(each) // current.length_ms <= _MOST_WINDOWS]
    return fitting or [SPANS[-1]]


def _row(node: NodeStatus, last: LinkTraffic | None, status: Status) -> NodeRow:
    link = LinkTraffic(node.name, node.parent, last.down_bytes if last else {}, last.up_bytes if last else {})
    age = data_age_s(node)
    stopped = "its log has stopped growing" if node.state != "offline" and _is_late(age, status) else None
    no_vote = node.live_problem if node.state == "ready" else None
    return NodeRow(node, link, age, list(filter(None, [no_vote, node.problem, stopped])))


def _is_late(age: float | None, status: Status) -> bool:
    return bool(status.live and age and age > max(_LATE_WINDOWS * status.live.window_ms / 1000, _LATE_S))


def _render(template: str, **values: object) -> str:
    return environment(_TEMPLATES).get_template(template).render(values, script=Markup(_SCRIPT))
