"""One story for each fault, on the real daemons in virtual time. In the chain, a is the top node and e the leaf."""

import asyncio
import itertools

import pytest

from tests.fleets import assert_result_without, made_ensemble, now, stories_of
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.errors import InputError, RunError
from treevote.node.daemon import NodeDaemon
from treevote.node.ports import Addresses
from treevote.node.sources.source import Fixed, NoData
from treevote.node.state import MemoryState
from treevote.progress import RoundBegan, Waiting
from treevote.protocol.job import Options
from treevote.protocol.outcome import Exclusion
from treevote.protocol.steps.roll_call import RollCall
from treevote.simulation.faults import Crash, Firewall, Partition, Script, Slowness
from treevote.simulation.fleet import COORDINATOR
from treevote.simulation.network import Machine
from treevote.wire import frames
from treevote.wire.address import Address
from treevote.wire.codec import encode, wrap
from treevote.wire.frames import Frame, FrameKind, decode_frame
from treevote.wire.keys import Token
from treevote.wire.limits import CHUNK_BYTES, FIRST_RECHECK_S, REST_S, SILENCE_S
from treevote.wire.messages import Remove, Reply
from treevote.wire.transport import Admission

ENSEMBLE = made_ensemble(5)
OPTIONS = Options(k=4, method="geometric")  # which has many rounds, even on few objects
FOR_EVER = 10**6


story = stories_of(ENSEMBLE)


def chain(**more):
    return RunRequest(OPTIONS, Topology(kind="chain"), **more)


async def left_out(fleet, names, *faults, request=None):
    """Runs through the faults, checks the result, and gives the reasons."""
    outcome = await fleet.run(request or chain(), Script(fleet, *faults))
    assert_result_without(outcome, ENSEMBLE, OPTIONS, list(names))
    return [each.reason for each in outcome.excluded]


async def restart(fleet, name, source):
    fleet.stop(name)
    await asyncio.sleep(1)
    fleet.sources[name] = source
    fleet.start(name)
    await asyncio.sleep(1)


def tamper(fleet, name, change):
    """`change` rewrites each frame that a node sends to another node."""
    carry, sender, hub = fleet.network.carry, fleet.machines[name], fleet.machines[COORDINATOR].ip

    def carry_changed(source, target, arrive, frame):
        for each in change(frame, target) if source is sender and target != hub else [frame]:
            carry(source, target, arrive, each)

    fleet.network.carry = carry_changed


class Sensor:
    """A source that gives each of `readings` in turn, after `delay_s`, and then keeps to the last."""

    newest_ms = None

    def __init__(self, *readings, delay_s=0):
        self.readings, self.delay_s, self.n_snapshots = readings, delay_s, 0

    async def snapshot(self, request):
        reading = self.readings[min(self.n_snapshots, len(self.readings) - 1)]
        self.n_snapshots += 1
        await asyncio.sleep(self.delay_s)
        if isinstance(reading, Exception):
            raise reading
        return reading

    async def check(self):
        if isinstance(self.readings[-1], Exception):
            raise self.readings[-1]
        return "a sensor"

    def describe(self):
        return "a sensor"


@pytest.mark.parametrize("number", [0, 1, 2, 3, 4])
@pytest.mark.parametrize("name", "ace")
@story
async def test_a_node_that_dies_in_any_round_is_dropped_and_its_subtree_votes(fleet, name, number):
    (reason,) = await left_out(fleet, name, (number, Crash(name, FOR_EVER)))
    assert reason.startswith("stopped answering during round" if number else "stopped answering before")
    assert now() < 2 * SILENCE_S


@story
async def test_a_lost_root_gives_way_to_another(fleet):
    await left_out(fleet, "c", (2, Crash("c", FOR_EVER)), request=RunRequest(OPTIONS, Topology(root="c")))


@story
async def test_nodes_that_are_cut_off_together_are_dropped_together(fleet):
    await left_out(fleet, "bc", (2, Partition(("b", "c"), FOR_EVER)))
    assert now() < 2 * SILENCE_S


