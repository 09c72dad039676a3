"""The ZeroMQ transport: a ROUTER that listens and DEALERs that connect, always under CURVE."""

import asyncio
import contextlib
import itertools
import os
import resource
import socket
import threading
from collections.abc import Callable
from functools import partial
from typing import Self

import zmq
from zmq.utils.monitor import parse_monitor_message

from treevote.wire import tcp
from treevote.wire.address import Address
from treevote.wire.frames import MAX_FRAME_BYTES
from treevote.wire.gateway import Forwarder, reach
from treevote.wire.keys import KeyPair
from treevote.wire.limits import KNOCK_S, MAX_KNOCKS, WINDOW_CHUNKS
from treevote.wire.transport import Admission, Admits, Carry, Gateway, OnBreak, OnFrame, Route

_CURVE_BYTES = 64  # libzmq counts CURVE's framing toward a message's size
_LINGER_MS = 200  # lets a last RESET out
_BATCH = 256  # messages read before the loop gets a turn
# Arithmetic on pyzmq's flag enums is slower than the calls that take them.
_POLLIN, _NOBLOCK, _MORE = int(zmq.POLLIN), int(zmq.NOBLOCK), int(zmq.SNDMORE)
_ACCEPTED, _DROPPED = int(zmq.EVENT_ACCEPTED), int(zmq.EVENT_DISCONNECTED)
_ADMITTED, _REFUSED = int(zmq.EVENT_HANDSHAKE_SUCCEEDED), int(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
_UNANSWERED = int(zmq.EVENT_CONNECT_RETRIED)
_REFUSALS = {each.value: each for each in (Admission.UNKNOWN, Admission.REVOKED)}


class Sockets:
    """Use it as a context manager, inside a running loop."""

    def __init__(self) -> None:
        max_files = _raise_open_file_limit()
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, 16 * MAX_KNOCKS)
        # A knock holds four descriptors, and all of them together get a quarter of what there is.
        self._knocks = asyncio.Semaphore(min(MAX_KNOCKS, max_files // 16))
        self._pumps: set[_Pump] = set()
        self._gates: dict[bytes, Admits] = {}
        self._domains = itertools.count()
        zap = self._context.socket(zmq.REP)
        zap.bind("inproc://zeromq.zap.01")
        self._zap = _Pump(zap, self._authenticate, self._pumps)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A socket goes before its monitor, to which libzmq would otherwise wait to write.
        for pump in sorted(self._pumps, key=lambda pump: not pump.is_watched):
            pump.close()
        self._context.term()

    def listen(
        self, address: Address, keys: KeyPair, admits: Admits, on_frame: OnFrame, on_drop: Callable[[bytes], None]
    ) -> "_Router":
        address = tcp.look_up(address)
        router = self._socket(zmq.ROUTER, address, keys)
        router.curve_server = True
        router.backlog = socket.SOMAXCONN
        # A peer that reconnects keeps its routing id, and so its way back.
        router.router_handover = True
        domain = str(next(self._domains)).encode()
        router.zap_domain = domain
        # CURVE admits any client when no authenticator is bound; enforcing the domain makes it fail closed.
        router.zap_enforce_domain = True
        self._gates[domain] = admits
        listener = _Router(router, admits, on_frame, on_drop, self._pumps)
        try:
            listener.bind(address)
        except zmq.ZMQError as error:
            listener.close()
            raise OSError(error.errno, os.strerror(error.errno or 0)) from None
        return listener

    def connect(self, address: Address, peer_key: bytes, keys: KeyPair, on_frame: Carry, on_break: OnBreak) -> "_Pump":
        dealer = self._dealer(address, peer_key, keys)
        pump = _Pump(dealer, lambda parts: on_frame(parts[0].bytes), self._pumps)

        def hear(event: int, value: int) -> None:
            pump.drain()  # the peer's last words come first
            on_break(_REFUSALS.get(value) if event == _REFUSED else None)

        pump.watch(_DROPPED | _REFUSED, hear)
        dealer.connect(f"tcp://{address}")
        return pump

    def forward(self, address: Address, target: Address, gateway: Gateway) -> Forwarder:
        return Forwarder(address, target, gateway)

    def stand_in(self, address: Address, peer_key: bytes, keys: KeyPair, greeting: bytes) -> "_Echo":
        dealer = self._dealer(address, peer_key, keys)
        dealer.linger = 0
        dealer.connect(f"tcp://{address}")
        dealer.send(greeting)
        return _Echo(dealer, f"inproc://echo-{next(self._domains)}")

    async def knock(self, address: Address, peer_key: bytes, keys: KeyPair, patience_s: float) -> bool:
        """Under CURVE, even a refusal comes only after the listener has proved its key."""
        async with self._knocks:
            try:
                async with asyncio.timeout(patience_s):
                    return await self._knock(await tcp.resolve(address), peer_key, keys)
            except (OSError, zmq.ZMQError):
                return False

    async def resolve(self, address: Address) -> Address:
        return await tcp.resolve(address)

    async def reach(self, address: Address) -> Route:
        return await reach(address)

    def source_for(self, there: Address) -> str:
        return tcp.source_for(there)

    async def _knock(self, address: Address, peer_key: bytes, keys: KeyPair) -> bool:
        dealer, events = self._dealer(address, peer_key, keys), asyncio.Queue[int]()
        # libzmq's own thread times the connection, so a busy interpreter takes no open port for a closed one.
        dealer.connect_timeout, dealer.linger = round(1000 * KNOCK_S), 0
        with contextlib.closing(_Pump(dealer, lambda _: None, self._pumps)) as pump:
            pump.watch(_UNANSWERED | _DROPPED | _ADMITTED | _REFUSED, lambda event, _: events.put_nowait(event))
            dealer.connect(f"tcp://{address}")
            return await events.get() in (_ADMITTED, _REFUSED)

    def _dealer(self, address: Address, peer_key: bytes, keys: KeyPair) -> zmq.Socket[bytes]:
        dealer = self._socket(zmq.DEALER, address, keys)
        dealer.curve_serverkey = peer_key
        # Anyone may claim any routing id, so it must not be guessable. Those that start with 0 are reserved.
        dealer.routing_id = b"\1" + os.urandom(15)
        dealer.reconnect_ivl_max = 1_000
        return dealer

    def _socket(self, kind: int, address: Address, keys: KeyPair) -> zmq.Socket[bytes]:
        made = self._context.socket(kind)
        made.curve_publickey, made.curve_secretkey = keys.public, keys.secret
        made.ipv6 = ":" in address.host
        made.maxmsgsize = MAX_FRAME_BYTES + _CURVE_BYTES
        made.sndhwm = made.rcvhwm = 8 * WINDOW_CHUNKS
        made.linger = _LINGER_MS
        # ZMTP heartbeats lose big frames. This only frees the connections of peers that vanished.
        made.tcp_keepalive, made.tcp_keepalive_idle = 1, tcp.KEEPALIVE_S
        return made

    def _authenticate(self, request: list[zmq.Frame]) -> None:
        """Answer one ZAP request (ZeroMQ RFC 27). The user id then marks each of the client's frames."""
        version, number, domain, *_, key = (part.bytes for part in request)
        status = b"%d" % self._gates[domain](key).value
        self._zap.send(version, number, status, b"", key.hex().encode(), b"")


class _Pump:
    """Hands a socket's messages to a callback. Nothing awaits a socket, so no cancellation can lose a message."""

    def __init__(
        self, source: zmq.Socket[bytes], on_message: Callable[[list[zmq.Frame]], None], open_pumps: set["_Pump"]
    ) -> None:
        self._socket, self._on_message, self._open_pumps = source, on_message, open_pumps
        self._loop = asyncio.get_running_loop()
        self._is_due = False
        self._monitor: _Pump | None = None
        open_pumps.add(self)
        self._loop.add_reader(source.fileno(), self.drain)
        self._drain_soon()

    @property
    def is_watched(self) -> bool:
        return self._monitor is not None

    def watch(self, events: int, on_event: Callable[[int, int], None]) -> None:
        """Hear each of these socket events, with its value."""

        def hear(parts: list[zmq.Frame]) -> None:
            event = parse_monitor_message([part.bytes for part in parts])
            on_event(int(event["event"]), event["value"])

        address = f"inproc://monitor-{os.urandom(8).hex()}"
        self._socket.monitor(address, events)
        monitor = self._socket.context.socket(zmq.PAIR)
        monitor.rcvhwm = 0  # libzmq's thread blocks on a full monitor
        monitor.connect(address)
        self._monitor = _Pump(monitor, hear, self._open_pumps)

    def send(self, *parts: bytes) -> None:
        if not self._socket.closed:
            with contextlib.suppress(zmq.Again):
                for part in parts[:-1]:
                    self._socket.send(part, _NOBLOCK | _MORE)
                self._socket.send(parts[-1], _NOBLOCK)
            # The descriptor is edge-triggered, and a send can swallow its edge.
            if not self._is_due and self._has_message():
                self._drain_soon()

    def close(self) -> None:
        if not self._socket.closed:
            if self._monitor:
                self._socket.monitor(None, 0)
                self._monitor.close()
            self._open_pumps.remove(self)
            self._loop.remove_reader(self._socket.fileno())
            self._socket.close()

    def _has_message(self) -> bool:
        return bool(self._socket.get(zmq.EVENTS) & _POLLIN)  # type: ignore[operator]

    def _drain_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._loop.call_soon(self.drain)

    def drain(self) -> None:
        self._is_due = True
        try:
            for _ in range(_BATCH):
                if self._socket.closed or not self._has_message():
                    self._is_due = False
                    return
                parts = [self._socket.recv(_NOBLOCK, copy=False)]
                while parts[-1].more:
                    parts.append(self._socket.recv(_NOBLOCK, copy=False))
                self._on_message(parts)
        finally:
            if self._is_due:
                self._loop.call_soon(self.drain)


class _Router(_Pump):
    address: Address

    def __init__(
        self,
        router: zmq.Socket[bytes],
        admits: Admits,
        on_frame: OnFrame,
        on_drop: Callable[[bytes], None],
        open_pumps: set[_Pump],
    ) -> None:
        super().__init__(router, self._hear, open_pumps)
        self._admits, self._on_frame, self._on_drop = admits, on_frame, on_drop
        self._callers: dict[int, bytes | None] = {}  # the key on each descriptor, once it has sent a frame
        self.watch(_ACCEPTED | _DROPPED, self._note)

    def bind(self, address: Address) -> None:
        self._socket.bind(f"tcp://{address}")
        self.address = Address(address.host, int(self._socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2]))

    def evict(self) -> None:
        """libzmq cannot drop one peer, so this goes under it. A caller that is cut in error connects again."""
        assert self._monitor is not None
        self._monitor.drain()
        for descriptor, key in self._callers.items():
            if key is None or self._admits(key) is not Admission.ADMITTED:
                tcp.cut(descriptor, self.address.port)

    def _note(self, event: int, descriptor: int) -> None:
        if event == _ACCEPTED:
            self._callers[descriptor] = None
        elif key := self._callers.pop(descriptor, None):
            self._on_drop(key)

    def _hear(self, parts: list[zmq.Frame]) -> None:
        if len(parts) == 2:
            route, frame = parts
            sender = bytes.fromhex(frame.get("User-Id"))  # type: ignore[arg-type]
            if (descriptor := frame.get(zmq.SRCFD)) in self._callers:
                self._callers[descriptor] = sender
            self._on_frame(sender, frame.bytes, partial(self.send, route.bytes))


class _Echo:
    """libzmq's proxy, from a socket to itself, on a thread that needs the interpreter only to start and to end."""

    def __init__(self, source: zmq.Socket[bytes], address: str) -> None:
        steered, self._steering = source.context.socket(zmq.PAIR), source.context.socket(zmq.PAIR)
        steered.bind(address)
        self._steering.connect(address)

        def echo() -> None:
            with source, steered, contextlib.suppress(zmq.ContextTerminated):
                zmq.proxy_steerable(source, source, None, steered)

        threading.Thread(target=echo, daemon=True).start()
        # Its answer proves that the thread has let go of the interpreter.
        self._steering.send(b"STATISTICS")
        self._steering.recv_multipart()

    def close(self) -> None:
        if not self._steering.closed:
            self._steering.send(b"TERMINATE")
            self._steering.close()


def _raise_open_file_limit() -> int:
    """libzmq aborts the process when it runs out of descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
