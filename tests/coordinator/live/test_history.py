"""Only pruning removes a stored window, and only a run that goes live changes the live states."""

import asyncio

import numpy as np
import pytest

from tests.coordinator.live.live_fleet import (
    WINDOW_S,
    assert_as_without_faults,
    assert_names_are_true,
    causes,
    live_windows,
    name_states,
    number_now,
    on_three_nodes,
    request,
)
from treevote.coordinator.store import store as store_module
from treevote.errors import RunError
from treevote.protocol.job import Numbering, Period
from treevote.simulation.fleet import COORDINATOR
from treevote.wire.messages import PruneRuns, PruneWindows, StopLive, UseRun


def stored(fleet):
    return {each.start_ms: each for each in fleet.store.timeline.between()}


@on_three_nodes
async def test_learning_again_on_logs_with_holes_and_stray_rows_keeps_every_window_and_its_voters(fleet):
    await asyncio.sleep(205)
    before, now = stored(fleet), number_now(fleet)
    for name in "bc":
        fleet.sources[name].holes = [range(now - 45, now - 25)]
    fleet.sources["a"].holes, fleet.sources["a"].stray = [range(now - 35, now - 30)], range(10)
    await fleet.run(request(period=Period(1000 * WINDOW_S, until_ms=1000 * WINDOW_S * (now - 5))))
    assert fleet.store.live.plan().run == 2
    for wait_s in (0, 5):
        await asyncio.sleep(wait_s)
        after = stored(fleet)
        assert all((after[at].cluster, after[at].voters) == (was.cluster, was.voters) for at, was in before.items())


@on_three_nodes
async def test_a_trial_run_leaves_the_timeline_and_the_states_alone(fleet):
    await name_states(fleet)
    before, states = stored(fleet), fleet.store.timeline.states()
    for options in ({"k": 2}, {"k": 5}, {"period": Period(6000 * WINDOW_S)}):
        await fleet.run(request(live=False, **options))
    assert before.items() <= stored(fleet).items()
    assert {each.length_ms for each in stored(fleet).values()} == {1000 * WINDOW_S}
    assert fleet.store.timeline.states() == states
    assert (await fleet.status()).held_back is None


@on_three_nodes
async def test_another_length_of_window_starts_where_the_stored_windows_end(fleet):
    await asyncio.sleep(65)
    await fleet.ask(StopLive(), bool)
    before = stored(fleet)
    await fleet.run(request(period=Period(3000 * WINDOW_S)))
    await asyncio.sleep(200)
    assert before.items() <= stored(fleet).items()
    timeline = fleet.store.timeline.between(min(before))
    gaps_ms = timeline.starts_ms[1:] - (timeline.starts_ms + timeline.lengths_ms)[:-1]
    assert gaps_ms.min() == 0
    assert np.count_nonzero(timeline.lengths_ms == 3000 * WINDOW_S) >= 5


@on_three_nodes
async def test_names_follow_their_windows_when_a_run_is_aligned_to_other_numbers(fleet):
    numbers = await name_states(fleet)
    await asyncio.sleep(300)
    other = await fleet.run(request(align_to=Numbering(fleet.learnt.ids, (fleet.learnt.labels + 1) % 3)))
    await asyncio.sleep(100)
    assert other.names == fleet.store.timeline.states() == {(n + 1) % 3: name for name, n in numbers.items()}
    assert fleet.store.outcome(1).names == {n: name for name, n in numbers.items()}
    assert_names_are_true(fleet)
    await fleet.ask(UseRun(1))
    await asyncio.sleep(100)
    assert fleet.store.timeline.states() == {n: name for name, n in numbers.items()}
    assert_names_are_true(fleet)


@on_three_nodes
async def test_a_model_that_too_few_nodes_could_store_does_not_take_over(fleet):
    def full(*_):
        raise RunError("No space left on device.")

    for name in "bc":
        fleet.states[name].keep_model = full
    await fleet.run(request())
    status = await fleet.status()
    assert (status.live.run, status.held_back.number) == (1, 2)
    assert "1 node stored the new model, and a window needs 2. b and c could not" in status.held_back.error
    await asyncio.sleep(100)
    assert_as_without_faults(fleet)


@pytest.mark.parametrize("offset_s", [60, -60, -86_400])
def test_a_coordinator_whose_clock_is_off_leaves_no_hole_and_takes_the_blame(offset_s):
    @on_three_nodes
    async def story(fleet):
        await asyncio.sleep(20)
        fleet.machines[COORDINATOR].clock_offset_s = offset_s
        await asyncio.sleep(250)
        found = await causes(fleet)
        assert ("ahead of" if offset_s > 0 else "behind") in found["coordinator_clock"]
        if abs(offset_s) < 3_600:
            assert len(found) == 1
            assert_as_without_faults(fleet)
        fleet.machines[COORDINATOR].clock_offset_s = 0
        await asyncio.sleep(250)
        assert_as_without_faults(fleet)
        assert await causes(fleet) == {}

    story()


@on_three_nodes
async def test_the_only_node_in_touch_loses_no_vote_to_the_coordinators_clock(fleet):
    for name in "bc":
        fleet.stop(name)
    fleet.machines[COORDINATOR].clock_offset_s = 60
    await asyncio.sleep(250)
    fleet.machines[COORDINATOR].clock_offset_s = 0
    for name in "bc":
        fleet.start(name)
    await asyncio.sleep(150)
    assert_as_without_faults(fleet)


@on_three_nodes
async def test_pruning_up_to_a_future_date_or_pruning_every_run_silences_nobody(fleet):
    await asyncio.sleep(55)
    assert await fleet.ask(PruneWindows(1000 * (int(fleet.network.now()) + 10**8)), int) > 60
    assert await fleet.ask(PruneRuns(0), int) == 0
    first = number_now(fleet)
    await asyncio.sleep(100)
    assert min(live_windows(fleet, 1)) == first
    assert_as_without_faults(fleet, first)


@on_three_nodes
async def test_a_run_that_cannot_enter_the_timeline_changes_nothing(fleet):
    def full(*_):
        raise RunError("The disk is full.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store_module, "enter_run", full)
        with pytest.raises(RunError, match="full"):
            await fleet.run(request(k=4))
    assert [run.state for run in fleet.store.runs()] == ["failed", "finished"]
    assert (fleet.store.live.plan(), len(fleet.store.timeline.states(retired_too=True))) == (fleet.plan, 3)


@on_three_nodes
async def test_a_node_that_comes_back_with_the_clock_of_1970_loses_none_of_its_backlog(fleet):
    fleet.crash("a")
    await asyncio.sleep(200)
    fleet.start("a")
    fleet.machines["a"].clock_offset_s, back = -fleet.network.now(), number_now(fleet)
    await asyncio.sleep(15)
    assert await causes(fleet) == {"a": "clock"}
    fleet.machines["a"].clock_offset_s = 0
    await asyncio.sleep(30)
    voted = {number for number, node, _ in fleet.store.live.ratings(fleet.plan.first, 99) if node == "a"}
    assert voted >= set(fleet.sources["a"].values(range(fleet.plan.first, back))[0].tolist())


@on_three_nodes
async def test_a_run_takes_over_at_the_true_time_though_the_coordinators_clock_has_just_jumped_back(fleet):
    fleet.machines[COORDINATOR].clock_offset_s = -7_200
    await fleet.run(request())
    assert fleet.store.live.plan().first >= fleet.plan.first
