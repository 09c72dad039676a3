"""A name keeps its meaning until a person changes it."""

import asyncio
from collections import Counter

import pytest

from tests.coordinator.live.live_fleet import (
    NAMES,
    WINDOW_S,
    assert_as_without_faults,
    assert_names_are_true,
    live_windows,
    name_states,
    number_now,
    on_three_nodes,
    request,
)
from treevote.coordinator.live.name_changes import _changes
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.holdings import Holding
from treevote.errors import InputError
from treevote.node.sources.source import Fixed
from treevote.protocol.job import Period
from treevote.protocol.timeline import Example
from treevote.simulation.fleet import COORDINATOR
from treevote.simulation.made_log import true_state
from treevote.wire.messages import Forget, NameCluster, Teach, UseRun

WINDOW_MS = 1000 * WINDOW_S


def stretch_of(fleet, state, age=0):
    """The start and end of the latest whole stretch of a true state, or of one so many cycles before it."""
    first = ((number_now(fleet) - 4 * state) // 12 - 1 - age) * 12 + 4 * state
    assert {true_state(number) for number in range(first, first + 4)} == {state}
    return first * WINDOW_MS, (first + 4) * WINDOW_MS


@on_three_nodes
async def test_a_run_that_would_lose_a_name_is_held_back_and_can_be_accepted_and_undone(fleet):
    await name_states(fleet)
    await asyncio.sleep(100)
    await fleet.run(request(k=2))
    status = await fleet.status()
    assert (status.live.run, status.held_back.number) == (1, 2)
    for words in ('" would be lost, mostly to "', "2 states in place of 3", "live --use 2"):
        assert words in status.held_back.error
    await asyncio.sleep(100)
    assert_names_are_true(fleet)

    await fleet.ask(UseRun(2))
    await asyncio.sleep(130)
    status = await fleet.status()
    assert (status.live.run, status.live.earlier_run, status.held_back) == (2, 1, None)
    assert len({each.name for each in live_windows(fleet).values()} - {None}) == 2

    await fleet.ask(UseRun(1))
    await asyncio.sleep(30)
    assert_names_are_true(fleet)
    assert_as_without_faults(fleet)


@on_three_nodes
async def test_going_back_works_after_the_nodes_have_dropped_that_model(fleet):
    await name_states(fleet)
    await fleet.run(request())
    for state in fleet.states.values():
        del state.models[fleet.plan.model_id]
    await fleet.ask(UseRun(1))
    await asyncio.sleep(100)
    assert_as_without_faults(fleet)
    with pytest.raises(InputError, match="no run 9"):
        await fleet.ask(UseRun(9))


@on_three_nodes
async def test_learning_again_with_a_node_missing_keeps_the_names_and_the_node_returns(fleet):
    await name_states(fleet)
    await asyncio.sleep(200)
    fleet.stop("a")
    await asyncio.sleep(1)
    await fleet.run(request(k=None, seed=3))
    fleet.start("a")
    await asyncio.sleep(200)
    fleet.plan = fleet.store.live.plan()
    assert (fleet.plan.run, sorted(fleet.plan.rule.weights)) == (2, ["a", "b", "c"])
    assert_names_are_true(fleet)
    assert_as_without_faults(fleet)


@on_three_nodes
async def test_a_state_that_was_absent_since_the_runs_start_keeps_its_name_and_returns(fleet):
    await name_states(fleet)
    first = number_now(fleet) + 1
    for log in fleet.sources.values():
        log.holes = [range(first + (step - first) % 12, first + 70, 12) for step in range(8, 12)]
    await asyncio.sleep(70 * WINDOW_S)
    await fleet.run(request(period=Period(WINDOW_MS, first * WINDOW_MS)))
    await asyncio.sleep(25 * WINDOW_S)
    assert fleet.store.live.plan().run == 2
    assert {each.name for each in live_windows(fleet, first + 70).values()} - {None} == set(NAMES)
    assert_names_are_true(fleet)


@on_three_nodes
async def test_a_run_that_shares_no_window_with_the_named_ones_is_held_back(fleet):
    await name_states(fleet)
    await fleet.run(request(period=Period(WINDOW_MS, until_ms=(fleet.plan.first - 100) * WINDOW_MS)))
    assert "has none of its windows" in (await fleet.status()).held_back.error


@on_three_nodes
async def test_taught_stretches_name_the_states_in_every_later_run_until_they_are_forgotten(fleet):
    service = fleet.coordinator.service
    await fleet.ask(Teach("typo", *stretch_of(fleet, 0)))
    for state, name in enumerate(NAMES[:2]):
        await fleet.ask(Teach(name, *stretch_of(fleet, state)))
    assert [each.name for each in await service.examples()] == NAMES[:2]
    await fleet.run(request(examples=[Example(NAMES[2], *stretch_of(fleet, 2))]))
    await asyncio.sleep(130)
    assert_names_are_true(fleet, number_now(fleet) - 50)
    assert (await service.sentences()).keys() == (await service.states()).keys()
    assert await fleet.ask(Forget("empty", 0, 1), int) == 0
    assert await fleet.ask(Forget("empty", None, None), int) == 1
    assert [each.name for each in await service.examples()] == ["working"]
    for wrong in (Teach(" ", 0, 1), Teach("a\nb", 0, 1), Teach("x", 5, 5)):
        with pytest.raises(InputError):
            await fleet.ask(wrong)


@on_three_nodes
async def test_an_example_that_gives_a_named_state_another_name_is_held_back(fleet):
    await name_states(fleet)
    for age in range(2):
        await fleet.ask(Teach("party", *stretch_of(fleet, 2, age)))
    await fleet.run(request())
    error = (await fleet.status()).held_back.error
    assert all(words in error for words in ('"meeting"', '"party"', "it was taught examples"))
    assert_names_are_true(fleet)
    await fleet.ask(UseRun(2))
    assert {each.name for each in fleet.store.timeline.between(*stretch_of(fleet, 2))} == {"party"}


@on_three_nodes
async def test_states_with_one_name_count_as_one(fleet):
    numbers = await name_states(fleet)
    await fleet.ask(NameCluster(numbers["meeting"], "working"))
    await asyncio.sleep(130)
    merged = fleet.store.timeline.between().merged()
    assert {each.cluster for each in merged if each.name == "working"} == {min(numbers["working"], numbers["meeting"])}
    await fleet.run(request(k=2))
    assert fleet.store.live.plan().run == 2
    assert sorted(fleet.store.timeline.states().values()) == ["empty", "working"]


@on_three_nodes
async def test_the_request_that_made_a_model_outlasts_a_restart(fleet):
    asked = request(seed=4)
    await fleet.run(type(asked)(asked.options, Topology(kind="chain"), min_nodes=3, live=True))
    fleet.crash(COORDINATOR)
    fleet.start(COORDINATOR)
    last = await fleet.coordinator.service.queue.last_request()
    assert (last.options.seed, last.topology.kind, last.min_nodes, last.live) == (4, "chain", 3, True)


@on_three_nodes
async def test_a_method_that_takes_no_guides_keeps_the_names_too(fleet):
    await name_states(fleet)
    await fleet.run(request(method="median"))
    await asyncio.sleep(130)
    assert fleet.store.live.plan().run == 2
    assert_names_are_true(fleet)


@on_three_nodes
async def test_nodes_with_only_labels_of_windows_can_be_guided_but_cannot_label_live(fleet):
    await name_states(fleet)
    for log in fleet.sources.values():
        held = await log.snapshot(request().options.snapshot_request)
        log.snapshot = Fixed(Holding(held.clustering, held.ids)).snapshot
    assert sorted((await fleet.run(request())).names.values()) == sorted(NAMES)
    assert "Only a node with a log learns one" in (await fleet.status()).held_back.error


@pytest.mark.parametrize(
    ("moves", "coming", "changes"),
    [
        ({"aa": 81, "ab": 19, "bb": 900}, "ab", []),
        ({"aa": 70, "ab": 30, "bb": 900}, "ab", ["30% of a would move, mostly to b."]),
        ({"aa": 60, "xa": 40, "bb": 900}, "ab", ["40% of a would be new to it, mostly from x."]),
        ({"aa": 6, "ab": 4, "bb": 900}, "ab", []),
        ({"ab": 2, "bb": 900}, "b", ["a would be lost, mostly to b."]),
        ({"bb": 900}, "b", []),
    ],
)
def test_a_name_changes_when_it_is_lost_or_a_fifth_of_its_windows_leave_or_come(moves, coming, changes):
    assert list(_changes("ab", set(coming), Counter({tuple(pair): n for pair, n in moves.items()}))) == changes


@on_three_nodes
async def test_another_method_runs_without_the_stored_examples_but_refuses_its_own(fleet):
    example = Example("empty", *stretch_of(fleet, 0))
    await fleet.ask(Teach(example.name, example.since_ms, example.until_ms))
    outcome = await fleet.run(request(live=False, method="median"))
    assert (len(outcome.clusters), outcome.names) == (3, {})
    assert "Only --method vote learns from examples, so those that were taught were not used." in outcome.notes
    with pytest.raises(InputError, match="learns from examples"):
        await fleet.run(request(examples=[example], method="median"))
