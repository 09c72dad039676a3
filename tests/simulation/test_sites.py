"""Closed nodes, gateways and links at rest, on the real daemons in virtual time."""

import asyncio
from itertools import pairwise

import pytest

from tests.fleets import assert_result_without, made_ensemble, now, stories_of
from treevote.choices import METHOD_NAMES, TREE_SHAPES
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.protocol.job import Options
from treevote.simulation.faults import Crash, Partition, Script
from treevote.simulation.fleet import COORDINATOR
from treevote.wire.limits import RECHECK_S, REST_S, SILENCE_S

ENSEMBLE = made_ensemble(5)
OPTIONS = Options(k=4, method="geometric")
FOR_EVER = 10**6

open_site = stories_of(ENSEMBLE)
all_closed = stories_of(ENSEMBLE, closed="abcde")
some_closed = stories_of(ENSEMBLE, closed="ac")
in_a_row = stories_of(ENSEMBLE, gateways={child: [parent] for parent, child in pairwise("edcba")})
two_ways = stories_of(ENSEMBLE, gateways={"c": ["a", "b"], "d": ["c"]})


async def parents(fleet, *faults, left_out="", kind="fanout", options=OPTIONS):
    outcome = await fleet.run(RunRequest(options, Topology(kind=kind)), Script(fleet, *faults))
    assert_result_without(outcome, ENSEMBLE, options, left_out)
    return {link.node: link.parent for link in outcome.traffic.links}


async def states(fleet):
    return {node.name: node.state for node in (await fleet.status()).nodes}


@pytest.mark.parametrize("method", [name for name in METHOD_NAMES if name != "mcla-aggregated"])
@all_closed
async def test_nodes_that_accept_nothing_hang_from_the_coordinator_under_every_method(fleet, method):
    assert await parents(fleet, options=Options(k=4, method=method)) == dict.fromkeys("abcde")


@pytest.mark.parametrize("kind", TREE_SHAPES)
@some_closed
async def test_closed_nodes_are_known_before_any_run_and_cost_it_no_wait(fleet, kind):
    assert [node.can_be_parent for node in (await fleet.status()).nodes] == [False, True, False, True, True]
    started = now()
    assert not {"a", "c"} & set((await parents(fleet, kind=kind)).values())
    assert now() - started < SILENCE_S / 2


@some_closed
async def test_a_port_that_is_opened_later_is_found_without_being_asked_about(fleet):
    await asyncio.sleep(RECHECK_S)
    fleet.network.closed.clear()
    await asyncio.sleep(RECHECK_S + REST_S)
    assert await parents(fleet, kind="chain") == {"a": None, "b": "a", "c": "b", "d": "c", "e": "d"}


@pytest.mark.parametrize("kind", TREE_SHAPES)
@in_a_row
async def test_the_tree_follows_the_gateways_over_any_number_of_hops(fleet, kind):
    assert await parents(fleet, kind=kind) == {"e": None, "d": "e", "c": "d", "b": "c", "a": "b"}
    assert [node.gateway for node in (await fleet.status()).nodes] == [*"bcde", None]


@in_a_row
async def test_a_lost_gateway_costs_those_beyond_it_one_wait(fleet):
    await parents(fleet, (2, Crash("b", FOR_EVER)), left_out="ab")
    assert now() < 3 * SILENCE_S


@two_ways
async def test_a_gateway_that_dies_in_a_run_costs_only_itself_where_there_is_another(fleet):
    used = (await parents(fleet))["c"]
    (other,) = {"a", "b"} - {used}
    tree = await parents(fleet, (2, Crash(used, FOR_EVER)), left_out=used)
    assert (tree["c"], tree["d"]) == (other, "c")


@pytest.mark.parametrize("end", ["stop", "crash"])
@pytest.mark.parametrize("rested_s", [10, 1_030])
@two_ways
async def test_a_node_at_rest_whose_gateway_dies_votes_through_the_other_in_the_very_next_run(fleet, end, rested_s):
    used = (await parents(fleet))["c"]
    await asyncio.sleep(rested_s)
    getattr(fleet, end)(used)
    assert (await parents(fleet, left_out=used))["c"] not in (used, None)


@stories_of(ENSEMBLE, gateways={"b": ["a", "c"], "c": ["b"]})
async def test_gateways_that_name_each_other_close_when_neither_has_a_way_on(fleet):
    fleet.stop("a")
    await asyncio.sleep(SILENCE_S)
    assert [address for address in fleet.network.listeners if address.port == 7440] == [fleet.coordinator.address]
    fleet.start("a")
    await asyncio.sleep(2 * SILENCE_S)
    await parents(fleet)


@open_site
async def test_after_a_run_every_link_is_quiet_for_a_minute_at_a_time(fleet):
    await parents(fleet)
    await asyncio.sleep(10)
    carry, times = fleet.network.carry, {machine.ip: [now()] for machine in fleet.machines.values()}

    def note(source, target, arrive, frame):
        for ip in (source.ip, target):
            times[ip].append(now())
        carry(source, target, arrive, frame)

    fleet.network.carry = note
    await asyncio.sleep(3_600)
    for name in "abcde":
        gaps = [after - before for before, after in pairwise(times[fleet.machines[name].ip])]
        assert all(gap < 1 or gap > 60 for gap in gaps)
        assert 70 <= len(gaps) <= 76


@open_site
async def test_status_learns_within_seconds_that_a_node_at_rest_has_lost_its_power(fleet):
    await asyncio.sleep(30)
    fleet.crash("c")
    assert await states(fleet) == dict.fromkeys("abde", "ready") | {"c": "offline"}
    assert now() < 30 + SILENCE_S


@open_site
async def test_a_dead_node_is_noticed_in_the_end_though_nobody_asks(fleet):
    fleet.crash("c")
    await asyncio.sleep(REST_S + 3 * SILENCE_S)
    assert fleet.coordinator.roster.n_online == 4


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("site", [open_site, in_a_row], ids=["open", "gateways"])
def test_a_coordinator_that_lost_its_power_wakes_its_nodes_within_seconds(site, moved):
    @site
    async def story(fleet):
        await asyncio.sleep(20)
        await Crash(COORDINATOR, 5, moved).strike(fleet)
        await asyncio.sleep(SILENCE_S)
        assert fleet.coordinator.roster.n_online == 5

    story()


@all_closed
async def test_closed_nodes_find_a_restarted_coordinator_within_seconds(fleet):
    await asyncio.sleep(20)
    fleet.stop(COORDINATOR)
    await asyncio.sleep(5)
    fleet.start(COORDINATOR)
    await asyncio.sleep(2)
    assert fleet.coordinator.roster.n_online == 5


@open_site
async def test_a_node_that_was_dropped_while_cut_off_at_rest_is_called_back(fleet):
    await parents(fleet, (0, Partition(("c",), 15)), left_out="c")
    await asyncio.sleep(2 * SILENCE_S)
    await parents(fleet)
