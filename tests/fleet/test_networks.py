"""Real daemon processes, each in a network namespace of its own: NAT, firewalls, and networks without routing."""

import asyncio
from contextlib import asynccontextmanager
from signal import SIGKILL

import pytest

from benchmarks.namespaces import can_make_labs, new_lab
from tests.fleet.processes import LabelsOrLog, coordinator_for
from tests.fleets import assert_result_without, made_ensemble
from treevote.protocol.job import Options, Period
from treevote.simulation.made_log import N_STATES
from treevote.wire.limits import SILENCE_S

pytestmark = pytest.mark.slow

ENSEMBLE = made_ensemble(4)
OPTIONS = Options(k=4)
HUB = "coordinator"


@pytest.fixture
def lab():
    if not can_make_labs():
        pytest.skip("Network namespaces need root, iproute2 and nftables.")
    with new_lab() as lab:
        yield lab


# Each of these builds a network, and gives the options of its nodes and the parents that they should get.


def behind_nat(lab):
    lab.network(HUB, "router")
    lab.behind_router("router", *"abcd")
    return {}, dict.fromkeys("abcd")


def some_ports_closed(lab):
    lab.network(HUB, *"abcd")
    lab.close_ports("a")
    lab.close_ports("c")
    return {}, {"b": None, "a": "b", "c": "b", "d": "b"}


def chain_without_routing(lab):
    lab.network(HUB, "d")
    options = {name: {} for name in "abcd"}
    for near, far in ("dc", "cb", "ba"):
        options[near]["gateway"] = options[far]["coordinator"] = lab.network(near, far)[near]
    return options, {"d": None, "c": "d", "b": "c", "a": "b"}


def all_three(lab):
    """b has its ports closed, and c is behind NAT, where it is the only way out for d."""
    lab.network(HUB, "a", "b", "router")
    lab.close_ports("b")
    lab.behind_router("router", "c")
    way = lab.network("c", "d")["c"]
    return {"c": {"gateway": "0.0.0.0"}, "d": {"coordinator": way}}, {"a": None, "b": "a", "c": "a", "d": "c"}


@asynccontextmanager
async def fleet_in(lab, folder, options, traps=None):
    sources = {name: LabelsOrLog(name, holding) for name, holding in ENSEMBLE.holdings().items()}
    async with coordinator_for(sources, folder, lab) as fleet:
        for name in sources:
            fleet.start_node(name, (traps or {}).get(name), **options.get(name, {}))
        yield fleet


async def until(fleet, condition):
    while True:
        if condition(status := await fleet.status()):
            return status
        await asyncio.sleep(0.2)


def parents_in(outcome):
    return {link.node: link.parent for link in outcome.traffic.links}


@pytest.mark.parametrize("network", [behind_nat, some_ports_closed, chain_without_routing, all_three])
async def test_a_run_gives_the_in_process_result_in_one_attempt_and_live_labelling_goes_on(lab, tmp_path, network):
    options, parents = network(lab)
    async with fleet_in(lab, tmp_path, options) as fleet:
        outcome = await fleet.run(OPTIONS)
        assert_result_without(outcome, ENSEMBLE, OPTIONS)
        assert parents_in(outcome) == parents
        assert "abandoned attempts" not in outcome.traffic.bytes_by_phase
        assert "could not reach" not in (tmp_path / "coordinator.log").read_text()

        learnt = await fleet.run(Options(k=N_STATES, period=Period(200)), live=True)
        last = learnt.ids.texts()[-1]
        status = await until(fleet, lambda status: (now := status.live.current) and now.id > last and now.voters == 4)
    if network is all_three:
        ways = [(node.can_be_parent, node.gateway) for node in status.nodes]
        assert ways == [(True, None), (False, None), (False, None), (None, "c")]


async def test_a_gateway_killed_in_a_run_costs_only_itself_where_there_is_another(lab, tmp_path):
    lab.network(HUB, "a", "b")
    ways = [lab.network(name, "c")[name] for name in "ab"]
    onward = lab.network("c", "d")["c"]
    options = {
        "a": {"gateway": ways[0]},
        "b": {"gateway": ways[1]},
        "c": {"gateway": onward, "coordinator": ways},
        "d": {"coordinator": onward},
    }
    async with coordinator_for(ENSEMBLE.holdings(), tmp_path, lab) as fleet:
        for name in "acd":
            fleet.start_node(name, (SIGKILL, "survey") if name == "a" else None, **options[name])
        await until(fleet, lambda status: len(status.nodes) == 3)
        fleet.start_node("b", **options["b"])
        outcome = await fleet.run(OPTIONS)
    assert_result_without(outcome, ENSEMBLE, OPTIONS, ["a"])
    assert parents_in(outcome) == {"b": None, "c": "b", "d": "c"}


async def test_links_fall_silent_after_a_run_yet_a_restarted_coordinator_and_a_cut_cable_are_found(lab, tmp_path):
    options, _ = all_three(lab)
    async with fleet_in(lab, tmp_path, options) as fleet:
        await fleet.run(OPTIONS)
        # The first stretch in which no interface carries a packet. Pings in a run come every 2 s.
        while True:
            before = [lab.traffic(name) for name in "abcd"]
            await asyncio.sleep(SILENCE_S / 2)
            if before == [lab.traffic(name) for name in "abcd"]:
                break

        fleet.processes[HUB].kill()
        await fleet.ended(HUB)
        fleet.start_coordinator()
        assert_result_without(await fleet.run(OPTIONS, timeout_s=60), ENSEMBLE, OPTIONS)

        lab.ip("b", "link set lan1 down")
        states = [node.state for node in (await fleet.status()).nodes]
    assert states == ["ready", "offline", "ready", "ready"]


async def test_link_local_addresses_keep_their_zones_though_each_machine_names_its_own(lab, tmp_path):
    lab.network(HUB, *"abcd")
    for number, name in enumerate([HUB, *"abcd"], 1):
        renaming = "link set lan1 down", f"link set lan1 name Lan-{name[:4]} up"
        lab.ip(name, *renaming, f"address add fe80::{number}/64 dev Lan-{name[:4]} nodad")
    async with coordinator_for(ENSEMBLE.holdings(), tmp_path, lab, "fe80::1%Lan-coor") as fleet:
        for name in "abcd":
            fleet.start_node(name, coordinator=f"[fe80::1%Lan-{name}]:{fleet.port}")
        outcome = await fleet.run(OPTIONS, "chain")
    assert_result_without(outcome, ENSEMBLE, OPTIONS)
    assert parents_in(outcome) == {"a": None, "b": "a", "c": "b", "d": "c"}
