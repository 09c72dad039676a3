"""What can befall a fleet that labels live, beside the faults of a run: its clocks, disks, logs and operator."""

import asyncio
import itertools
import random
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.errors import TreevoteError
from treevote.protocol.job import Options, Period
from treevote.simulation.faults import Crash, InjectedFault
from treevote.simulation.fleet import COORDINATOR, Fleet
from treevote.simulation.made_log import N_STATES, WINDOW_MS, MadeLog, Rotation, WrittenLog
from treevote.simulation.network import START_S
from treevote.simulation.trial import draw_fault
from treevote.wire.messages import NameCluster, PruneRuns, PruneWindows, Request, UseRun

_MONTH_S = 30 * 86_400


@dataclass(frozen=True)
class WrongClock:
    name: str
    offset_s: float
    duration_s: float

    async def strike(self, fleet: Fleet) -> None:
        fleet.machines[self.name].clock_offset_s = self.offset_s
        await asyncio.sleep(self.duration_s)
        fleet.machines[self.name].clock_offset_s = 0


@dataclass(frozen=True)
class FullDisk:
    """A node can store no model, or the coordinator can add and change no row."""

    name: str
    duration_s: float

    async def strike(self, fleet: Fleet) -> None:
        self._set(fleet, is_full=True)
        await asyncio.sleep(self.duration_s)
        self._set(fleet, is_full=False)

    def _set(self, fleet: Fleet, is_full: bool) -> None:
        if self.name != COORDINATOR:
            fleet.states[self.name].is_full = is_full
            return
        with fleet.store.database.transaction() as db:
            tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
            for (table,), change in itertools.product(tables.fetchall(), ["INSERT", "UPDATE"]):
                db.execute(f"DROP TRIGGER IF EXISTS {change}_{table}")
                if is_full:
                    refusal = "BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
                    db.execute(f"CREATE TRIGGER {change}_{table} BEFORE {change} ON {table} {refusal}")


@dataclass(frozen=True)
class Hole:
    """A node's logger writes nothing."""

    name: str
    duration_s: float

    async def strike(self, fleet: Fleet) -> None:
        now_s = fleet.network.now()
        cast(MadeLog | WrittenLog, fleet.sources[self.name]).pauses_s.append((now_s, now_s + self.duration_s))
        await asyncio.sleep(self.duration_s)


@dataclass(frozen=True)
class WrongDates:
    name: str
    offset_s: float

    async def strike(self, fleet: Fleet) -> None:
        cast(WrittenLog, fleet.sources[self.name]).misdate(self.offset_s)


@dataclass(frozen=True)
class Rotate:
    """With `down_s`, the node is off for so long, and its log is rotated halfway through."""

    name: str
    how: Rotation
    down_s: float

    async def strike(self, fleet: Fleet) -> None:
        asyncio.get_running_loop().call_later(
            self.down_s / 2, cast(WrittenLog, fleet.sources[self.name]).rotate, self.how
        )
        await (Crash(self.name, self.down_s).strike(fleet) if self.down_s else asyncio.sleep(0))


@dataclass(frozen=True)
class Command:
    """What the operator asks for. It may fail, as it would at a terminal."""

    request: RunRequest | Request

    async def strike(self, fleet: Fleet) -> None:
        with suppress(TreevoteError):
            await (fleet.run(self.request) if isinstance(self.request, RunRequest) else fleet.ask(self.request))


LiveFault = InjectedFault | WrongClock | FullDisk | Hole | WrongDates | Rotate | Command


def learning(k: int = N_STATES, window_ms: int = WINDOW_MS, *, live: bool = True) -> RunRequest:
    return RunRequest(Options(k=k, period=Period(window_ms), deliver=True), Topology(), live=live)


def draw_live_fault(chance: random.Random, names: list[str], has_files: bool) -> LiveFault:
    node, duration_s = chance.choice(names), round(chance.uniform(5, 90), 2)
    machine = chance.choice([node, COORDINATOR])
    k, window_ms = chance.choice([2, N_STATES, N_STATES, 4]), chance.choice([1, 1, 1, 2]) * WINDOW_MS
    until_ms = 1000 * (START_S + chance.choice([-300, chance.randrange(60), _MONTH_S]))
    rotation: Rotation = chance.choice(["copytruncate", "rename", "compress"])
    weights: list[tuple[LiveFault, int]] = [
        (draw_fault(chance, names), 8),
        (Command(learning(k, window_ms, live=chance.random() < 0.7)), 4),
        (Command(PruneWindows(until_ms) if chance.random() < 0.7 else PruneRuns(0)), 2),
        (Command(UseRun(1) if chance.random() < 0.5 else NameCluster(0, "named")), 2),
        (WrongClock(machine, chance.choice([-1, 1]) * chance.choice([60, 7_200, _MONTH_S]), duration_s), 3),
        (FullDisk(machine, duration_s), 3),
        (Hole(node, duration_s), 2),
        (WrongDates(node, chance.choice([-START_S, _MONTH_S])), 5 * has_files),
        (Rotate(node, rotation, chance.choice([0, duration_s])), 12 * has_files),
    ]
    return chance.choices(*zip(*weights, strict=True))[0]
