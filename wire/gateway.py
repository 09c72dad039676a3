"""A gateway passes TCP connections on to one address, unread, so CURVE still runs from end to end.

A caller that opens with `_WHO` is told whose gateway this is. ZeroMQ takes those nine bytes for the start of a
greeting, so a coordinator answers them with its own.
"""

import asyncio
import errno
import os
import socket
from contextlib import closing, suppress

from treevote.errors import BadMessageError
from treevote.wire import tcp
from treevote.wire.address import Address
from treevote.wire.codec import decode, encode
from treevote.wire.limits import CHUNK_BYTES, MAX_FORWARDED, MAX_TEXT_CHARS, REDIAL_S, SILENCE_S
from treevote.wire.tasks import Tasks
from treevote.wire.transport import Gateway, Route

_ZMTP = b"\xff"
_WHO = _ZMTP + b"treevote"


async def reach(address: Address) -> Route:
    there = await tcp.resolve(address)
    try:
        async with asyncio.timeout(REDIAL_S):
            reader, writer = await asyncio.open_connection(there.host, there.port)
    except OSError as error:
        if isinstance(error, socket.gaierror):
            raise
        number = error.errno or errno.ETIMEDOUT
        raise OSError(number, os.strerror(number)) from None
    with closing(writer):
        route = Route(there, tcp.host_of(writer.get_extra_info("sockname")))
        writer.write(_WHO)
        try:
            async with asyncio.timeout(REDIAL_S):
                answer = await reader.read(MAX_TEXT_CHARS)
        except TimeoutError:
            return route._replace(is_mute=True)
    if not answer:
        raise OSError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))
    with suppress(BadMessageError):
        return route._replace(gateway=decode(answer, Gateway))
    return route


class Forwarder:
    def __init__(self, address: Address, target: Address, gateway: Gateway) -> None:
        self._target, self._answer = target, encode(gateway)
        family, where = tcp.socket_address(address)
        is_dual = address.host == "::" and socket.has_dualstack_ipv6()
        try:
            self._socket = socket.create_server(where, family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=is_dual)
        except OSError as error:
            raise OSError(error.errno, os.strerror(error.errno or 0)) from None
        self._socket.setblocking(False)
        self.address = Address(address.host, self._socket.getsockname()[1])
        self._tasks = Tasks()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket, self._accept)

    def close(self) -> None:
        """The port is free at once, which `asyncio.Server` cannot promise without being awaited."""
        if self._socket.fileno() >= 0:
            self._loop.remove_reader(self._socket)
            self._socket.close()
            self._tasks.cancel()

    def _accept(self) -> None:
        try:
            caller, _ = self._socket.accept()
        except OSError:
            return
        if len(self._tasks) >= MAX_FORWARDED:
            caller.close()
            return
        self._tasks.start(self._serve(caller)).add_done_callback(lambda _: caller.close())

    async def _serve(self, caller: socket.socket) -> None:
        with suppress(OSError):
            _prepare(caller)
            async with asyncio.timeout(SILENCE_S):
                first = await self._loop.sock_recv(caller, CHUNK_BYTES)
            if first == _WHO:
                await self._loop.sock_sendall(caller, self._answer)
            elif first.startswith(_ZMTP):
                await self._pass_on(caller, first)

    async def _pass_on(self, caller: socket.socket, first: bytes) -> None:
        family, where = tcp.socket_address(self._target)
        with socket.socket(family) as onward:
            _prepare(onward)
            async with asyncio.timeout(SILENCE_S):
                await self._loop.sock_connect(onward, where)
                await self._loop.sock_sendall(onward, first)
            ways = [asyncio.create_task(self._copy(*ends)) for ends in ((caller, onward), (onward, caller))]
            try:
                await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for way in ways:
                    way.cancel()
                # The loop must have let go of both sockets before they are closed.
                await asyncio.wait(ways)

    async def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := await self._loop.sock_recv(source, CHUNK_BYTES):
                await self._loop.sock_sendall(sink, data)
                await asyncio.sleep(0)  # neither call yields while there is data and room


def _prepare(connection: socket.socket) -> None:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    tcp.keep_alive(connection)
