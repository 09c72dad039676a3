"""Real processes that lose their coordinator, a connection, or a third of their number."""

import asyncio
import os
import socket
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP

import pytest

from tests.fleet.processes import coordinator_for, hold_the_interpreter, stop_in_the_function
from tests.fleets import Tap, assert_result_without, made_ensemble
from treevote.coordinator.client import list_runs, load_run
from treevote.errors import RunError
from treevote.progress import RoundBegan
from treevote.protocol.job import Options
from treevote.wire.address import LOOPBACK
from treevote.wire.limits import SILENCE_S

pytestmark = pytest.mark.slow

OPTIONS = Options(k=4)


async def test_a_coordinator_killed_in_a_run_keeps_its_finished_runs_and_regains_its_nodes(tmp_path):
    ensemble = made_ensemble(3)
    async with coordinator_for(ensemble.holdings(), tmp_path) as fleet:
        for name in ensemble.names:
            fleet.start_node(name, (SIGSTOP, "deliver") if name == "c" else None)
        await fleet.run(OPTIONS)

        # The frozen node holds the second run open.
        def kill_on_delivery(news):
            if isinstance(news, RoundBegan) and news.phase == "deliver":
                fleet.processes["coordinator"].kill()

        with pytest.raises(RunError, match="Lost the coordinator"):
            await fleet.run(Options(k=4, deliver=True), tell=kill_on_delivery)
        await fleet.ended("coordinator")
        os.kill(fleet.processes["c"].pid, SIGCONT)
        fleet.start_coordinator()

        assert_result_without(await fleet.run(OPTIONS), ensemble, OPTIONS)
        assert_result_without(load_run(fleet.state, 1), ensemble, OPTIONS)
        assert [(run.state, run.error) for run in list_runs(fleet.state)] == [
            ("finished", None),
            ("failed", "The coordinator stopped during the run."),
            ("finished", None),
        ]


async def test_connections_cut_in_mid_frame_cost_no_node_and_no_attempt(tmp_path):
    ensemble = made_ensemble(3, n_objects=200_000)
    async with coordinator_for(ensemble.holdings(), tmp_path) as fleet, Tap() as to_parent, Tap() as to_coordinator:
        with socket.create_server((LOOPBACK, 0)) as free:
            to_parent.target_port = free.getsockname()[1]
        to_coordinator.target_port = fleet.port
        # Past all the small messages, and within the first chunk of the count.
        to_parent.cut_after_bytes = to_coordinator.cut_after_bytes = 20_000
        fleet.start_node(
            "a",
            listen=f"{LOOPBACK}:{to_parent.target_port}",
            advertise=f"{LOOPBACK}:{to_parent.port}",
            coordinator=f"{LOOPBACK}:{to_coordinator.port}",
        )
        fleet.start_node("b")
        fleet.start_node("c")
        outcome = await fleet.run(OPTIONS, "chain")
    assert (to_parent.n_cuts, to_coordinator.n_cuts) == (1, 1)
    assert_result_without(outcome, ensemble, OPTIONS)
    assert "abandoned attempts" not in outcome.traffic.bytes_by_phase


async def test_a_function_that_holds_the_interpreter_is_waited_for_and_one_that_freezes_is_not(tmp_path):
    ensemble = made_ensemble(3)
    busy = partial(hold_the_interpreter, int(SILENCE_S) + 3, ensemble.clusterings[0].labels)
    async with coordinator_for(ensemble.holdings() | {"a": busy, "c": stop_in_the_function}, tmp_path) as fleet:
        for name in ensemble.names:
            fleet.start_node(name)
        outcome = await fleet.run(OPTIONS)
    assert_result_without(outcome, ensemble, OPTIONS, ["c"])
    assert outcome.excluded[0].reason == "stopped answering before the first round"


async def test_ten_of_thirty_nodes_killed_together_cost_one_attempt(tmp_path):
    ensemble = made_ensemble(30, n_objects=5_000)
    victims, news = sorted(ensemble.names)[::3], []
    async with coordinator_for(ensemble.holdings(), tmp_path) as fleet:
        for name in ensemble.names:
            fleet.start_node(name, (SIGKILL, "count") if name == victims[0] else None)
        running = asyncio.create_task(fleet.run(OPTIONS, tell=news.append))
        await fleet.ended(victims[0])
        for name in victims[1:]:
            fleet.processes[name].kill()
        outcome = await running
    assert_result_without(outcome, ensemble, OPTIONS, victims)
    assert news.count(RoundBegan(1, "roll call")) == 2
