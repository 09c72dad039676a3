"""One seed's trial of live labelling, through faults, pruning and repeated learning. A fleet makes three promises.

Once every node is back in touch, the timeline is what no fault would have given, as worked out here from the nodes'
models and logs. Only pruning removes a stored window, and only a run that goes live changes the past or the states.
While windows stay undecided, `status` names a cause.
"""

import asyncio
import random
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from treevote.coordinator.store.records import LivePlan
from treevote.ensemble.windows import window_numbers
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.faults import Crash
from treevote.simulation.fleet import COORDINATOR, Fleet, Site
from treevote.simulation.live_faults import FullDisk, LiveFault, WrongClock, draw_live_fault, learning
from treevote.simulation.made_log import MadeLog, WrittenLog
from treevote.simulation.network import Network, Weather
from treevote.simulation.trial import TrialError, draw_site, draw_weather, node_names
from treevote.simulation.watch import Watch
from treevote.views.decision import MEMORY
from treevote.views.model import Model
from treevote.wire.limits import REST_S

Logs = Mapping[str, MadeLog | WrittenLog]

_FAULTY_S = 60
_RECOVERY_S = REST_S + 90
_LAG_S = 4
_SHARE_WITH_FILES = 0.15


@dataclass(frozen=True)
class LiveTrial:
    seed: int
    lags_s: dict[str, float]
    has_files: bool  # which the nodes follow, in place of logs in memory
    weather: Weather
    site: Site
    faults: list[tuple[float, LiveFault]]  # each with the seconds after the first run at which it strikes

    @classmethod
    def draw(cls, seed: int) -> "LiveTrial":
        """At most one clock is wrong, since nothing can tell which of several is right."""
        chance = random.Random(f"live/{seed}")
        names, has_files = node_names(chance.randint(2, 4)), chance.random() < _SHARE_WITH_FILES
        drawn = [draw_live_fault(chance, names, has_files) for _ in range(chance.randint(1, 6))]
        spare_clocks = [fault for fault in drawn if isinstance(fault, WrongClock)][1:]
        faults = [(round(chance.uniform(0, _FAULTY_S), 2), fault) for fault in drawn if fault not in spare_clocks]
        lags_s = {name: round(chance.uniform(0, _LAG_S), 2) for name in names}
        return cls(seed, lags_s, has_files, draw_weather(chance), draw_site(chance, names), faults)

    def run(self) -> str:
        """Raises `TrialError`, or whatever a daemon raised."""
        with tempfile.TemporaryDirectory() as folder:
            return run_in_virtual_time(self._run(Path(folder)))

    async def _run(self, folder: Path) -> str:
        network = Network(self.weather, self.seed)
        logs: Logs = {
            name: WrittenLog(name, network.now, lag_s, folder / name)
            if self.has_files
            else MadeLog(name, network.now, lag_s)
            for name, lag_s in self.lags_s.items()
        }
        async with Fleet(network, logs, self.site) as fleet, asyncio.timeout(3_600):
            loggers = []
            for name, log in logs.items():
                if isinstance(log, WrittenLog):
                    fleet.states[name].folder = folder / name / "state"
                    loggers.append(asyncio.create_task(log.keep_writing(fleet.machines)))
            await fleet.ready()
            await fleet.run(learning())
            began_s, watch = network.now(), Watch(fleet, [fault for _, fault in self.faults])
            striking = asyncio.gather(*(_strike(fleet, *fault) for fault in self.faults))
            while not striking.done():
                await watch.look()
            striking.result()
            healed_s = network.now()
            while True:
                plan, places = await watch.look(), fleet.store.live.places()
                numbers = range(plan.kept_from, max(int(1000 * healed_s) // plan.window_ms, plan.kept_from) + 2)
                if not (behind := [name for name in logs if places.get(name, 0) < numbers.stop]):
                    break
                if network.now() > healed_s + _RECOVERY_S:
                    raise TrialError(f"{behind[0]} has not caught up: {(await fleet.status()).stalls}")
            # A window that was pruned need not come back.
            pruned = range(min(watch.pruned_ms, int(1000 * healed_s)) // plan.window_ms)
            self._check_timeline(fleet, logs, plan, numbers, pruned, began_s)
            await watch.check_recovery(1000 * healed_s)
        return "caught up"

    def _check_timeline(
        self, fleet: Fleet, logs: Logs, plan: LivePlan, numbers: range, pruned: range, began_s: float
    ) -> None:
        window_ms, faults = plan.window_ms, [fault for _, fault in self.faults]
        excused = {name: set[int]() for name in logs}
        for after_s, fault in self.faults:
            if isinstance(fault, WrongClock) and fault.name != COORDINATOR:
                # What a node logs under a wrong clock is missing from its own time, and spoils another.
                for since_s in (began_s + after_s, began_s + after_s + fault.offset_s):
                    first, last = (int(1000 * at_s) // window_ms for at_s in (since_s, since_s + fault.duration_s))
                    excused[fault.name].update(range(first - 1, last + 2))
            elif isinstance(fault, FullDisk) and any(isinstance(f, Crash) and f.name == fault.name for f in faults):
                # It may have voted with a model that it then lost.
                excused.get(fault.name, set()).update(range(plan.first, numbers.stop - 1))
        if any(excused.values()) and plan.kept_from > plan.first:
            numbers = numbers[MEMORY:]  # the votes that these depend on were pruned
        found = fleet.store.timeline.between(numbers.start * window_ms, numbers.stop * window_ms)
        states = {each.start_ms // window_ms: (each.cluster, each.voters) for each in found}
        expected = expected_states(fleet, logs, plan, numbers, lambda name, number: number in excused[name])
        for number in set().union(*excused.values()):
            # A state that was stored before the clock went wrong stays, though its votes are not all cast again.
            if states.get(number, (None,))[0] is not None and expected.get(number, (None,))[0] is None:
                expected |= expected_states(fleet, logs, plan, range(number, number + 1))
        pairs = {n - plan.first: (states.get(n), expected.get(n)) for n in numbers if n in states or n not in pruned}
        if wrong := {n: pair for n, pair in pairs.items() if pair[0] != pair[1]}:
            raise TrialError(f"the timeline is not the one that no fault would have given: {wrong}")


def expected_states(
    fleet: Fleet, logs: Logs, plan: LivePlan, numbers: range, is_excused: Callable[[str, int], bool] = lambda *_: False
) -> dict[int, tuple[int | None, int]]:
    """The cluster and the voters of each of these windows that some node saw, as one process would label them.

    Where a node `is_excused`, its vote is taken to be the stored one.
    """
    rule, every = plan.rule, range(plan.first, numbers.stop)
    sums = np.zeros((len(every), rule.width), np.int64)
    for name in rule.weights:
        model = Model.from_bytes(fleet.states[name].models[plan.model_id])
        view = logs[name].without_faults(every, plan.window_ms, model.recipe)
        assert view.ids is not None
        for number, rating in zip(window_numbers(view.ids, plan.window_ms).tolist(), model.rate(view), strict=True):
            if number in every and not is_excused(name, number):
                sums[number - plan.first] += rule.votes(name, rating[None])[0]
    for number, name, stored in fleet.store.live.ratings(plan.first, len(every)):
        if is_excused(name, number):
            sums[number - plan.first] += rule.votes(name, np.frombuffer(stored, np.uint8)[None])[0]
    seen = np.flatnonzero(sums[:, 0])
    found = rule.decide(sums[seen], plan.first + seen, fleet.store.timeline.between(latest=0).names)
    rows = zip((plan.first + seen).tolist(), found.states.tolist(), found.voters.tolist(), strict=True)
    return {number: (state if state >= 0 else None, voters) for number, state, voters in rows if number in numbers}


async def _strike(fleet: Fleet, after_s: float, fault: LiveFault) -> None:
    await asyncio.sleep(after_s)
    await fault.strike(fleet)