@story
async def test_a_run_fails_without_a_majority_unless_told_that_fewer_will_do(fleet):
    with pytest.raises(RunError, match=r"2 of the 5 nodes .* needs 3 .* a: stopped answering"):
        await left_out(fleet, "", (2, Partition(("a", "b", "c"), FOR_EVER)))
    assert await left_out(fleet, "abc", request=chain(min_nodes=2)) == ["offline"] * 3


@story
async def test_nodes_without_data_count_toward_the_majority_that_is_needed_and_still_relay(fleet):
    for name in "abd":
        await restart(fleet, name, Sensor(InputError("labels.csv: there is no such file.")))
    with pytest.raises(RunError, match=r"2 of the 5 nodes can vote, and the run needs 3 .* a: labels.csv: there is no"):
        await fleet.run(chain())
    assert await left_out(fleet, "abd", request=chain(min_nodes=2)) == ["labels.csv: there is no such file."] * 3
    status = await fleet.status()
    assert [node.state for node in status.nodes] == ["abstaining", "abstaining", "ready", "abstaining", "ready"]
    assert status.tree == list("abcde")


@story
async def test_relays_do_not_count_toward_the_majority_even_when_offline_after_a_restart(fleet):
    for name in "abd":
        await restart(fleet, name, NoData())
    assert await left_out(fleet, "abd") == ["it only relays"] * 3
    for name in (COORDINATOR, *"abd"):
        fleet.crash(name)
    fleet.start(COORDINATOR)
    assert await left_out(fleet, "abd") == ["offline"] * 3


@pytest.mark.parametrize(
    "topology",
    [
        Topology(links=[*itertools.pairwise("abcde"), ("e", "shed")]),
        Topology(layout={name: (place, 0) for place, name in enumerate([*"abcde", "shed"])}),
    ],
    ids=["links", "layout"],
)
@story
async def test_a_node_that_the_tree_names_but_that_never_joined_is_listed_as_left_out(fleet, topology):
    outcome = await fleet.run(RunRequest(OPTIONS, topology))
    assert (len(outcome.nodes), outcome.excluded) == (5, [Exclusion("shed", "never joined")])


@story
async def test_a_short_break_costs_no_node_and_no_attempt(fleet):
    outcome = await fleet.run(chain(), Script(fleet, (2, Partition(("c",), 6))))
    assert_result_without(outcome, ENSEMBLE, OPTIONS)
    assert outcome.seconds > 6
    assert "abandoned attempts" not in outcome.traffic.bytes_by_phase


@pytest.mark.parametrize("name", ["c", COORDINATOR])
@story
async def test_a_machine_that_computes_for_minutes_is_waited_for(fleet, name):
    script = Script(fleet, (2, Slowness(name, 300)))
    assert_result_without(await fleet.run(chain(), script), ENSEMBLE, OPTIONS)
    assert now() > 300
    assert name == COORDINATOR or Waiting("c to finish computing") in script.heard


@story
async def test_only_the_timeout_ends_the_wait_for_a_slow_node_and_it_names_the_node(fleet):
    await restart(fleet, "d", Sensor(ENSEMBLE.holdings()["d"], delay_s=500))
    with pytest.raises(RunError, match="timed out after 120 s, waiting for the labels of d"):
        await fleet.run(chain(timeout_s=120))
    await left_out(fleet, "")


@pytest.mark.parametrize("way", ["cb", "bc"])
@story
async def test_the_tree_goes_around_a_link_that_fails_and_status_names_the_address(fleet, way, caplog):
    await left_out(fleet, "", (0, Firewall(*way, 100)))
    assert caplog.text.count("c could not reach b") == 1
    problems = {node.name: node.problem for node in (await fleet.status()).nodes if node.problem}
    assert problems == {"c": f"could not reach b at {fleet.machines['b'].ip}:7441"}
    started = now()
    await left_out(fleet, "")
    assert now() - started < SILENCE_S / 2
    assert caplog.text.count("c could not reach b") == 1
    await asyncio.sleep(3 * (FIRST_RECHECK_S + REST_S))
    outcome = await fleet.run(chain())
    assert [link.parent for link in outcome.traffic.links] == [None, *"abcd"]
    assert not any(node.problem for node in (await fleet.status()).nodes)


