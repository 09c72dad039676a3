"""Live labelling, on the real daemons in virtual time."""

import asyncio
from collections import Counter

import pytest

from treevote.coordinator.events import WindowDecided
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.errors import InputError, RunError
from treevote.node import live as node_live
from treevote.protocol.job import Options, Period
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.fleet import COORDINATOR, Fleet
from treevote.simulation.live_trial import expected_states
from treevote.simulation.made_log import MadeLog, true_state
from treevote.simulation.network import Network
from treevote.wire.messages import NameCluster, PruneWindows, StopLive

WINDOW_S = 10


def request(live=True, **options):
    return RunRequest(Options(**{"k": 3, "period": Period(1000 * WINDOW_S)} | options), Topology(), live=live)


def on_a_live_fleet(test):
    """Five nodes that have learnt three clean states. `fleet.told` has each announcement with its time."""

    async def run():
        network = Network()
        async with Fleet(network, {name: MadeLog(name, network.now, noise=0.3) for name in "abcde"}) as fleet:
            await fleet.ready()
            fleet.learnt = await fleet.run(request(deliver=True))
            fleet.plan, fleet.told = fleet.store.live.plan(), []
            fleet.coordinator.service.events.subscribe(
                lambda event: isinstance(event, WindowDecided) and fleet.told.append((network.now(), event))
            )
            await test(fleet)

    return lambda: run_in_virtual_time(run())


def number_now(fleet):
    return int(fleet.network.now()) // WINDOW_S


