"""Live labelling, on the real daemons in virtual time."""

import asyncio
from collections import Counter
from functools import partial

import numpy as np
import pytest

from tests.coordinator.live.live_fleet import (
    WINDOW_S,
    Log,
    assert_as_without_faults,
    causes,
    live_fleet,
    live_windows,
    number_now,
    on_a_live_fleet,
    on_three_nodes,
    request,
)
from treevote.coordinator.live.why import why_window
from treevote.errors import InputError, RunError
from treevote.node import live as node_live
from treevote.protocol.job import Period
from treevote.simulation.fleet import COORDINATOR
from treevote.simulation.made_log import true_state
from treevote.views.decision import Seen
from treevote.wire.messages import NameCluster, PruneWindows, Rated, StopLive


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
    first = number_now(fleet) + 1
    await asyncio.sleep(50)
    seen = {n for n in range(first, first + 3) if len(fleet.sources["a"].values([n])[0])}
    assert seen <= {n for n, node, _ in fleet.store.live.ratings(first, 3) if node == "a"}
    assert seen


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


@live_fleet("abc", weights={"a": 5})
async def test_a_heavy_node_outvotes_two_light_ones_and_why_names_each_side(fleet):
    first = number_now(fleet) + 1
    for name in "bc":
        fleet.sources[name].values = lambda numbers: (np.array(numbers), np.zeros((len(numbers), 2)))
    await asyncio.sleep(24 * WINDOW_S)
    learnt = {true_state(n): each.cluster for n, each in live_windows(fleet, 1).items() if n < fleet.plan.first}
    heard = {n: each.cluster for n, each in live_windows(fleet, first).items() if each.voters == 3}
    assert np.mean([cluster == learnt[true_state(n)] for n, cluster in heard.items()]) > 0.8
    number = max(n for n, cluster in heard.items() if cluster != learnt[0])
    why = why_window(fleet.store, 1000 * WINDOW_S * number + 1)
    assert (why.agreed, why.against, why.unfamiliar, why.absent) == (["a"], dict.fromkeys("bc", learnt[0]), [], [])
    assert why_window(fleet.store, 1000 * WINDOW_S * (fleet.plan.first - 1)) is None


@on_three_nodes
async def test_ratings_from_another_model_do_not_count(fleet):
    await asyncio.sleep(25)
    fleet.sources["a"].lag_s = 50
    await asyncio.sleep(30)
    place, roster = fleet.store.live.places()["a"], fleet.coordinator.roster
    stale = Rated(fleet.plan.model_id ^ 1, place, place + 2, 2 * bytes([Seen.UNFAMILIAR, 0, 0, 0]), False)
    roster.news.publish((roster.members["a"], stale))
    await asyncio.sleep(1)
    assert fleet.store.live.places()["a"] == place
    fleet.sources["a"].lag_s = 0
    await asyncio.sleep(60)
    assert_as_without_faults(fleet)


@on_three_nodes
async def test_a_node_that_lost_its_model_gets_the_same_one_back(fleet):
    await asyncio.sleep(45)
    fleet.crash("a")
    models = dict(fleet.states["a"].models)
    fleet.states["a"].models.clear()
    await asyncio.sleep(45)
    fleet.start("a")
    await asyncio.sleep(60)
    fleet.states["a"].models = models
    assert_as_without_faults(fleet)


@on_three_nodes
async def test_a_node_that_joins_later_votes_once_its_log_has_seen_the_states(fleet):
    await asyncio.sleep(30)
    fleet.sources["d"] = Log("d", fleet.network.now, noise=0.3, holes=[range(number_now(fleet))])
    fleet.start("d")
    await asyncio.sleep(50)
    assert await causes(fleet) == {"d": "no_model"}
    await asyncio.sleep(700)
    assert await causes(fleet) == {}
    fleet.plan = fleet.store.live.plan()
    assert (fleet.plan.run, sorted(fleet.plan.rule.weights)) == (1, ["a", "b", "c", "d"])
    assert_as_without_faults(fleet)


@live_fleet("abc", weights={"c": 0})
async def test_a_node_with_no_weight_is_not_brought_back(fleet):
    await asyncio.sleep(100)
    assert max(each.voters for each in live_windows(fleet).values()) == 2
    assert await causes(fleet) == {}


@on_three_nodes
async def test_an_automatic_length_is_the_median_of_the_logs_proposals_and_is_kept(fleet):
    with pytest.raises(RunError, match="No node has a log"):
        await fleet.run(request(period=Period(0)))
    for log, length_ms in zip(fleet.sources.values(), (60_000, 5_000, 20_000), strict=True):
        log.proposal = partial(lambda length_ms, _: asyncio.sleep(0, length_ms), length_ms)
    outcome = await fleet.run(request(period=Period(0)))
    last = await fleet.coordinator.service.queue.last_request()
    assert (
        outcome.options.period.window_ms == fleet.store.live.plan().window_ms == last.options.period.window_ms == 20_000
    )