@story
async def test_a_link_that_has_worked_and_then_fails_costs_one_run_a_wait_and_no_node(fleet):
    await left_out(fleet, "")
    script = Script(fleet, (0, Firewall("c", "b", FOR_EVER)))
    outcomes = [await fleet.run(chain(), script) for _ in range(2)]
    for outcome in outcomes:
        assert_result_without(outcome, ENSEMBLE, OPTIONS)
    assert outcomes[1].seconds < SILENCE_S / 2 < SILENCE_S < outcomes[0].seconds


@story
async def test_nodes_that_reach_the_coordinator_but_not_one_another_all_hang_from_it(fleet):
    hub = fleet.machines[COORDINATOR].ip
    fleet.network.cuts.append(lambda source, target: hub not in (source, target))
    outcome = await fleet.run(chain())
    assert_result_without(outcome, ENSEMBLE, OPTIONS)
    assert [link.parent for link in outcome.traffic.links] == [None] * 5
    assert outcome.seconds < 3


@story
async def test_a_node_whose_only_path_is_lost_is_unreachable(fleet):
    request = RunRequest(OPTIONS, Topology(links=[("a", "b"), ("b", "c"), ("c", "d"), ("d", "e")]))
    reasons = await left_out(fleet, "de", (2, Crash("d", FOR_EVER)), request=request)
    assert reasons[1].startswith("unreachable")


@story
async def test_one_snapshot_serves_every_attempt_and_the_next_run_takes_a_new_one(fleet):
    holdings = ENSEMBLE.holdings()
    await restart(fleet, "b", Sensor(holdings["b"], InputError("it has changed")))
    await left_out(fleet, "d", (2, Crash("d", FOR_EVER)))
    assert await left_out(fleet, "bd") == ["it has changed", "offline"]


@pytest.mark.parametrize("moved", [False, True])
@story
async def test_a_node_that_restarts_before_it_is_missed_votes_in_the_very_next_run(fleet, moved):
    await left_out(fleet, "")
    await left_out(fleet, "", (0, Crash("b", 1, moved)))


@story
async def test_a_node_that_restarts_in_mid_run_waits_for_the_next(fleet):
    assert await left_out(fleet, "b", (2, Crash("b", 1))) == ["restarted during round 2"]
    await left_out(fleet, "")


@story
async def test_a_node_whose_address_changes_under_it_moves_its_listener(fleet):
    machine = fleet.machines["b"]
    old, machine.ip = machine.ip, "new-lease"
    fleet.network.cuts.append(lambda source, target: old in (source, target) or (now() < 5 and source == "new-lease"))
    await asyncio.sleep(SILENCE_S)
    await left_out(fleet, "")
    assert (await fleet.status()).nodes[1].address == "new-lease:7441"


@pytest.mark.parametrize("moved", [False, True])
@story
async def test_a_coordinator_that_crashes_keeps_finished_runs_and_regains_its_nodes(fleet, moved):
    await left_out(fleet, "")
    script = Script(fleet, (2, Crash(COORDINATOR, 20, moved)))
    with pytest.raises(RunError, match="Lost the coordinator"):
        await fleet.run(chain(), script)
    await script.healed()
    await left_out(fleet, "")
    runs = (await fleet.status()).runs
    assert [run.state for run in runs] == ["finished", "failed", "finished"]
    assert_result_without(fleet.store.outcome(1), ENSEMBLE, OPTIONS)


@story
async def test_nodes_may_start_before_their_coordinator_and_say_what_they_wait_for(fleet, caplog):
    fleet.crash(COORDINATOR)
    await restart(fleet, "a", fleet.sources["a"])
    await asyncio.sleep(100)
    assert "Waiting for the coordinator at coordinator:7440" in caplog.text
    fleet.start(COORDINATOR)
    await left_out(fleet, "")