def live_windows(fleet, first=None):
    found = fleet.store.timeline.between(1000 * WINDOW_S * (first or fleet.plan.first))
    return {window.start_ms // (1000 * WINDOW_S): window for window in found}


def assert_as_without_faults(fleet):
    numbers = range(fleet.plan.first, number_now(fleet) - 1)
    found = {n: (each.cluster, each.voters) for n, each in live_windows(fleet).items() if n in numbers}
    assert len(found) > 5
    assert found == expected_states(fleet, fleet.sources, fleet.plan, numbers)


@on_a_live_fleet
async def test_each_window_is_told_once_within_a_second_with_the_state_that_was_learnt(fleet):
    await asyncio.sleep(245)
    learnt = {true_state(each.start_ms // 10_000): each.cluster for each in fleet.store.timeline.between(latest=99)}
    assert sorted(learnt.values()) == [0, 1, 2]
    assert [event.window.start_ms // 10_000 for _, event in fleet.told] == list(
        range(fleet.plan.first, number_now(fleet))
    )
    for at_s, event in fleet.told:
        assert event.is_current
        assert 0 <= at_s - (event.window.start_ms / 1000 + WINDOW_S) < 1
        assert event.window.cluster == learnt[true_state(event.window.start_ms // 10_000)]
    assert all(state.current == fleet.told[-1][1].window.summary() for state in fleet.states.values())


@on_a_live_fleet
async def test_a_window_costs_under_150_bytes_a_link_with_its_delivery(fleet):
    await asyncio.sleep(30)
    link = fleet.coordinator.roster.members["a"].link
    before = link.sent_bytes + link.received_bytes
    await asyncio.sleep(30 * WINDOW_S)
    assert (link.sent_bytes + link.received_bytes - before) / 30 < 150


@on_a_live_fleet
async def test_a_silent_node_holds_nothing_up_and_fills_in_what_it_missed(fleet):
    fleet.crash("a")
    await asyncio.sleep(105)
    assert len(fleet.told) >= 8
    assert all(at_s - (event.window.start_ms / 1000 + WINDOW_S) < 1 for at_s, event in fleet.told)
    assert max(each.voters for each in live_windows(fleet).values()) == 4
    fleet.start("a")
    await asyncio.sleep(20)
    assert_as_without_faults(fleet)


@on_a_live_fleet
async def test_below_the_quorum_a_window_has_no_cluster_yet_and_old_windows_never_become_current(fleet):
    for name in "abc":
        fleet.crash(name)
    await asyncio.sleep(105)
    assert {each.cluster for each in live_windows(fleet).values()} == {None}
    assert not fleet.told
    for name in "abc":
        fleet.start(name)
        await asyncio.sleep(10)
    assert_as_without_faults(fleet)
    current = [event.window.start_ms for _, event in fleet.told if event.is_current]
    assert current == sorted(current)


@on_a_live_fleet
async def test_it_goes_on_after_the_coordinator_loses_power_and_a_long_backlog_comes_in_batches(fleet):
    fleet.crash(COORDINATOR)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(node_live, "_BATCH_BYTES", 12)
        await asyncio.sleep(300)
        fleet.start(COORDINATOR)
        await asyncio.sleep(30)
    assert_as_without_faults(fleet)


@on_a_live_fleet
async def test_votes_that_could_not_be_stored_are_asked_for_again(fleet):
    def full(*_):
        raise RunError("The disk is full.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fleet.store.live, "add_votes", full)
        await asyncio.sleep(60)
    await asyncio.sleep(60)
    assert_as_without_faults(fleet)


@on_a_live_fleet
async def test_something_new_is_unfamiliar_and_status_says_to_learn_again(fleet):
    strange = range(number_now(fleet) + 5, number_now(fleet) + 13)
    for log in fleet.sources.values():
        log.strange = strange
    await asyncio.sleep(75)
    assert not (await fleet.status()).live.should_learn_again
    await asyncio.sleep(100)
    windows = live_windows(fleet)
    assert [n for n, each in windows.items() if each.unfamiliar] == list(strange)
    assert all((each.cluster is None) == (n in strange) for n, each in windows.items())
    assert (await fleet.status()).live.should_learn_again


@on_a_live_fleet
async def test_one_wild_sensor_among_five_blinds_nobody(fleet):
    fleet.sources["a"].strange = range(number_now(fleet), number_now(fleet) + 20)
    await asyncio.sleep(105)
    assert Counter(each.unfamiliar for each in live_windows(fleet).values())[False] >= 9


@on_a_live_fleet
async def test_a_node_whose_clock_is_off_by_over_half_a_window_does_not_vote_and_says_why(fleet):
    fleet.machines["a"].clock_offset_s, fleet.machines["b"].clock_offset_s = 6, -4
    a, b, *_ = (await fleet.status()).nodes
    assert (round(a.clock_offset_s), round(b.clock_offset_s), b.live_problem) == (6, -4, None)
    assert "clock is 6.0 s ahead" in a.live_problem
    assert a.newest_row.timestamp() == pytest.approx(fleet.network.now(), abs=1)
    first = number_now(fleet) + 1
    await asyncio.sleep(100)
    assert max(each.voters for each in live_windows(fleet, first).values()) == 4
    fleet.machines["a"].clock_offset_s = 0
    await asyncio.sleep(130)  # unasked, its next pulse shows the change
    first = number_now(fleet)
    await asyncio.sleep(50)
    assert max(each.voters for each in live_windows(fleet, first).values()) == 5


@on_a_live_fleet
async def test_names_and_numbers_outlast_later_runs_and_a_vanished_state_gets_its_own_back(fleet):
    await fleet.ask(NameCluster(1, " <b>x</b> "))
    before = dict(zip(fleet.learnt.ids.texts(), fleet.learnt.labels.tolist(), strict=True))
    await asyncio.sleep(70)
    again = await fleet.run(request(seed=5))
    assert again.names == {1: "<b>x</b>"}
    assert all(before.get(id_, label) == label for id_, label in zip(again.ids.texts(), again.labels, strict=True))
    fewer = await fleet.run(request(k=2))
    assert any("vanished" in note for note in fewer.notes)
    assert (await fleet.run(request())).clusters == [0, 1, 2]
    more = await fleet.run(request(k=4))
    assert more.clusters == [0, 1, 2, 3]
    assert any("cluster 3 appeared" in note for note in more.notes)
    with pytest.raises(InputError, match=r"no cluster 9.*0, 1, 2 and 3"):
        await fleet.ask(NameCluster(9, "nine"))


@on_a_live_fleet
async def test_a_run_without_live_leaves_the_labelling_alone_and_stop_ends_it(fleet):
    await asyncio.sleep(45)
    await fleet.run(request(live=False, k=2))
    await asyncio.sleep(60)
    assert_as_without_faults(fleet)
    assert await fleet.ask(StopLive(), bool)
    n_windows = len(fleet.store.timeline.between())
    await asyncio.sleep(60)
    assert len(fleet.store.timeline.between()) == n_windows
    assert (await fleet.status()).live is None


@on_a_live_fleet
async def test_pruned_windows_are_not_filled_in_by_a_node_that_comes_back(fleet):
    fleet.crash("a")
    await asyncio.sleep(105)
    kept_from = number_now(fleet) - 3
    assert await fleet.ask(PruneWindows(1000 * WINDOW_S * kept_from), int) > 50
    fleet.start("a")
    await asyncio.sleep(20)
    assert min(live_windows(fleet, 1)) == kept_from


@on_a_live_fleet
async def test_live_needs_windows(fleet):
    with pytest.raises(InputError, match="Add --window"):
        await fleet.run(request(period=None))
