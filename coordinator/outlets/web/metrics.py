"""The fleet in Prometheus's text format. A scrape asks no node anything."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args, get_type_hints

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from treevote.coordinator.outlets.web.watch import Watch, data_age_s
from treevote.coordinator.status import NodeStatus, Status
from treevote.protocol.outcome import LinkTraffic

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_NODE_STATES = get_args(get_type_hints(NodeStatus)["state"])


@dataclass(frozen=True)
class FleetMetrics(Collector):
    status: Status
    states: Mapping[int, str | None]
    links: Mapping[str, LinkTraffic]
    watch: Watch

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        return [*self._nodes(), *self._runs(), *self._live()]

    def _nodes(self) -> Iterator[Metric]:
        nodes = self.status.nodes
        counts = dict.fromkeys(_NODE_STATES, 0) | Counter[str](node.state for node in nodes)
        yield _family("nodes", "Enrolled nodes in each state.", counts, "state")
        for name, meaning, values in (
            ("up", "1 if the node is in touch.", {node.name: node.state != "offline" for node in nodes}),
            ("data_age_seconds", "Age of its log's newest row.", {node.name: data_age_s(node) for node in nodes}),
            ("clock_offset_seconds", "How far its clock is off.", {node.name: node.clock_offset_s for node in nodes}),
            (
                "last_run_bytes",
                "Bytes on the link to its parent in the latest finished run.",
                {name: link.size_bytes for name, link in self.links.items()},
            ),
        ):
            yield _family(f"node_{name}", meaning, values, "node")

    def _runs(self) -> Iterator[Metric]:
        yield _family("runs_total", "Runs that have ended, by result.", self.watch.n_runs, "result")
        yield _family("run_bytes_total", "Bytes that runs have sent over their trees.", self.watch.sent_bytes)
        yield _family("runs_waiting", "Runs that were asked for and have not begun.", self.status.n_waiting)
        if last := next((run for run in self.status.runs if run.state != "running"), None):
            yield _family("last_run_failed", "1 if the latest run failed.", last.state == "failed")
            yield _family("last_run_timestamp_seconds", "When the latest run began.", last.started.timestamp())

    def _live(self) -> Iterator[Metric]:
        live, heard = self.status.live, self.watch.freshness
        stalls = {(stall.cause, stall.node or ""): 1 for stall in self.status.stalls}
        yield _family("stall", "1 for each cause of a missing vote or an undecided window.", stalls, "cause", "node")
        yield _family("run_held_back", "1 while a run waits to be accepted.", self.status.held_back is not None)
        yield _family("live", "1 while new windows are being labelled.", live is not None)
        yield _family("windows_total", "Windows that have become the current state.", heard.n_windows)
        yield _family("unfamiliar_windows_total", "Those that were unlike anything learnt.", heard.n_unfamiliar)
        if not live:
            return
        yield _family("window_length_seconds", "The length of a window.", live.window_ms / 1000)
        yield _family("unfamiliar_ratio", "The share of the latest windows that are unfamiliar.", live.unfamiliar_share)
        yield _family("should_learn_again", "1 if too many windows are unfamiliar.", live.should_learn_again)
        if window := live.current:
            states = {
                (str(number), name or ""): name == window.name if name else number == window.cluster
                for number, name in self.states.items()
            }
            yield _family("state", "1 for the current state.", states, "number", "name")
            end_s = (window.start_ms + window.length_ms) / 1000
            yield _family("state_timestamp_seconds", "When the current state's window ended.", end_s)
            yield _family("state_unfamiliar", "1 if that window is unlike anything learnt.", window.unfamiliar)
            yield _family("state_confidence_ratio", "The probability of that state.", window.confidence)
            yield _family("state_voters", "The nodes that voted on it.", window.voters)


def _family(name: str, meaning: str, values: Mapping[Any, float | None] | float | None, *labels: str) -> Metric:
    """A key is one label's value, or a tuple of several. A value of None has no sample."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"treevote_{name}", meaning, labels=labels)
    for key, value in (values if isinstance(values, Mapping) else {(): values}).items():
        if value is not None:
            family.add_metric([key] if isinstance(key, str) else key, value)
    return family