@story
async def test_a_run_that_waits_for_a_node_says_so_and_holds_up_no_other(fleet):
    script = Script(fleet, (0, Crash("e", 60)))
    await asyncio.sleep(20)
    waiting = asyncio.create_task(fleet.run(chain(wait_for=5), script))
    await left_out(fleet, "e")
    assert_result_without(await waiting, ENSEMBLE, OPTIONS)
    assert Waiting("5 nodes to join (4 so far)") in script.heard


@story
async def test_runs_asked_for_at_once_take_turns(fleet):
    choices, script = [Options(k=k) for k in (2, 3, 4)], Script(fleet)
    outcomes = await asyncio.gather(*(fleet.run(RunRequest(each, Topology()), script) for each in choices))
    for outcome, options in zip(outcomes, choices, strict=True):
        assert_result_without(outcome, ENSEMBLE, options)
    assert Waiting("an earlier run to finish") in script.heard


@story
async def test_an_operator_who_hangs_up_cancels_the_run(fleet):
    running = asyncio.create_task(fleet.run(chain(), Script(fleet, (2, Slowness("c", 30)))))
    await asyncio.sleep(10)
    running.cancel()
    await asyncio.sleep(1)
    assert [run.error for run in (await fleet.status()).runs] == ["The run was cancelled."]
    await left_out(fleet, "")


@story
async def test_a_full_disk_fails_the_run_with_that_cause_and_the_fleet_carries_on(fleet):
    await restart(fleet, "a", Fixed(made_ensemble(1, 100_000).holdings()["a"]))
    alone = RunRequest(OPTIONS, Topology(links=[], root="a"), min_nodes=1)
    fleet.store.database._db.execute("PRAGMA max_page_count = 1")
    for name in "bcde":
        fleet.stop(name)
    await asyncio.sleep(SILENCE_S)
    with pytest.raises(RunError, match="is full"):
        await fleet.run(alone)
    fleet.store.database._db.execute("PRAGMA max_page_count = 100000")
    assert len((await fleet.run(alone)).labels) == 100_000


@story
async def test_a_node_that_cannot_store_the_consensus_still_votes_and_the_result_says_so(fleet):
    def full(*_):
        raise OSError("No space left on device")

    fleet.states["c"].deliver = full
    outcome = await fleet.run(RunRequest(Options(k=4, method="geometric", deliver=True), Topology()))
    assert_result_without(outcome, ENSEMBLE, OPTIONS)
    assert "c could not store the consensus: No space left on device." in outcome.notes


@story
async def test_a_node_removed_in_mid_run_is_dropped(fleet):
    running = asyncio.create_task(left_out(fleet, "c", (2, Slowness("e", 30))))
    await asyncio.sleep(10)
    await fleet.ask(Remove("c"))
    assert await running == ["was removed during round 2"]
    with pytest.raises(InputError, match="was removed"):
        await fleet.daemons.pop("c")


@story
async def test_frames_from_an_earlier_attempt_are_ignored(fleet):
    recorded, carry = [], fleet.network.carry

    def record(*journey):
        recorded.append(journey)
        carry(*journey)

    fleet.network.carry = record
    await fleet.run(RunRequest(Options(k=5, method="geometric", seed=9), Topology(kind="chain")))
    fleet.network.carry = carry
    between_nodes = {fleet.machines[name].ip for name in "abcde"}
    stale = [journey for journey in recorded if {journey[0].ip, journey[1]} <= between_nodes]

    def replay(_):
        for journey in stale:
            carry(*journey)

    assert len(stale) > 20
    assert_result_without(await fleet.run(chain(), replay), ENSEMBLE, OPTIONS)


def saying(message):
    """Puts `message` in place of each one sent."""

    def change(data):
        frame = decode_frame(data)
        return [(frame._replace(chunk=message) if frame.kind is FrameKind.LAST else frame).encode()]

    return change


