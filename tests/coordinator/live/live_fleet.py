"""A fleet that labels made-up logs live, with the real daemons in virtual time."""

from dataclasses import dataclass, field

import numpy as np

from treevote.coordinator.events import WindowDecided
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.protocol.job import Options, Period
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.fleet import Fleet
from treevote.simulation.live_trial import expected_states
from treevote.simulation.made_log import MadeLog, true_state
from treevote.simulation.network import Network
from treevote.wire.messages import NameCluster

WINDOW_S = 10
NAMES = ["empty", "working", "meeting"]


@dataclass
class Log(MadeLog):
    """It has no rows in the `holes`, and a run also gets the windows of `stray` and of the period's other stretches."""

    holes: list[range] = field(default_factory=list)
    stray: range = range(0)

    def values(self, numbers):
        return super().values([number for number in numbers if not any(number in hole for hole in self.holes)])

    def features(self, numbers, window_ms):
        return super().features(np.union1d(numbers, self._more).astype(int).tolist(), window_ms)

    async def snapshot(self, request):
        window_ms, also = request.period.window_ms, request.period.also
        self._more = [*self.stray, *(n for since, until in also for n in range(since // window_ms, until // window_ms))]
        try:
            return await super().snapshot(request)
        finally:
            self._more = []

    _more = ()


def request(live=True, examples=(), **options):
    options = Options(**{"k": 3, "period": Period(1000 * WINDOW_S)} | options)
    return RunRequest(options, Topology(), live=live, examples=list(examples))


def live_fleet(names, **options):
    """Nodes that have learnt three clean states. `fleet.told` has each announcement with its time."""

    async def run(test):
        network = Network()
        async with Fleet(network, {name: Log(name, network.now, noise=0.3) for name in names}) as fleet:
            await fleet.ready()
            fleet.learnt = await fleet.run(request(deliver=True, **options))
            fleet.plan, fleet.told = fleet.store.live.plan(), []
            fleet.coordinator.service.events.subscribe(
                lambda event: isinstance(event, WindowDecided) and fleet.told.append((network.now(), event))
            )
            await test(fleet)

    return lambda test: lambda: run_in_virtual_time(run(test))


on_a_live_fleet, on_three_nodes = live_fleet("abcde"), live_fleet("abc")


async def name_states(fleet):
    """Give each state the name of its true one, and return the numbers by name."""
    found = {NAMES[true_state(number)]: each.cluster for number, each in live_windows(fleet, 1).items()}
    for name, number in found.items():
        await fleet.ask(NameCluster(number, name))
    return found


def assert_names_are_true(fleet, first=1):
    windows = {n: each.name for n, each in live_windows(fleet, first).items() if each.cluster is not None}
    assert len(windows) > 5
    assert windows == {number: NAMES[true_state(number)] for number in windows}


async def causes(fleet):
    return {stall.node: stall.cause for stall in (await fleet.status()).stalls if stall.node} | {
        stall.cause: stall.words for stall in (await fleet.status()).stalls if not stall.node
    }


def number_now(fleet):
    return int(fleet.network.now()) // WINDOW_S


def live_windows(fleet, first=None):
    found = fleet.store.timeline.between(1000 * WINDOW_S * (first or fleet.plan.first))
    return {window.start_ms // (1000 * WINDOW_S): window for window in found}


def assert_as_without_faults(fleet, first=None):
    numbers = range(first or fleet.plan.first, number_now(fleet) - 1)
    found = {n: (each.cluster, each.voters) for n, each in live_windows(fleet).items() if n in numbers}
    assert len(found) > 5
    assert found == expected_states(fleet, fleet.sources, fleet.plan, numbers)
