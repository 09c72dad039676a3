import asyncio
import os

import pytest
import zmq
import zmq.asyncio

from tests.fleets import DEADLINE_S, Tap
from treevote.wire.address import LOOPBACK, Address
from treevote.wire.endpoints import LinkClient, LinkServer
from treevote.wire.frames import MAX_FRAME_BYTES
from treevote.wire.keys import KeyPair
from treevote.wire.link import Link
from treevote.wire.sockets import Sockets

SERVER, FRIEND, STRANGER = (KeyPair.of(bytes([number]) * 32) for number in (1, 2, 3))
ANYWHERE = Address(LOOPBACK, 0)


@pytest.fixture
async def sockets():
    with Sockets() as sockets:
        yield sockets


@pytest.fixture
async def server(sockets):
    """Admits only `FRIEND`. Gives its address, and a queue of what it hears."""
    heard = asyncio.Queue()
    listener = sockets.listen(ANYWHERE, SERVER, FRIEND.public.__eq__, lambda *all_of_it: heard.put_nowait(all_of_it))
    return listener.address, heard


async def soon(awaitable):
    return await asyncio.wait_for(awaitable, DEADLINE_S)


async def test_a_frame_names_the_key_that_sent_it_and_can_be_answered(sockets, server):
    address, heard = server
    answers, largest = asyncio.Queue(), os.urandom(MAX_FRAME_BYTES)
    sockets.connect(address, SERVER.public, FRIEND, answers.put_nowait).send(largest)
    key, frame, back = await soon(heard.get())
    back(frame)
    assert (key, await soon(answers.get())) == (FRIEND.public, largest)


@pytest.mark.parametrize(
    ("keys", "server_key", "size_bytes"),
    [(STRANGER, SERVER, 1), (FRIEND, STRANGER, 1), (None, None, 1), (FRIEND, SERVER, 2 * MAX_FRAME_BYTES)],
    ids=["unknown key", "wrong server key", "no encryption", "oversized frame"],
)
async def test_the_wrong_client_is_disconnected_unheard(server, keys, server_key, size_bytes):
    address, heard = server
    with zmq.asyncio.Context() as context, context.socket(zmq.DEALER) as client:
        client.linger = 0
        if keys:
            client.curve_publickey, client.curve_secretkey = keys.public, keys.secret
            client.curve_serverkey = server_key.public
        with client.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            client.connect(f"tcp://{address}")
            await client.send(bytes(size_bytes))
            await soon(monitor.recv_multipart())
            client.disable_monitor()
    assert heard.empty()


async def test_a_connection_cut_in_mid_frame_costs_a_resend_and_nothing_travels_in_clear(sockets):
    message = b"labels in clear " * 100_000
    server = LinkServer(sockets, ANYWHERE, SERVER)
    parent = server.expect(FRIEND.public, Link(7, DEADLINE_S))
    parent.max_bytes = 2 * len(message)
    async with Tap() as tap:
        tap.target_port, tap.cut_after_bytes = server.address.port, 300_000
        line = LinkClient(sockets, Address(LOOPBACK, tap.port), SERVER.public, FRIEND)
        line.attach(Link(7, DEADLINE_S)).send(message)
        assert await soon(parent.receive()) == message
        line.close()
        server.close()
    assert tap.n_cuts == 1
    assert sum(map(len, tap.streams)) > len(message)
    assert not any(b"labels in clear" in stream or FRIEND.public in stream for stream in tap.streams)


async def test_a_port_in_use_is_an_os_error(sockets, server):
    with pytest.raises(OSError, match="in use"):
        LinkServer(sockets, server[0], SERVER)
