"""What can befall a simulated fleet. Each fault strikes, lasts a while and, if it is let run, heals."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from treevote.progress import RoundBegan, RunEvent
from treevote.simulation.fleet import Fleet


@dataclass(frozen=True)
class Crash:
    """A power cut of a node, or of `COORDINATOR`. It boots again after `duration_s`."""

    name: str
    duration_s: float
    moved: bool = False

    async def strike(self, fleet: Fleet) -> None:
        if self.name in fleet.daemons:
            fleet.crash(self.name)
            await asyncio.sleep(self.duration_s)
            fleet.start(self.name, moved=self.moved)


@dataclass(frozen=True)
class Partition:
    """These nodes hear only one another."""

    names: tuple[str, ...]
    duration_s: float

    async def strike(self, fleet: Fleet) -> None:
        inside = {fleet.machines[name].ip for name in self.names}
        await _cut(fleet, lambda source, target: (source in inside) != (target in inside), self.duration_s)


@dataclass(frozen=True)
class Firewall:
    """Nothing gets from one node to another, though the other way is open."""

    source: str
    target: str
    duration_s: float

    async def strike(self, fleet: Fleet) -> None:
        way = fleet.machines[self.source].ip, fleet.machines[self.target].ip
        await _cut(fleet, lambda source, target: (source, target) == way, self.duration_s)


@dataclass(frozen=True)
class Slowness:
    """Each computation that a machine begins in this time takes `duration_s`."""

    name: str
    duration_s: float

    async def strike(self, fleet: Fleet) -> None:
        machine = fleet.machines[self.name]
        machine.slowness_s = self.duration_s
        await asyncio.sleep(self.duration_s)
        machine.slowness_s = 0


InjectedFault = Crash | Partition | Firewall | Slowness


class Script:
    """Give it to a run as its `tell`. Each fault strikes when its round is announced; round 0 strikes at once."""

    def __init__(self, fleet: Fleet, *faults: tuple[int, InjectedFault]) -> None:
        self._fleet, self._pending = fleet, list(faults)
        self._struck: list[asyncio.Task[None]] = []
        self.heard: list[RunEvent] = []
        self._strike(0)

    def __call__(self, news: RunEvent) -> None:
        self.heard.append(news)
        if isinstance(news, RoundBegan):
            self._strike(news.number)

    async def healed(self) -> None:
        await asyncio.gather(*self._struck)

    def _strike(self, number: int) -> None:
        self._struck += [asyncio.create_task(each.strike(self._fleet)) for due, each in self._pending if due <= number]
        self._pending = [(due, each) for due, each in self._pending if due > number]


async def _cut(fleet: Fleet, stops: Callable[[str, str], bool], duration_s: float) -> None:
    fleet.network.cuts.append(stops)
    await asyncio.sleep(duration_s)
    fleet.network.cuts.remove(stops)
