"""Machines and the links between them, in memory. Every chance is drawn from one seeded generator."""

import asyncio
import errno
import os
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from treevote.runtime.host import Host
from treevote.wire.address import Address
from treevote.wire.keys import KeyPair
from treevote.wire.transport import Carry, OnFrame, Route

Result = TypeVar("Result")

_FIRST_FREE_PORT = 49_152
_START_S = 1_800_000_000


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
        self.listeners: dict[Address, _Listener] = {}
        self._loop = asyncio.get_running_loop()

    def now(self) -> float:
        """The true time of day."""
        return _START_S + self._loop.time()

    def is_cut(self, source: str, target: str) -> bool:
        return any(cut(source, target) for cut in self.cuts)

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
        self, address: Address, keys: KeyPair, admits: Callable[[bytes], bool], on_frame: OnFrame
    ) -> "_Listener":
        address = Address(self.ip, address.port or _FIRST_FREE_PORT)
        if (earlier := self.network.listeners.get(address)) and earlier.machine.is_on:
            raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
        self.network.listeners[address] = listener = _Listener(self, address, keys.public, admits, on_frame)
        return listener

    def connect(self, address: Address, peer_key: bytes, keys: KeyPair, on_frame: Carry) -> "_Connection":
        return _Connection(self, address, peer_key, keys.public, on_frame)

    async def resolve(self, address: Address) -> Address:
        return Address(self.network.names.get(address.host, address.host), address.port)

    async def reach(self, address: Address) -> Route:
        there = await self.resolve(address)
        listener = self.network.listeners.get(there)
        if not (listener and listener.machine.is_on) or self.network.is_cut(self.ip, there.host):
            raise OSError(errno.EHOSTUNREACH, os.strerror(errno.EHOSTUNREACH))
        return Route(there, self.ip)


@dataclass(eq=False)
class _Listener:
    machine: Machine
    address: Address
    key: bytes
    admits: Callable[[bytes], bool]
    on_frame: OnFrame

    def close(self) -> None:
        if self.machine.network.listeners.get(self.address) is self:
            del self.machine.network.listeners[self.address]


@dataclass(eq=False)
class _Connection:
    """As under CURVE, a listener judges a connection once, and its refusal stands."""

    machine: Machine
    address: Address
    peer_key: bytes
    key: bytes
    on_frame: Carry | None
    admitted_by: _Listener | None = None
    is_refused: bool = False

    def send(self, frame: bytes) -> None:
        if self.on_frame:
            self.machine.network.carry(self.machine, self.address.host, self._arrive, frame)

    def close(self) -> None:
        self.on_frame = None

    def _arrive(self, frame: bytes) -> None:
        listener = self.machine.network.listeners.get(self.address)
        if self.is_refused or not (listener and listener.machine.is_on and listener.key == self.peer_key):
            return
        if listener is not self.admitted_by and not listener.admits(self.key):
            self.is_refused = True
            return
        self.admitted_by = listener
        back = partial(self.machine.network.carry, listener.machine, self.machine.ip, self._come_back)
        listener.on_frame(self.key, frame, back)

    def _come_back(self, frame: bytes) -> None:
        if self.on_frame and self.machine.is_on:
            self.on_frame(frame)
