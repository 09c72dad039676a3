import asyncio
import random

import pytest

from treevote.errors import BadMessageError
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.network import Machine, Network, Weather
from treevote.wire.frames import HEADER_BYTES, Frame, FrameKind, decode_frame
from treevote.wire.limits import CHUNK_BYTES, SILENCE_S, WINDOW_CHUNKS
from treevote.wire.link import ClosedError, Link, SilenceError


def joined(weather=None, seed=0, silence_s=SILENCE_S, **options):
    network = Network(weather, seed)
    near, far = Link(1, silence_s, **options), Link(1, silence_s, **options)
    for source, target in ((near, far), (far, near)):

        def arrive(data, target=target):
            target.hear(decode_frame(data), len(data))

        source.carry = lambda data, arrive=arrive: network.carry(Machine(network, "here"), "there", arrive, data)
        source.max_bytes = 10**8
    return near, far, network


@pytest.mark.parametrize("seed", range(20))
def test_messages_arrive_once_each_and_in_order_through_loss_repeats_and_reordering(seed):
    chance = random.Random(seed)
    sizes = [0, 1, CHUNK_BYTES, CHUNK_BYTES + 1, 20 * CHUNK_BYTES, *[7] * 20]
    messages = [chance.randbytes(size) for size in chance.sample(sizes, len(sizes))]

    async def story():
        near, far, _ = joined(Weather(max_delay_s=1, loss=0.3, duplication=0.3), seed, silence_s=60)
        for message in messages:
            near.send(message)
            far.send(message[::-1])
        assert [await far.receive() for _ in messages] == messages
        assert [(await near.receive())[::-1] for _ in messages] == messages

    run_in_virtual_time(story())


def test_a_prompt_exchange_costs_one_header_each_way():
    async def story():
        near, far, _ = joined()
        for _ in range(10):
            near.send(b"query")
            far.send(await far.receive())
            await near.receive()
        return near.sent_bytes, near.received_bytes

    assert run_in_virtual_time(story()) == (10 * (HEADER_BYTES + 5),) * 2


def test_a_slow_peer_gets_one_window_and_no_second_copy():
    async def story():
        near, far, _ = joined()
        carry, held = near.carry, []
        near.carry = held.append
        near.send(bytes(30 * CHUNK_BYTES))
        await asyncio.sleep(SILENCE_S - 1)
        assert sum(map(len, held)) // CHUNK_BYTES == WINDOW_CHUNKS
        near.carry = carry
        for frame in held:
            carry(frame)
        await far.receive()
        await near.flush()
        assert near.sent_bytes // CHUNK_BYTES == 30

    run_in_virtual_time(story())


def test_an_idle_link_lasts_until_its_peer_falls_silent():
    async def story():
        near, _, network = joined(keepalive=True)
        await asyncio.sleep(600)
        assert near.error is None
        network.cuts.append(lambda *_: True)
        with pytest.raises(SilenceError):
            await near.receive()
        assert 600 + SILENCE_S / 2 < asyncio.get_running_loop().time() <= 601 + SILENCE_S

    run_in_virtual_time(story())


def test_a_link_at_rest_sends_only_its_pings_and_one_check_finds_a_dead_peer():
    async def story():
        near, far, network = joined(keepalive=True)
        near.rest(100)
        far.rest(120)
        await asyncio.sleep(5)
        before = near.sent_bytes + far.sent_bytes
        await asyncio.sleep(1_000)
        assert near.sent_bytes + far.sent_bytes - before == 10 * 2 * HEADER_BYTES
        network.cuts.append(lambda *_: True)
        near.check()
        assert not await near.next_heard()
        assert asyncio.get_running_loop().time() <= 1_006 + SILENCE_S
        assert not await far.next_heard()

    run_in_virtual_time(story())


def test_a_message_that_is_acknowledged_costs_two_headers():
    async def story():
        near, far, _ = joined()
        near.send(b"")
        await far.receive()
        far.acknowledge()
        far.acknowledge()
        await asyncio.sleep(100)
        return near.sent_bytes, far.sent_bytes

    assert run_in_virtual_time(story()) == (HEADER_BYTES, HEADER_BYTES)


def test_a_process_that_was_held_up_does_not_blame_its_peer():
    async def story():
        near, far, _ = joined(Weather(max_delay_s=0.1), keepalive=True)
        await asyncio.sleep(5)
        asyncio.get_running_loop()._jump.now += 10 * SILENCE_S
        await asyncio.sleep(5)
        return near.error, far.error

    assert run_in_virtual_time(story()) == (None, None)


def test_what_was_sent_before_a_close_is_still_received():
    async def story():
        near, far, _ = joined()
        near.send(b"last words")
        near.close()
        await asyncio.sleep(1)
        assert await far.receive() == b"last words"
        with pytest.raises(ClosedError):
            await far.receive()

    run_in_virtual_time(story())


@pytest.mark.parametrize("messages", [[bytes(100 * CHUNK_BYTES)], [b""] * 50_000], ids=["one huge", "many empty"])
def test_a_peer_that_sends_too_much_is_cut_off_early(messages):
    async def story():
        near, far, _ = joined()
        far.max_bytes = 2 * CHUNK_BYTES
        for message in messages:
            near.send(message)
        await asyncio.sleep(1)
        assert isinstance(far.error, BadMessageError)
        assert far.received_bytes < 3 * CHUNK_BYTES

    run_in_virtual_time(story())


def test_an_ack_of_what_was_never_sent_ends_the_link():
    async def story():
        near, _, _ = joined()
        near.hear(Frame(FrameKind.ACK, False, 1, ack=5), HEADER_BYTES)
        with pytest.raises(BadMessageError, match="never sent"):
            await near.receive()

    run_in_virtual_time(story())
