"""The real coordinator and node daemons, each on a machine of an in-memory network."""

import asyncio
import time
from collections.abc import Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from treevote.choices import COORDINATOR_PORT, NODE_PORT
from treevote.coordinator.client import converse
from treevote.coordinator.daemon import Coordinator
from treevote.coordinator.roster import check_names
from treevote.coordinator.status import RunRequest, Status
from treevote.coordinator.store.store import Store
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.holdings import Holding
from treevote.limits import check_size
from treevote.node.daemon import NodeDaemon
from treevote.node.ports import Addresses
from treevote.node.sources.source import Fixed, Source
from treevote.node.state import MemoryState
from treevote.progress import Tell
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import check_options
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.network import Machine, Network
from treevote.wire.address import Address
from treevote.wire.codec import wrap
from treevote.wire.keys import KEY_BYTES, KeyPair, Token
from treevote.wire.messages import GetStatus, Request, StartRun

# No node can have this name, so it stands for the coordinator among the machines.
COORDINATOR = ""

_ADDRESS = Address("coordinator", COORDINATOR_PORT)
_STALL_S = 60  # over perfect links, virtual time passes only if something is stuck


def run_simulated(
    holdings: Mapping[str, Holding], options: Options, topology: Topology, on_progress: Tell | None = None
) -> Outcome:
    """One run over perfect links. Its `seconds` are those that the simulation took."""
    started = time.perf_counter()
    check_size(max(holding.clustering.n_objects for holding in holdings.values()), len(holdings))
    check_names(holdings)
    check_options(options, holdings)
    request = RunRequest(options, topology, len(holdings), options.min_nodes, _STALL_S)

    async def run_once() -> Outcome:
        async with Fleet(Network(), {name: Fixed(holding) for name, holding in holdings.items()}) as fleet:
            return await fleet.coordinator.service.queue.run(request, on_progress or (lambda _: None))

    outcome = run_in_virtual_time(run_once())
    # A plan may have places that are still empty.
    excluded = [each for each in outcome.excluded if each.name in holdings]
    return msgspec.structs.replace(outcome, excluded=excluded, seconds=time.perf_counter() - started)


@dataclass(frozen=True)
class Site:
    """How the machines are connected, where they do not all simply reach one another."""

    closed: Collection[str] = ()  # nodes that can dial out, but accept no child
    # Nodes with no route but to their gateways, in the order that they try them, and to those that come through them.
    gateways: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def beyond(self, names: Collection[str]) -> set[str]:
        """These nodes, and all that may be coming through them."""
        found = set(names)
        while more := {name for name, ways in self.gateways.items() if found & set(ways)} - found:
            found |= more
        return found


_ONE_NETWORK = Site()


@dataclass
class Disk(MemoryState):
    """A node's state. While its disk is full, a new model lasts only until the node stops."""

    is_full: bool = False
    unstored: set[int] = field(default_factory=set)

    def keep_model(self, model_id: int, data: bytes) -> None:
        super().keep_model(model_id, data)
        if self.is_full:
            self.unstored.add(model_id)
            raise OSError("No space left on device")


class Fleet:
    """Entering it starts every machine. Keys and the store outlive a crash, as they would on a disk."""

    coordinator: Coordinator

    def __init__(self, network: Network, sources: Mapping[str, Source], site: Site = _ONE_NETWORK) -> None:
        self.site = site
        if site.gateways:
            network.cuts.append(self._is_unrouted)
        self._names: dict[str, str] = {}  # of the machine at each address
        self.network, self.sources, self.store = network, dict(sources), Store()
        self.keys, self._operator = self.new_keys(), self.new_keys()
        self.states: dict[str, Disk] = {}
        self.machines: dict[str, Machine] = {}
        self.daemons: dict[str, asyncio.Task[None]] = {}
        self._crashed: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        self.start(COORDINATOR)
        for name in self.sources:
            self.start(name)
        return self

    async def __aexit__(self, *_: object) -> None:
        for name in list(self.daemons):
            self.crash(name)
        await asyncio.wait(self._crashed)
        self.store.close()
        for daemon in self._crashed:
            if not daemon.cancelled():
                daemon.result()

    @property
    def token(self) -> Token:
        return Token([_ADDRESS], self.keys.public, self.store.secret())

    def new_keys(self) -> KeyPair:
        return KeyPair.of(self.network.chance.randbytes(KEY_BYTES))

    def start(self, name: str, *, moved: bool = False) -> None:
        """Boot a machine that is off, at a new address if it has `moved`."""
        ip = f"host-{len(self.machines)}" if name not in self.machines else self.machines[name].ip + "x" * moved
        machine = Machine(self.network, ip)
        machine.clock_offset_s = self.machines.get(name, machine).clock_offset_s
        self.machines[name] = machine
        self._names[ip] = name
        serving: Coroutine[Any, Any, None]
        if name == COORDINATOR:
            self.network.names[_ADDRESS.host] = ip
            self.coordinator = Coordinator(machine.host, self.store, self.keys, _ADDRESS, self._operator.public)
            serving = _serve_for_ever(self.coordinator)
        else:
            if name not in self.states:
                self.states[name] = Disk(self.new_keys(), self.token)
            while self.states[name].unstored:
                del self.states[name].models[self.states[name].unstored.pop()]
            if name in self.site.closed:
                self.network.closed.add(Address(ip, NODE_PORT))
            self.network.names[f"{name}.local"] = ip
            ways = [Address(f"{way}.local", COORDINATOR_PORT) for way in self.site.gateways.get(name, ())]
            is_gateway = any(name in each for each in self.site.gateways.values())
            addresses = Addresses(coordinators=ways, gateway=Address(ip, COORDINATOR_PORT) if is_gateway else None)
            serving = NodeDaemon(machine.host, self.states[name], name, self.sources[name], addresses).serve()
        self.daemons[name] = asyncio.create_task(serving)

    def crash(self, name: str) -> None:
        self.machines[name].power_off()
        self.stop(name)

    def stop(self, name: str) -> None:
        """As by SIGTERM."""
        self._crashed.append(self.daemons.pop(name))
        self._crashed[-1].cancel()

    async def ready(self) -> None:
        """Wait until every node is in touch and has looked at its data."""
        roster = self.coordinator.roster
        while sum(member.data is not None for member in roster.online) < len(self.sources):
            roster.changed.clear()
            await roster.changed.wait()

    async def ask(self, request: Request, kind: Any = None, tell: Tell | None = None) -> Any:
        """Make a request as the operator."""
        host = Machine(self.network, "operator").host
        address = await host.transport.resolve(_ADDRESS)
        return await converse(host, address, self.keys.public, self._operator, request, kind, tell)

    async def run(self, request: RunRequest, tell: Tell | None = None) -> Outcome:
        return self.store.outcome(await self.ask(StartRun(wrap(request)), int, tell))

    async def status(self) -> Status:
        return await self.ask(GetStatus(), Status)

    def _is_unrouted(self, source: str, target: str) -> bool:
        one, other, ways = self._names.get(source, ""), self._names.get(target, ""), self.site.gateways
        return (one in ways or other in ways) and one not in ways.get(other, ()) and other not in ways.get(one, ())


async def _serve_for_ever(coordinator: Coordinator) -> None:
    async with coordinator.serving():
        await asyncio.Event().wait()
