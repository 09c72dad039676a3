"""SIGKILL and SIGSTOP of the top node, a relay and a leaf, at each moment of a run.

Each case waits out the daemons' real patience, so many run at once, each on a fleet of its own.
"""

import asyncio
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from signal import SIGCONT, SIGKILL, SIGSTOP

import numpy as np
import pytest

from tests.fleet.processes import LEAVING, SNAPSHOT, coordinator_for
from tests.fleets import assert_result_without, made_ensemble
from treevote.ensemble.clustering import MISSING, canonical
from treevote.ensemble.holdings import Ensemble, Holding
from treevote.ensemble.ids import Ids
from treevote.protocol.job import Options

pytestmark = pytest.mark.slow

ROLES = {"top": "a", "relay": "b", "leaf": "c"}
PHASES = ["roll call", "ids", "survey", "count", "deliver", "score"]
# The signals take turns, so every role meets every moment, and each signal meets every role and every moment.
PLACES = itertools.product([SNAPSHOT, *PHASES, "certify", LEAVING], ROLES)
CASES = [(number, role, moment) for number, (moment, role) in zip(itertools.cycle([SIGKILL, SIGSTOP]), PLACES)]

# With fewer objects the survey would hold them all, and there would be no count.
N_OBJECTS = 45_000


@cache
def ensemble_and_holdings():
    """Each node lacks an object of its own, so that all of them take part in uniting the ids."""
    made, ids = made_ensemble(len(ROLES), N_OBJECTS), [f"o{row}" for row in range(N_OBJECTS)]
    clusterings, holdings = [], {}
    for row, (name, clustering) in enumerate(zip(made.names, made.clusterings, strict=True)):
        clusterings.append(canonical(np.where(np.arange(N_OBJECTS) == row, MISSING, clustering.labels), MISSING))
        holdings[name] = Holding(canonical(np.delete(clustering.labels, row)), Ids.sort(ids[:row] + ids[row + 1 :])[0])
    return Ensemble(made.names, clusterings, Ids.sort(ids)[0]), holdings


def options_for(moment):
    """A certificate gathers every label, which leaves nothing to survey or count."""
    return Options(k=4, deliver=True, certify=moment == "certify")


async def suffer(folder, holdings, number, role, moment):
    """The run with the fault, and the next one, once the node is back."""
    victim = ROLES[role]
    async with coordinator_for(holdings, folder) as fleet:
        for name in holdings:
            fleet.start_node(name, (number, moment) if name == victim else None)
        struck = await fleet.run(options_for(moment), "chain")
        states = {node.name: node.state for node in (await fleet.status()).nodes}
        assert states == dict.fromkeys(holdings, "ready") | {victim: "offline"}
        if number == SIGKILL:
            assert await fleet.ended(victim) == -SIGKILL
            fleet.start_node(victim)
        else:
            os.kill(fleet.processes[victim].pid, SIGCONT)
        return struck, await fleet.run(options_for(moment), "chain")


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    chosen = [item.callspec.params for item in request.session.items if item.path == request.path]
    cases = [(each["number"], each["role"], each["moment"]) for each in chosen]
    _, holdings = ensemble_and_holdings()
    with ThreadPoolExecutor(len(CASES) // 2) as pool:
        return {
            case: pool.submit(asyncio.run, suffer(tmp_path_factory.mktemp("fleet"), holdings, *case)) for case in cases
        }


@pytest.mark.parametrize(("number", "role", "moment"), CASES, ids=lambda value: getattr(value, "name", value))
def test_the_rest_finish_without_a_lost_node_and_it_votes_again_once_it_is_back(results, number, role, moment):
    ensemble, _ = ensemble_and_holdings()
    struck, healed = results[number, role, moment].result()
    # By the time that it leaves the tree, the node has voted.
    assert_result_without(struck, ensemble, options_for(moment), [] if moment == LEAVING else [ROLES[role]])
    assert all(each.reason.startswith("stopped answering") for each in struck.excluded)

    assert_result_without(healed, ensemble, options_for(moment))
    assert {link.node: link.parent for link in healed.traffic.links} == {"a": None, "b": "a", "c": "b"}
    assert set(healed.traffic.rounds) <= {*PHASES, "certify"}
    assert moment in (SNAPSHOT, LEAVING, *healed.traffic.rounds)
