import asyncio
import os
import socket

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
from treevote.wire.transport import Admission, Gateway

SERVER, FRIEND, STRANGER = (KeyPair.of(bytes([number]) * 32) for number in (1, 2, 3))
ANYWHERE = Address(LOOPBACK, 0)


def ignore(*_):
    pass


def only_friend(key):
    return Admission.ADMITTED if key == FRIEND.public else Admission.UNKNOWN


@pytest.fixture
async def sockets():
    with Sockets() as sockets:
        yield sockets


@pytest.fixture
async def server(sockets):
    """Admits only `FRIEND`. Gives its address, and a queue of what it hears."""
    heard = asyncio.Queue()
    listener = sockets.listen(ANYWHERE, SERVER, only_friend, lambda *all_of_it: heard.put_nowait(all_of_it), ignore)
    return listener.address, heard


async def soon(awaitable):
    return await asyncio.wait_for(awaitable, DEADLINE_S)


async def test_a_frame_names_the_key_that_sent_it_and_can_be_answered(sockets, server):
    address, heard = server
    answers, largest = asyncio.Queue(), os.urandom(MAX_FRAME_BYTES)
    sockets.connect(address, SERVER.public, FRIEND, answers.put_nowait, ignore).send(largest)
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


@pytest.mark.parametrize("admission", [Admission.UNKNOWN, Admission.REVOKED])
async def test_a_caller_hears_why_it_was_refused(sockets, admission):
    listener, breaks = sockets.listen(ANYWHERE, SERVER, lambda _: admission, ignore, ignore), asyncio.Queue()
    sockets.connect(listener.address, SERVER.public, STRANGER, ignore, breaks.put_nowait)
    assert await soon(breaks.get()) is admission


async def test_each_end_hears_when_the_other_hangs_up(sockets):
    heard, drops, breaks = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()
    listener = sockets.listen(ANYWHERE, SERVER, only_friend, lambda *_: heard.put_nowait(1), drops.put_nowait)
    callers = [sockets.connect(listener.address, SERVER.public, FRIEND, ignore, breaks.put_nowait) for _ in range(2)]
    for caller in callers:
        caller.send(b"")
        await soon(heard.get())
    callers[0].close()
    assert await soon(drops.get()) == FRIEND.public
    listener.close()
    assert await soon(breaks.get()) is None


@pytest.mark.parametrize("has_spoken", [True, False])
async def test_a_key_that_is_no_longer_admitted_loses_the_connection_that_it_has(sockets, has_spoken):
    admissions, asked, heard = {STRANGER.public: Admission.ADMITTED}, asyncio.Queue(), asyncio.Queue()

    def admits(key):
        asked.put_nowait(key)
        return admissions[key]

    listener, breaks = sockets.listen(ANYWHERE, SERVER, admits, lambda *_: heard.put_nowait(1), ignore), asyncio.Queue()
    caller = sockets.connect(listener.address, SERVER.public, STRANGER, ignore, breaks.put_nowait)
    await soon(asked.get())
    if has_spoken:
        caller.send(b"")
        await soon(heard.get())
    admissions[STRANGER.public] = Admission.REVOKED
    listener.evict()
    assert [await soon(breaks.get()) for _ in range(2)] == [None, Admission.REVOKED]


async def test_a_knock_proves_who_listens_whether_or_not_it_is_admitted(sockets, server):
    address, _ = server
    assert await sockets.knock(address, SERVER.public, FRIEND, DEADLINE_S)
    assert await sockets.knock(address, SERVER.public, STRANGER, DEADLINE_S)
    assert not await sockets.knock(address, STRANGER.public, FRIEND, DEADLINE_S)
    with socket.socket() as unheard:
        unheard.bind((LOOPBACK, 0))
        assert not await sockets.knock(Address(*unheard.getsockname()), SERVER.public, FRIEND, 10 * DEADLINE_S)


async def test_a_gateway_says_whose_it_is_passes_frames_both_ways_and_cuts_them_when_it_closes(sockets, server):
    (address, heard), card = server, Gateway(STRANGER.public, Address(LOOPBACK, 1))
    gateway, answers, largest = sockets.forward(ANYWHERE, address, card), asyncio.Queue(), os.urandom(MAX_FRAME_BYTES)
    assert [(await sockets.reach(each)).gateway for each in (gateway.address, address)] == [card, None]
    sockets.connect(gateway.address, SERVER.public, FRIEND, answers.put_nowait, answers.put_nowait).send(largest)
    key, frame, back = await soon(heard.get())
    back(frame)
    assert (key, await soon(answers.get())) == (FRIEND.public, largest)
    gateway.close()
    assert await soon(answers.get()) is None


async def test_a_gateway_passes_on_nothing_that_is_not_zeromq(sockets):
    with socket.create_server((LOOPBACK, 0)) as target:
        target.setblocking(False)
        gateway = sockets.forward(ANYWHERE, Address(*target.getsockname()), Gateway(FRIEND.public, ANYWHERE))
        reader, writer = await asyncio.open_connection(LOOPBACK, gateway.address.port)
        writer.write(b"GET / HTTP/1.1\r\n\r\n")
        assert await soon(reader.read()) == b""
        writer.close()
        gateway.close()
        with pytest.raises(BlockingIOError):
            target.accept()


async def test_a_port_in_use_is_an_os_error(sockets, server):
    with pytest.raises(OSError, match="in use"):
        LinkServer(sockets, server[0], SERVER)
