"""One seed's trial: a made-up fleet meets made-up faults, and what it answers is held to the in-process result.

A run must end. Its labels must be those of the nodes that it names. It may leave out only nodes that a fault
could have cost it, and may fail only if that leaves too few. Once all has healed, the next run must hear every node.
"""

import asyncio
import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treevote.choices import TREE_SHAPES
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.ids import Ids
from treevote.errors import RunError
from treevote.node.sources.source import Fixed
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import run_ensemble
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.faults import Crash, Firewall, InjectedFault, Partition, Script, Slowness
from treevote.simulation.fleet import COORDINATOR, Fleet, Site
from treevote.simulation.network import Network, Weather
from treevote.simulation.synthetic import benchmark_ensemble
from treevote.wire.limits import REST_S

_HANG_S = 1_800
_MAX_FAULTS = 3
_BRIEF_S = 1.3  # `_MAX_FAULTS` such breaks in a row must still cost no node
_RECOVERY_S = 45
_UNKNOCKED_S = REST_S + 2 * _RECOVERY_S  # a node that no knock reaches learns by its own ping that it was lost


class TrialError(Exception):
    """The fleet broke a promise."""


@dataclass(frozen=True)
class Trial:
    seed: int
    n_nodes: int
    is_large: bool  # with more objects than a sample, and more ids than a link's window
    method: str
    topology: Topology
    weather: Weather
    faults: list[tuple[int, InjectedFault]]
    site: Site

    @classmethod
    def draw(cls, seed: int) -> "Trial":
        chance = random.Random(seed)
        names = node_names(chance.randint(2, 12))
        weather = draw_weather(chance)
        faults = [(chance.randint(0, 6), draw_fault(chance, names)) for _ in range(chance.randint(0, _MAX_FAULTS))]
        method = chance.choice(["vote", "vote", "geometric"])
        is_large, topology = chance.random() < 0.1, Topology(kind=chance.choice(TREE_SHAPES))
        return cls(seed, len(names), is_large, method, topology, weather, faults, draw_site(chance, names))

    def run(self) -> str:
        """Says how the first run ended. Raises `TrialError`, or whatever a daemon raised."""
        ensemble, _ = benchmark_ensemble(3_000 if self.is_large else 120, self.n_nodes, 4, 0.3, self.seed)
        ids = None
        if self.is_large:
            ids, _ = Ids.sort([hashlib.shake_128(b"%d" % n).hexdigest(200) for n in range(ensemble.n_objects)])
        return run_in_virtual_time(self._run(Ensemble(node_names(self.n_nodes), ensemble.clusterings, ids)))

    async def _run(self, ensemble: Ensemble) -> str:
        options = Options(k=4, method=self.method, seed=self.seed, deliver=True)
        request = RunRequest(options, self.topology, timeout_s=_HANG_S)
        sources = {name: Fixed(holding) for name, holding in ensemble.holdings().items()}
        async with Fleet(Network(self.weather, self.seed), sources, self.site) as fleet, asyncio.timeout(3 * _HANG_S):
            await fleet.ready()
            script = Script(fleet, *self.faults)
            try:
                outcome = await fleet.run(request, script)
            except RunError as error:
                self._check_failure(error)
                ending = "failed, and said why"
            else:
                _check(outcome, ensemble, options, self._at_risk())
                ending = "left nodes out" if outcome.excluded else "heard every node"
            await script.healed()
            await asyncio.sleep(_RECOVERY_S if self.site == Site() else _UNKNOCKED_S)
            outcome = await fleet.run(request)
            _check(outcome, ensemble, options, ())
            if not all(np.array_equal(state.delivered, outcome.labels) for state in fleet.states.values()):  # type: ignore[arg-type]
                raise TrialError("a node holds another consensus than the one returned")
        return ending

    def _at_risk(self) -> list[str]:
        """A broken link can cost the node at either end, if the tree has no way around it.

        A lost gateway can cost all who come through it.
        """
        names: list[str] = []
        for _, fault in self.faults:
            if isinstance(fault, Crash):
                names += node_names(self.n_nodes) if fault.name == COORDINATOR else [fault.name]
            elif isinstance(fault, Partition) and fault.duration_s > _BRIEF_S:
                names += fault.names
            elif isinstance(fault, Firewall) and fault.duration_s > _BRIEF_S:
                names += fault.source, fault.target
        return sorted(self.site.beyond(names))

    def _check_failure(self, error: RunError) -> None:
        if "Lost the coordinator" in str(error):
            is_excused = any(isinstance(fault, Crash) and fault.name == COORDINATOR for _, fault in self.faults)
        else:
            is_excused = "--min-nodes" in str(error) and 2 * len(set(self._at_risk())) >= self.n_nodes
        if not is_excused:
            raise TrialError(f"the run failed without cause: {error}")


def _check(outcome: Outcome, ensemble: Ensemble, options: Options, at_risk: Sequence[str]) -> None:
    voters = [node.name for node in outcome.nodes]
    if sorted([*voters, *(each.name for each in outcome.excluded)]) != list(ensemble.names):
        raise TrialError("the result does not account for each node once")
    if 2 * len(voters) <= len(ensemble.names):
        raise TrialError("a minority decided the result")
    for each in outcome.excluded:
        if each.name not in at_risk:
            raise TrialError(f"{each.name} was left out without cause: {each.reason}")
    remaining = [ensemble.clusterings[ensemble.names.index(name)] for name in voters]
    expected = run_ensemble(Ensemble(voters, remaining, ensemble.ids), options)
    if not (
        np.array_equal(outcome.labels, expected.labels)
        and np.array_equal(outcome.memberships(), expected.memberships())
        and outcome.objective == expected.objective
    ):
        raise TrialError("the result is not that of the nodes that it names")


def draw_site(chance: random.Random, names: list[str]) -> Site:
    """Half are one open network. In the rest, any node may be closed, or come through one or two earlier ones."""
    if chance.random() < 0.5:
        return Site()
    share_closed, share_behind = chance.choice([0, 0.4, 1]), chance.choice([0, 0.3, 0.8])
    order = chance.sample(names, len(names))
    gateways = {
        name: chance.sample(order[:at], chance.randint(1, min(at, 2)))
        for at, name in enumerate(order)
        if at and chance.random() < share_behind
    }
    return Site([name for name in names if chance.random() < share_closed], gateways)


def draw_weather(chance: random.Random) -> Weather:
    return Weather(
        max_delay_s=chance.choice([0.002, 0.02, 0.2]),
        loss=chance.choice([0, 0.02, 0.1]),
        duplication=chance.choice([0, 0.05, 0.3]),
        max_compute_s=chance.choice([0.001, 0.1]),
    )


def draw_fault(chance: random.Random, names: list[str]) -> InjectedFault:
    duration_s = round(chance.choice([chance.uniform(0, _BRIEF_S), chance.uniform(5, 15), chance.uniform(15, 60)]), 2)
    some = chance.sample(names, chance.randint(2, max(2, len(names) // 2)))
    faults: list[InjectedFault] = [
        Crash(some[0], duration_s, moved=chance.random() < 0.5),
        Crash(COORDINATOR, duration_s, moved=chance.random() < 0.5),
        Partition(tuple(some[1:]), duration_s),
        Firewall(some[0], some[1], duration_s),
        Slowness(chance.choice([some[0], COORDINATOR]), duration_s),
    ]
    return chance.choices(faults, weights=[5, 1, 3, 3, 1])[0]


def node_names(n_nodes: int) -> list[str]:
    return [f"pi-{number:02}" for number in range(1, n_nodes + 1)]
