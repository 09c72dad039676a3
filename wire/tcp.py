"""What is asked of the operating system's network directly: names, routes and plain sockets."""

import contextlib
import ipaddress
import os
import socket
from functools import partial
from typing import Any

from treevote.wire.address import Address
from treevote.wire.threads import in_thread

KEEPALIVE_S = 300  # longer than a link rests, so that only a connection whose peer has vanished pays for it

_NUMERIC = socket.NI_NUMERICHOST | socket.NI_NUMERICSERV


def look_up(address: Address) -> Address:
    """It blocks if the host is a name."""
    return Address(host_of(socket_address(address)[1]), address.port)


async def resolve(address: Address) -> Address:
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(address.host)
        return address
    return await in_thread(partial(look_up, address))


def socket_address(address: Address) -> tuple[socket.AddressFamily, Any]:
    """Prefer IPv4, on which daemons listen by default."""
    # Text would go through the IDNA codec, which refuses some names with an error that is no `OSError`.
    found = socket.getaddrinfo(address.host.encode(), address.port, type=socket.SOCK_STREAM)
    family, *_, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, where


def host_of(where: Any) -> str:
    """The host of a socket address. Python keeps an IPv6 zone apart from it, as a number."""
    return socket.getnameinfo(where, _NUMERIC)[0]


def source_for(there: Address) -> str:
    family, where = socket_address(there)
    with socket.socket(family, socket.SOCK_DGRAM) as unused:
        unused.connect(where)
        return host_of(unused.getsockname())


def keep_alive(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    if hasattr(socket, "TCP_KEEPIDLE"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, KEEPALIVE_S)


def cut(descriptor: int, port: int) -> None:
    """End the connection on another thread's descriptor, if that is still one which was accepted on `port`."""
    with contextlib.suppress(OSError):
        copy = os.dup(descriptor)
        try:
            connection = socket.socket(fileno=copy)
        except OSError:
            os.close(copy)
            raise
        with connection:
            if connection.getsockname()[1:2] == (port,) and connection.getpeername():
                connection.shutdown(socket.SHUT_RDWR)
