"""A run's bytes: what each node counted on the link to its parent, and what the control links carried."""

from collections import Counter
from collections.abc import Iterable, Mapping

from treevote.coordinator.topology.plan import Plan
from treevote.protocol.outcome import LinkTraffic, Traffic
from treevote.wire.link import Link
from treevote.wire.messages import Counted

_ABANDONED = "abandoned attempts"


class TrafficMeter:
    def __init__(self, control_links: Iterable[Link | None]) -> None:
        self._opening_bytes: dict[Link, int] = {}
        self._counts: dict[str, Counted] = {}
        self._abandoned_down_bytes, self._abandoned_up_bytes = Counter[str](), Counter[str]()
        for link in control_links:
            self.watch(link)

    def watch(self, control_link: Link | None) -> None:
        if control_link:
            self._opening_bytes[control_link] = control_link.sent_bytes + control_link.received_bytes

    def enter(self, name: str, counted: Counted) -> None:
        self._counts[name] = counted

    def abandon(self) -> None:
        """Book the counts so far under one phase, since their attempt has failed."""
        for name, counted in self._counts.items():
            self._abandoned_down_bytes[name] += sum(counted.down_bytes.values())
            self._abandoned_up_bytes[name] += sum(counted.up_bytes.values())
        self._counts.clear()

    def traffic(self, tree: Plan, rounds: Mapping[str, int]) -> Traffic:
        links = []
        for name, parent in zip(tree.names, tree.parents, strict=True):
            counted = self._counts.get(name) or Counted(0, False, {}, {}, "")
            down = Counter(counted.down_bytes) + Counter({_ABANDONED: self._abandoned_down_bytes[name]})
            up = Counter(counted.up_bytes) + Counter({_ABANDONED: self._abandoned_up_bytes[name]})
            links.append(LinkTraffic(name, None if parent is None else tree.names[parent], dict(down), dict(up)))
        control_bytes = sum(link.sent_bytes + link.received_bytes - then for link, then in self._opening_bytes.items())
        return Traffic(links, control_bytes, dict(rounds))

    def lacking_models(self) -> set[str]:
        return {name for name, each in self._counts.items() if each.lacks_model}

    def warnings(self) -> list[str]:
        return [f"{name} {each.warning.rstrip('.')}." for name, each in sorted(self._counts.items()) if each.warning]
