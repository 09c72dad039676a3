"""Machines and the links between them, in memory. Every chance is drawn from one seeded generator."""

import asyncio
import errno
import os
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from treevote.runtime.host import Host
from treevote.wire.address import Address
from treevote.wire.keys import KeyPair
from treevote.wire.limits import KNOCK_S
from treevote.wire.transport import Admission, Admits, Carry, Gateway, OnBreak, OnFrame, Route

Result = TypeVar("Result")

START_S = 1_800_000_000  # the time of day at which virtual time begins

_FIRST_FREE_PORT = 49_152


@dataclass(frozen=True)
class Weather:
    """Each frame's delay is drawn on its own, so frames overtake one another."""

    max_delay_s: float = 0.0
    loss: float = 0.0
    duplication: float = 0.0
    max_compute_s: float = 0.0


class Network:
    def __init__(self, weather: Weather | None = None, seed: int = 0) -> None:
        self.weather, self.chance = weather or Weather(), random.Random(seed)
        self.names: dict[str, str] = {}  # what resolves to what
        self.cuts: list[Callable[[str, str], bool]] = []  # each says whether it stops frames from one host to another
        self.closed: set[Address] = set()  # ports that take no new connection, as behind NAT or a firewall
        self.listeners: dict[Address, _Listener | _Forwarder] = {}
        self._loop = asyncio.get_running_loop()

    def now(self) -> float:
        """The true time of day."""
        return START_S + self._loop.time()

    def is_cut(self, source: str, target: str) -> bool:
        return any(cut(source, target) for cut in self.cuts)

    def find(self, source: "Machine", address: Address) -> "_Listener | _Forwarder | None":
        """What a new connection would reach."""
        found = self.listeners.get(address)
        is_cut = self.is_cut(source.ip, address.host) or self.is_cut(address.host, source.ip)
        return (
            found
            if found and found.machine.is_on and source.is_on and address not in self.closed and not is_cut
            else None
        )

    def signal(self, source: "Machine", target: str, arrive: Callable[[], None]) -> None:
        """What TCP itself says, which no weather loses. It comes after the frames that were sent before it."""
        if source.is_on and not self.is_cut(source.ip, target):
            self._loop.call_later(self.weather.max_delay_s, arrive)

    def carry(self, source: "Machine", target: str, arrive: Carry, frame: bytes) -> None:
        weather, draw = self.weather, self.chance.random
        if not source.is_on or self.is_cut(source.ip, target) or draw() < weather.loss:
            return
        for _ in range(1 + (draw() < weather.duplication)):
            if weather.max_delay_s:
                self._loop.call_later(draw() * weather.max_delay_s, arrive, frame)
            else:
                self._loop.call_soon(arrive, frame)


class Machine:
    """One boot of a machine: the transport and the compute of a daemon."""

    def __init__(self, network: Network, ip: str) -> None:
        self.network, self.ip = network, ip
        self.is_on = True
        self.clock_offset_s = 0.0
        self.slowness_s = 0.0  # added to each computation
        self.host = Host(
            self, self.compute, network.chance.randbytes, clock=lambda: network.now() + self.clock_offset_s
        )

    def power_off(self) -> None:
        """Nothing more comes in or goes out, not even a goodbye."""
        self.is_on = False

    async def compute(self, work: Callable[[], Result]) -> Result:
        result = work()
        await asyncio.sleep(self.slowness_s + self.network.chance.random() * self.network.weather.max_compute_s)
        return result

    def listen(
        self, address: Address, keys: KeyPair, admits: Admits, on_frame: OnFrame, on_drop: Callable[[bytes], None]
    ) -> "_Listener":
        address = self._free(address)
        self.network.listeners[address] = listener = _Listener(self, address, keys.public, admits, on_frame, on_drop)
        return listener

    def connect(
        self, address: Address, peer_key: bytes, keys: KeyPair, on_frame: Carry, on_break: OnBreak
    ) -> "_Connection":
        return _Connection(self, address, peer_key, keys.public, on_frame, on_break)

    def forward(self, address: Address, target: Address, gateway: Gateway) -> "_Forwarder":
        address = self._free(address)
        self.network.listeners[address] = forwarder = _Forwarder(self, address, target, gateway)
        return forwarder

    def stand_in(self, address: Address, peer_key: bytes, keys: KeyPair, greeting: bytes) -> "_Connection":
        echo: _Connection = self.connect(address, peer_key, keys, lambda frame: echo.send(frame), lambda _: None)
        echo.send(greeting)
        return echo

    async def knock(self, address: Address, peer_key: bytes, keys: KeyPair, patience_s: float) -> bool:
        found = self.network.find(self, await self.resolve(address))
        if isinstance(found, _Listener) and found.key == peer_key:
            found.admits(keys.public)
            return True
        await asyncio.sleep(KNOCK_S)
        return False

    async def resolve(self, address: Address) -> Address:
        return Address(self.network.names.get(address.host, address.host), address.port)

    async def reach(self, address: Address) -> Route:
        there = await self.resolve(address)
        if not (found := self.network.find(self, there)):
            raise OSError(errno.EHOSTUNREACH, os.strerror(errno.EHOSTUNREACH))
        return Route(there, self.ip, found.gateway if isinstance(found, _Forwarder) else None)

    def source_for(self, there: Address) -> str:
        return self.ip

    def _free(self, address: Address) -> Address:
        address = Address(self.ip, address.port or _FIRST_FREE_PORT)
        if (earlier := self.network.listeners.get(address)) and earlier.machine.is_on:
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
        return address


