"""One seed's trial of live labelling: once every node is back in touch, the timeline is what no fault would have given.

What it should be is worked out here from the nodes' models and logs alone.
"""

import asyncio
import random
from dataclasses import dataclass

from treevote.coordinator.status import RunRequest
from treevote.coordinator.store.records import LivePlan
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.windows import window_numbers
from treevote.jobs.labelling import label
from treevote.protocol.job import Options, Period
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.faults import InjectedFault
from treevote.simulation.fleet import Fleet, Site
from treevote.simulation.made_log import N_STATES, MadeLog
from treevote.simulation.network import Network, Weather
from treevote.simulation.trial import TrialError, draw_fault, draw_site, draw_weather, node_names
from treevote.views.model import Model
from treevote.wire.limits import REST_S

_WINDOW_MS = 10_000
_FAULTY_S = 60
_RECOVERY_S = REST_S + 90
_LAG_S = 4


@dataclass(frozen=True)
class LiveTrial:
    seed: int
    lags_s: dict[str, float]
    weather: Weather
    site: Site
    faults: list[tuple[float, InjectedFault]]  # each with the seconds after the run at which it strikes

    @classmethod
    def draw(cls, seed: int) -> "LiveTrial":
        chance = random.Random(f"live/{seed}")
        names = node_names(chance.randint(2, 5))
        faults = [(chance.uniform(0, _FAULTY_S), draw_fault(chance, names)) for _ in range(chance.randint(1, 4))]
        return cls(
            seed,
            {name: chance.uniform(0, _LAG_S) for name in names},
            draw_weather(chance),
            draw_site(chance, names),
            faults,
        )

    def run(self) -> str:
        """Raises `TrialError`, or whatever a daemon raised."""
        return run_in_virtual_time(self._run())

    async def _run(self) -> str:
        network = Network(self.weather, self.seed)
        logs = {name: MadeLog(name, network.now, lag_s) for name, lag_s in self.lags_s.items()}
        options = Options(k=N_STATES, period=Period(_WINDOW_MS), deliver=True)
        async with Fleet(network, logs, self.site) as fleet, asyncio.timeout(3_600):
            await fleet.ready()
            await fleet.run(RunRequest(options, Topology(), live=True))
            await asyncio.gather(*(_strike(fleet, *fault) for fault in self.faults))
            healed = int(1000 * network.now()) // _WINDOW_MS
            plan = fleet.store.live.plan()
            assert plan is not None
            deadline_s = network.now() + _RECOVERY_S
            while min(fleet.store.live.places().values()) <= healed:
                if network.now() > deadline_s:
                    raise TrialError("a node has not caught up")
                await asyncio.sleep(1)
            found = fleet.store.timeline.between(plan.first * _WINDOW_MS, (healed + 1) * _WINDOW_MS)
            states = {each.start_ms // _WINDOW_MS: (each.cluster, each.voters) for each in found}
            if states != expected_states(fleet, logs, plan, range(plan.first, healed + 1)):
                raise TrialError("the timeline is not the one that no fault would have given")
        return "caught up"


def expected_states(
    fleet: Fleet, logs: dict[str, MadeLog], plan: LivePlan, numbers: range
) -> dict[int, tuple[int | None, int]]:
    """The cluster and the voters of each of these windows that some node saw, as one process would label them."""
    models = {name: Model.from_bytes(fleet.states[name].models[plan.model_id]) for name in plan.rule.weights}
    views = {name: logs[name].features(range(plan.first, numbers.stop), plan.window_ms) for name in models}
    found = label(models, plan.rule, views)
    assert found.ids is not None
    columns = window_numbers(found.ids, plan.window_ms), found.states, found.voters
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return {number: (state if state >= 0 else None, voters) for number, state, voters in rows if number in numbers}


async def _strike(fleet: Fleet, after_s: float, fault: InjectedFault) -> None:
    await asyncio.sleep(after_s)
    await fault.strike(fleet)
