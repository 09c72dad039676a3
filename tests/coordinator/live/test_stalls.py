"""Whenever a window goes undecided or a node casts no vote, the status gives the cause."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest

from tests.coordinator.live.live_fleet import (
    WINDOW_S,
    Log,
    assert_as_without_faults,
    causes,
    live_fleet,
    live_windows,
    number_now,
    on_three_nodes,
    request,
)
from treevote.coordinator.outlets import freshness
from treevote.errors import InputError, Message, RunError
from treevote.protocol.job import Period
from treevote.views.features import Feature
from treevote.wire.messages import Remove, StopLive


def change_windows(log, change):
    async def windows(*arguments):
        return change(*await type(log).windows(log, *arguments))

    log.windows = windows


@on_three_nodes
async def test_a_sound_fleet_has_no_stall_at_any_moment(fleet):
    for _ in range(30):
        assert await causes(fleet) == {}
        await asyncio.sleep(7)


@on_three_nodes
async def test_offline_and_silent_nodes_are_named_with_the_quorum_that_they_break(fleet):
    fleet.crash("a")
    await asyncio.sleep(60)
    assert await causes(fleet) == {"a": "offline"}
    fleet.sources["b"].holes = [range(number_now(fleet), number_now(fleet) + 9)]
    await asyncio.sleep(60)
    found = await causes(fleet)
    assert "they have 1 voter, and need 2. Mend a and b" in found.pop("too_few_voters")
    assert found == {"a": "offline", "b": "silent"}
    await asyncio.sleep(60)
    assert await causes(fleet) == {"a": "offline"}


@on_three_nodes
async def test_logs_that_take_turns_leave_windows_undecided_and_that_is_said(fleet):
    first = number_now(fleet)
    for turn, log in enumerate(fleet.sources.values()):
        log.holes = [range(first + (turn + step) % 3, first + 99, 3) for step in (1, 2)]
    await asyncio.sleep(100)
    assert "they have 1 voter, and need 2" in (await causes(fleet))["too_few_voters"]


@pytest.mark.parametrize(("names", "min_nodes", "quorum"), [("abc", 1, 1), ("abcde", 1, 2), ("abcde", 5, 3)])
def test_the_quorum_follows_nodes_that_are_removed_and_the_waiting_windows_are_decided(names, min_nodes, quorum):
    @live_fleet(names, min_nodes=min_nodes)
    async def story(fleet):
        for name in "ab":
            fleet.stop(name)
        await asyncio.sleep(100)
        for name in "ab":
            await fleet.ask(Remove(name))
        fleet.plan = fleet.store.live.plan()
        assert fleet.plan.rule.quorum == quorum
        assert_as_without_faults(fleet, fleet.plan.first + 1)
        await asyncio.sleep(60)
        assert_as_without_faults(fleet, fleet.plan.first + 1)
        assert not {"a", "b"} & (await causes(fleet)).keys()

    story()


@on_three_nodes
async def test_rows_dated_a_month_ahead_silence_neither_their_node_nor_the_next_run(fleet):
    change_windows(fleet.sources["a"], lambda features, stop: (features, stop + 260_000))
    await asyncio.sleep(100)
    assert_as_without_faults(fleet)
    for log in fleet.sources.values():
        log.stray = range(number_now(fleet) + 260_000, number_now(fleet) + 260_010)
    await fleet.run(request())
    fleet.plan = fleet.store.live.plan()
    await asyncio.sleep(100)
    assert_as_without_faults(fleet)
    assert max(live_windows(fleet)) <= number_now(fleet)


@on_three_nodes
async def test_a_node_whose_clock_jumps_a_month_votes_again_once_it_is_set_right(fleet):
    await asyncio.sleep(25)
    fleet.machines["a"].clock_offset_s, fleet.sources["a"].lag_s = 30_000, -30_000
    await asyncio.sleep(60)
    assert await causes(fleet) == {"a": "clock"}
    assert max(live_windows(fleet)) <= number_now(fleet)
    fleet.machines["a"].clock_offset_s = fleet.sources["a"].lag_s = 0
    await asyncio.sleep(130)
    first = number_now(fleet)
    await asyncio.sleep(100)
    assert max(each.voters for each in live_windows(fleet, first).values()) == 3


@on_three_nodes
async def test_a_node_with_other_columns_or_other_units_is_named(fleet):
    renamed = [Feature(name, name) for name in ("p", "q")]
    change_windows(fleet.sources["a"], lambda features, stop: (replace(features, columns=renamed), stop))
    fleet.sources["b"].strange = range(number_now(fleet), number_now(fleet) + 99)
    await asyncio.sleep(60)
    assert await causes(fleet) == {"a": "log", "b": "unfamiliar"}
    assert "none of the columns" in (await fleet.status()).nodes[0].live_problem


@on_three_nodes
async def test_what_a_log_says_of_itself_is_passed_on_without_its_cells(fleet):
    note = Message("its log runs {minutes} min ahead, at {cell}", minutes=60, cell="secret")
    change_windows(fleet.sources["a"], lambda features, stop: (replace(features, notes=[note]), stop))
    await asyncio.sleep(5)
    assert [each.words for each in (await fleet.status()).stalls] == [
        "a does not vote live: its log runs 60 min ahead, at …."
    ]


@on_three_nodes
async def test_a_full_disk_is_the_coordinators_fault_alone_and_loses_no_vote(fleet):
    def full(*_):
        raise RunError("The disk is full.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fleet.store.live, "add_votes", full)
        await asyncio.sleep(60)
        assert await causes(fleet) == {"coordinator_disk": "No vote or run can be stored. The disk is full."}
    await asyncio.sleep(60)
    assert await causes(fleet) == {}
    assert_as_without_faults(fleet)


@on_three_nodes
async def test_a_node_that_had_no_reading_to_learn_from_votes_soon_after_its_first(fleet):
    async def nothing_yet(*_, **__):
        raise InputError("no new reading has come yet")

    log = fleet.sources["d"] = Log("d", fleet.network.now, noise=0.3)
    log.snapshot = log.check = nothing_yet
    fleet.start("d")
    await asyncio.sleep(700)
    assert await causes(fleet) == {"d": "no_model"}
    del log.snapshot, log.check
    await asyncio.sleep(2 * WINDOW_S)
    assert await causes(fleet) == {}


@on_three_nodes
async def test_votes_that_could_not_be_stored_are_no_cause_once_labelling_has_stopped(fleet):
    fleet.store.live.add_votes = Mock(side_effect=RunError("The disk is full."))
    await asyncio.sleep(2 * WINDOW_S)
    assert "coordinator_disk" in await causes(fleet)
    await fleet.ask(StopLive(), bool)
    assert await causes(fleet) == {}


@on_three_nodes
async def test_an_unexpected_error_in_taking_votes_is_reported_and_costs_none(fleet):
    reported = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reported.append(type(context["exception"])))
    fleet.store.live.add_votes = Mock(side_effect=KeyError)
    await asyncio.sleep(2 * WINDOW_S)
    assert "KeyError" in (await causes(fleet))["coordinator_disk"]
    del fleet.store.live.add_votes
    await asyncio.sleep(10 * WINDOW_S)
    assert (set(reported), await causes(fleet)) == ({KeyError}, {})
    assert_as_without_faults(fleet)


@live_fleet("abc", period=Period(1_000))
async def test_the_status_has_a_cause_by_the_time_that_the_state_is_stale(fleet):
    heard = freshness.Freshness(fleet.coordinator.service)
    fleet.coordinator.service.events.subscribe(heard.hear)
    with patch.object(freshness, "time", SimpleNamespace(monotonic=fleet.network.now)):
        await asyncio.sleep(20)
        for log in fleet.sources.values():
            log.holes = [range(int(fleet.network.now()), 2**62)]
        await asyncio.sleep(2)
        await asyncio.sleep(heard.left_s())
    assert [stall.cause for stall in (await fleet.coordinator.service.status(probe=False)).stalls[:3]] == ["silent"] * 3
