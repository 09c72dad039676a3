import asyncio
from collections import Counter

import pytest
from msgspec.structs import replace

from treevote.simulation import upkeep
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.fleet import Fleet
from treevote.simulation.live_faults import learning
from treevote.simulation.made_log import N_STATES, MadeLog
from treevote.simulation.network import Network

WINDOW_MS, HOURS = 60_000, 0.5
# What encryption, ZeroMQ and TCP/IP add to a frame, and the size of TCP's own acknowledgement.
WRAPPING_BYTES, TCP_BYTES = 87, 52


@pytest.mark.parametrize("is_live", [False, True])
def test_the_planned_bytes_between_runs_are_those_that_the_daemons_send(is_live):
    async def count():
        network, sent = Network(), Counter()
        async with Fleet(network, {"a": MadeLog("a", network.now)}) as fleet:
            await fleet.ready()
            request = learning(window_ms=WINDOW_MS, live=is_live)
            await fleet.run(replace(request, options=replace(request.options, deliver=False)))
            await asyncio.sleep(30)
            carry = network.carry

            def note(source, target, arrive, frame):
                sent["bytes"] += len(frame) + WRAPPING_BYTES + TCP_BYTES * (source is fleet.machines["a"])
                carry(source, target, arrive, frame)

            network.carry = note
            await asyncio.sleep(3_600 * HOURS)
            return sent["bytes"] / HOURS

    planned = upkeep.idle().bytes_per_hour + is_live * upkeep.live(WINDOW_MS, N_STATES).bytes_per_hour
    # A report waits for the next vote, so one in 120 s goes with these windows, and the plan is a little high.
    assert (0.9 if is_live else 0.99) < run_in_virtual_time(count()) / planned < 1.01
