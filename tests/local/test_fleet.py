import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.fleets import DEADLINE_S, assert_result_without, made_ensemble, sources_of
from treevote.choices import TREE_SHAPES
from treevote.coordinator.topology.plan import Topology
from treevote.errors import InputError
from treevote.local.fleet import local_fleet, run_local
from treevote.progress import RoundBegan
from treevote.protocol.job import Options
from treevote.simulation.fleet import run_simulated

OPTIONS = Options(k=4)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")


def children_of(pid):
    children = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended since it was listed
            children += map(int, (task / "children").read_text().split())
    return children


@pytest.mark.slow
async def test_processes_give_the_in_process_labels_and_the_simulators_bytes_on_every_tree():
    ensemble = made_ensemble(12, 20_000)
    async with asyncio.timeout(DEADLINE_S), local_fleet(sources_of(ensemble)) as fleet:
        outcomes = {kind: await fleet.run(OPTIONS, Topology(kind=kind)) for kind in TREE_SHAPES}
    for kind, outcome in outcomes.items():
        assert_result_without(outcome, ensemble, OPTIONS)
        simulated = await asyncio.to_thread(run_simulated, ensemble.holdings(), OPTIONS, Topology(kind=kind))
        assert outcome.traffic.total_bytes == pytest.approx(simulated.traffic.total_bytes, rel=0.02)


@linux_only
def test_a_killed_process_is_named_and_the_rest_finish():
    ensemble, earlier = made_ensemble(4), set(children_of(os.getpid()))

    def kill_b(news):
        if (
            isinstance(news, RoundBegan)
            and news.number == 2
            and len(broods := set(children_of(os.getpid())) - earlier) == 1
        ):
            earlier.update(broods)
            os.kill(children_of(*broods)[1], signal.SIGKILL)

    outcome = run_local(sources_of(ensemble), OPTIONS, Topology(kind="chain"), kill_b)
    assert_result_without(outcome, ensemble, OPTIONS, ["b"])
    assert outcome.excluded[0].reason == "died during round 2"


HELD_RUN = """
from treevote.local.fleet import run_local
from treevote.coordinator.topology.plan import Topology
from treevote.node.sources.function import Function
from treevote.protocol.job import Options
import asyncio, functools
asleep = Function(functools.partial(asyncio.sleep, 600))
run_local(dict.fromkeys("abc", asleep), Options(), Topology(), lambda news: print(news, flush=True))
"""


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_leaves_no_process_behind(number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HELD_RUN], cwd=Path(__file__).parents[2], **pipes) as process:
        assert any("Waiting for the labels of a, b and c" in line for line in process.stdout)
        assert len(children_of(*children_of(process.pid))) == 3
        process.send_signal(number)
        # Every process of the fleet holds standard error open, so its end means theirs.
        _, errors = process.communicate(timeout=DEADLINE_S)
    assert (process.returncode, errors) == (-number if number == signal.SIGKILL else 128 + number, "")


def test_a_name_that_could_not_join_is_refused_before_any_process_starts():
    source = sources_of(made_ensemble(1))["a"]
    with pytest.raises(InputError, match="name must be"):
        run_local({"caf\udce9": source}, OPTIONS, Topology())