def flood(data):
    frame = decode_frame(data)
    if frame.kind is FrameKind.LAST or frame.kind is FrameKind.PROBE:
        return [
            frame._replace(kind=FrameKind.PART, sequence=n, chunk=bytes(CHUNK_BYTES)).encode() for n in range(99)
        ] * 30
    return [data]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: [data[:5]], "frame is malformed"),
        (saying(b"\xc1"), "message is malformed"),
        (saying(encode(Reply(7, wrap({})))), "answered round 7"),
        (saying(encode(Reply(1, wrap({0: "speaks for another node"})))), "reply to RollCall is impossible"),
        (flood, "bytes allowed"),
    ],
    ids=["short frame", "not msgpack", "wrong round", "impossible", "oversized"],
)
@story
async def test_a_child_that_sends_a_bad_message_is_dropped(fleet, change, cause):
    tamper(fleet, "e", lambda frame, _: change(frame))
    (reason,) = await left_out(fleet, "e")
    assert reason.startswith("sent d a bad message")
    assert cause in reason


@story
async def test_a_parent_that_sends_a_bad_message_is_dropped(fleet):
    child = fleet.machines["c"].ip
    tamper(fleet, "b", lambda frame, target: saying(b"\xc1")(frame) if target == child else [frame])
    assert (await left_out(fleet, "b"))[0].startswith("sent c a bad message")


@story
async def test_a_node_that_sends_the_coordinator_nonsense_is_dropped(fleet):
    def spoil(news):
        if (
            isinstance(news, RoundBegan)
            and news.number == 2
            and (link := fleet.coordinator.roster.members["c"].link)
            and not spoiled
        ):
            spoiled.append(link)
            link.hear(Frame(FrameKind.LAST, False, link.session, link._n_received, 0, b"\xc1"), 0)

    spoiled = []
    assert_result_without(await fleet.run(chain(), spoil), ENSEMBLE, OPTIONS, ["c"])


@story
async def test_a_node_whose_own_work_breaks_is_dropped_with_the_cause(fleet, monkeypatch):
    value = RollCall.value

    def short_of_memory(query, context):
        if context.holding is fleet.sources["c"].holding:
            raise MemoryError
        return value(query, context)

    monkeypatch.setattr(RollCall, "value", short_of_memory)
    assert await left_out(fleet, "c") == ["failed (MemoryError) during round 1"]


def newcomer(fleet, name="f", keys=None, token=None, **addresses):
    machine = Machine(fleet.network, "newcomer")
    home = MemoryState(keys or fleet.new_keys(), token or fleet.token)
    return NodeDaemon(machine.host, home, name, fleet.sources["a"], Addresses(**addresses)).serve()


@story
async def test_a_copy_of_a_running_node_is_refused(fleet):
    with pytest.raises(InputError, match="already running"):
        await newcomer(fleet, "b", fleet.states["b"].keys)
    await left_out(fleet, "")


@story
async def test_a_token_from_another_coordinator_is_diagnosed(fleet, caplog):
    other = Token(fleet.token.addresses, fleet.new_keys().public, fleet.token.secret)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(newcomer(fleet, token=other), 2 * SILENCE_S)
    assert "Is the token from another coordinator" in caplog.text
    assert len((await fleet.status()).nodes) == 5


@pytest.mark.parametrize(("step", "older"), [(1, "this node"), (-1, "the coordinator")])
@story
async def test_a_version_mismatch_says_which_side_to_upgrade(fleet, step, older):
    carry = fleet.network.carry

    def in_another_version(source, target, arrive, frame):
        is_foreign = "newcomer" in (source.ip, target)
        shift = step if target == "newcomer" else -step
        carry(source, target, arrive, bytes([frames.VERSION + shift * is_foreign]) + frame[1:])

    fleet.network.carry = in_another_version
    with pytest.raises(RunError, match=f"Upgrade treevote on {older}"):
        await newcomer(fleet)


@story
async def test_a_parent_admits_no_node_but_its_children(fleet):
    running = asyncio.create_task(left_out(fleet, "", (2, Slowness("e", 30))))
    await asyncio.sleep(5)
    parent = fleet.network.listeners[Address(fleet.machines["b"].ip, 7441)]
    assert [name for name, home in fleet.states.items() if parent.admits(home.keys.public) is Admission.ADMITTED] == [
        "c"
    ]
    await running
