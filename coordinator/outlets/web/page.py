"""The live page as HTML. It is drawn here with the report's charts, and its script only swaps in what has changed."""

import asyncio
import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from treevote.coordinator.outlets.web.forms import Lesson, RunForm
from treevote.coordinator.outlets.web.watch import Watch, data_age_s
from treevote.coordinator.service import OperatorService
from treevote.coordinator.status import NodeStatus, Stall
from treevote.files.logs.options import window_ms_of
from treevote.phrases import length_text
from treevote.protocol.outcome import LinkTraffic
from treevote.protocol.timeline import Window, namesakes
from treevote.report.rendering import environment
from treevote.report.timeline import draw_timeline
from treevote.report.tree_picture import draw_tree
from treevote.views.decision import UNDECIDED, UNFAMILIAR

SPANS = {each: window_ms_of(each) for each in ("10min", "1h", "6h", "1d", "7d", "30d", "366d")}

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPT = "".join((_TEMPLATES / name).read_text() for name in ("page.js", "choose.js"))
SCRIPT_DIGEST = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()

_USUAL_WINDOWS, _LEAST_WINDOWS, _MOST_WINDOWS = 500, 10, 1_000_000
_LISTED_RUNS = 20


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


class Shown:
    """The time that the timeline shows: a span that ends at `until_ms`, or at the present if that is None."""

    def __init__(self, current: Window, span: str | None, until_ms: int | None) -> None:
        n_windows = {each: span_ms // current.length_ms for each, span_ms in SPANS.items()}
        fitting = [each for each in SPANS if _LEAST_WINDOWS <= n_windows[each] <= _MOST_WINDOWS] or ["366d"]
        usual = next((each for each in fitting if n_windows[each] >= _USUAL_WINDOWS), fitting[-1])
        self.spans, self.span = {each: SPANS[each] for each in fitting}, span if span in fitting else usual
        span_ms, present_ms = SPANS[self.span], current.start_ms + current.length_ms
        self.until_ms = max(until_ms, 1) if until_ms is not None and until_ms < present_ms else None
        end_ms = self.until_ms or present_ms
        self.since_ms, self.earlier_ms, self.later_ms = end_ms - span_ms, end_ms - span_ms // 2, end_ms + span_ms // 2


def sign_in_page() -> str:
    return _render("sign_in.html")


async def live_page(
    service: OperatorService, watch: Watch, span: str | None, until_ms: int | None, can_change: bool, failure: str
) -> str:
    """`failure` is why the last run that the page asked for did not finish."""
    n_events = watch.n_events  # taken first, so that nothing that happens meanwhile is missed
    status, current, links = await service.status(probe=False), await service.current(), await service.links()
    shown = Shown(current, span, until_ms) if current else None
    timeline = None
    if shown and current:
        since_ms, until_ms = shown.since_ms, shown.until_ms
        timeline = await (service.timeline(since_ms, until_ms) if until_ms else watch.timeline(since_ms, current))
    values = await _states(service, timeline.names if timeline else {}) | {
        "why": await service.why(current.start_ms) if current else None,
        "sentences": await service.sentences(),
        "examples": (await service.examples())[::-1],
        "runs": await service.runs(_LISTED_RUNS),
        "form": RunForm.of(await service.queue.last_request()),
        "is_current": watch.freshness.left_s() > 0,
        "silent_s": watch.freshness.silent_s(),
    }

    def draw() -> str:
        stalls = {stall.node: stall for stall in status.stalls}
        rows = {node.name: _row(node, links.get(node.name), stalls.get(node.name)) for node in status.nodes}
        tree = [rows[name].link for name in status.tree if name in rows]
        return _render(
            "live.html",
            **values,
            n_events=n_events,
            can_change=can_change,
            status=status,
            stalls=sorted(status.stalls, key=lambda stall: stall.node is not None),
            current=current,
            length=current and length_text(current.length_ms),
            view=shown,
            chart=draw_timeline(timeline) if timeline else None,
            rows=sorted(rows.values(), key=lambda row: ("down", "ailing", "well").index(row.health)),
            tree=draw_tree(tree, {}, {}) if tree else None,
            health={name: row.health for name, row in rows.items()},
            progress=watch.progress,
            failure=failure,
        )

    return await asyncio.to_thread(draw)


async def why_part(service: OperatorService, since_ms: int, until_ms: int) -> str:
    """The part of the page that explains the first window between these times."""
    timeline = await service.timeline(since_ms, until_ms)
    states = await _states(service, timeline.names)
    return _render("why.html", **states, window=next(iter(timeline), None), why=await service.why(since_ms))


async def _states(service: OperatorService, earlier_names: Mapping[int, str]) -> dict[str, object]:
    """States that share a name have the colour of the lowest of their numbers."""
    states = await service.states()
    names = {**earlier_names, **{number: name for number, name in states.items() if name}}
    every = [*states, *names]
    colours = dict(zip(every, namesakes(every, names), strict=True))
    numbers = {name: colours[number] for number, name in names.items()}
    return {"states": states, "names": names, "colours": colours, "numbers": numbers}


def _row(node: NodeStatus, last: LinkTraffic | None, stall: Stall | None) -> NodeRow:
    link = LinkTraffic(node.name, node.parent, last.down_bytes if last else {}, last.up_bytes if last else {})
    return NodeRow(node, link, data_age_s(node), list(filter(None, [stall.words if stall else None, node.problem])))


def _state_of(window: Window) -> int:
    return UNFAMILIAR if window.unfamiliar else UNDECIDED if window.cluster is None else window.cluster


def _render(template: str, **values: object) -> str:
    templates = environment(_TEMPLATES)
    templates.filters.update(state_of=_state_of, lesson=Lesson.fields_of)
    return templates.get_template(template).render(values, script=Markup(_SCRIPT))