@dataclass(eq=False)
class _Port:
    """What has accepted connections. Closing it cuts them."""

    machine: Machine
    address: Address
    callers: dict["_Connection", "_Connection | None"] = field(default_factory=dict, init=False)

    def close(self) -> None:
        listeners = self.machine.network.listeners
        if listeners.get(self.address) is self:
            del listeners[self.address]
        for caller in list(self.callers):
            self.cut(caller)

    def cut(self, caller: "_Connection", refusal: Admission | None = None) -> None:
        self.part_with(caller)
        self.machine.network.signal(self.machine, caller.machine.ip, partial(caller.hear_break, refusal))

    def part_with(self, caller: "_Connection") -> None:
        if onward := self.callers.pop(caller, None):
            onward.close()

    def way_back(self, caller: "_Connection") -> Carry:
        return partial(self.machine.network.carry, self.machine, caller.machine.ip, caller.hear)


@dataclass(eq=False)
class _Listener(_Port):
    key: bytes
    admits: Admits
    on_frame: OnFrame
    on_drop: Callable[[bytes], None]

    def take(self, caller: "_Connection", frame: bytes) -> None:
        if caller not in self.callers:
            if caller.peer_key != self.key:
                return
            if (admission := self.admits(caller.key)) is not Admission.ADMITTED:
                caller.is_refused = True
                self.cut(caller, admission)
                return
            self.callers[caller] = None
        self.on_frame(caller.key, frame, self.way_back(caller))

    def part_with(self, caller: "_Connection") -> None:
        if caller in self.callers and self.machine.is_on:
            self.on_drop(caller.key)
        super().part_with(caller)

    def evict(self) -> None:
        for caller in [each for each in self.callers if self.admits(each.key) is not Admission.ADMITTED]:
            self.cut(caller)


@dataclass(eq=False)
class _Forwarder(_Port):
    target: Address
    gateway: Gateway

    def take(self, caller: "_Connection", frame: bytes) -> None:
        if not (onward := self.callers.get(caller)):
            back, cut = self.way_back(caller), partial(self.cut, caller)
            self.callers[caller] = onward = _Connection(
                self.machine, self.target, caller.peer_key, caller.key, back, cut
            )
        onward.send(frame)


@dataclass(eq=False)
class _Connection:
    """As under CURVE, a listener judges a connection once, and its refusal stands."""

    machine: Machine
    address: Address
    peer_key: bytes
    key: bytes
    on_frame: Carry | None
    on_break: OnBreak
    is_refused: bool = False

    def send(self, frame: bytes) -> None:
        if self.on_frame:
            self.machine.network.carry(self.machine, self.address.host, self._arrive, frame)

    def close(self) -> None:
        self.on_frame = None
        if port := self.machine.network.listeners.get(self.address):
            self.machine.network.signal(self.machine, self.address.host, partial(port.part_with, self))

    def hear(self, frame: bytes) -> None:
        if self.on_frame and self.machine.is_on:
            self.on_frame(frame)

    def hear_break(self, refusal: Admission | None) -> None:
        if self.on_frame and self.machine.is_on:
            self.on_break(refusal)

    def _arrive(self, frame: bytes) -> None:
        network = self.machine.network
        port = network.listeners.get(self.address)
        is_barred = self.is_refused or (self.address in network.closed and not (port and self in port.callers))
        if port and port.machine.is_on and not is_barred:
            port.take(self, frame)
