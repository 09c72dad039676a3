"""The daemons over real sockets, with their state folders."""

import asyncio
import logging
import socket
import stat

import msgspec
import numpy as np
import pytest
import zmq
import zmq.asyncio
from zmq.utils.monitor import parse_monitor_message

from tests.fleets import Tap, assert_result_without, made_ensemble, real_fleet, sources_of
from treevote.choices import TREE_SHAPES
from treevote.coordinator.client import ask, converse, list_runs
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.errors import InputError, RunError
from treevote.files.cells.options import ReadOptions
from treevote.files.inputs.ensemble import read_ensemble
from treevote.node.sources.label_file import LabelFile
from treevote.node.sources.watched_file import Patience
from treevote.progress import RoundBegan
from treevote.protocol.job import Options
from treevote.runtime.host import real_host
from treevote.runtime.key_files import read_keys
from treevote.wire.address import LOOPBACK
from treevote.wire.codec import wrap
from treevote.wire.keys import KeyPair, Token, newcomer_keys
from treevote.wire.messages import GetStatus, Remove, RotateSecret, StartRun

OPTIONS = Options(k=4)
ENSEMBLE = made_ensemble(3)
SOURCES = sources_of(ENSEMBLE)


def token_of(fleet):
    return Token.parse((fleet.state / "join.token").read_text(), "It")


@pytest.mark.slow
async def test_every_tree_gives_the_in_process_result(tmp_path):
    ensemble = made_ensemble(11)
    async with real_fleet(tmp_path, sources_of(ensemble)) as fleet:
        for kind in TREE_SHAPES:
            for options in (OPTIONS, Options(k=4, method="geometric"), Options(k=4, method="projected")):
                assert_result_without(await fleet.run(options, kind), ensemble, options)


async def test_nodes_that_each_hold_a_different_four_fifths_of_the_ids_give_what_their_files_give_combined(tmp_path):
    ensemble, chance = made_ensemble(4), np.random.default_rng(0)
    paths = [tmp_path / f"{name}.csv" for name in ensemble.names]
    for path, clustering in zip(paths, ensemble.clusterings, strict=True):
        rows = (f"cell-{row},c{clustering.labels[row]}\n" for row in chance.permutation(300)[:240])
        path.write_text("id,cluster\n" + "".join(rows))
    combined = read_ensemble(paths, ReadOptions()).ensemble
    sources = {path.stem: LabelFile(path, patience=Patience(quiet_s=0)) for path in paths}
    async with real_fleet(tmp_path, sources) as fleet:
        outcome = await fleet.run(OPTIONS, "chain")
    assert_result_without(outcome, combined, OPTIONS)
    assert outcome.ids.texts() == combined.ids.texts()


def messages_in(stream):
    """The sizes of the CURVE messages in one direction of a ZMTP 3 connection (ZeroMQ RFCs 23 and 26)."""
    at = 64
    while at < len(stream):
        width = 8 if stream[at] & 2 else 1
        size = int.from_bytes(stream[at + 1 : at + 1 + width], "big")
        at += 1 + width
        if stream[at : at + 8] == b"\x07MESSAGE":
            yield size
        at += size


@pytest.mark.parametrize("method", ["vote", "geometric"])
async def test_the_byte_counts_are_those_of_a_tcp_relay_less_33_bytes_a_frame(tmp_path, method):
    sources = sources_of(made_ensemble(5, 200_000))
    with socket.create_server((LOOPBACK, 0)) as spare:
        port = spare.getsockname()[1]
    async with Tap() as tap, real_fleet(tmp_path) as fleet:
        tap.target_port = port
        fleet.start("a", sources.pop("a"), listen=f"{LOOPBACK}:{port}", advertise=f"{LOOPBACK}:{tap.port}")
        for name, source in sources.items():
            fleet.start(name, source)
        outcome = await fleet.run(Options(k=4, method=method), "chain")
    (counted,) = (link for link in outcome.traffic.links if link.parent == "a")
    up_bytes, down_bytes = (sum(size - 33 for size in messages_in(stream)) for stream in tap.streams[-2:])
    # A probe and its answer may cross after the count was sent.
    assert up_bytes == pytest.approx(sum(counted.up_bytes.values()), abs=45)
    assert down_bytes == pytest.approx(sum(counted.down_bytes.values()), abs=45)
    assert up_bytes > 65_536


async def test_a_node_that_stops_in_a_run_is_left_out_and_votes_again_once_restarted_without_its_token(tmp_path):
    async with real_fleet(tmp_path, SOURCES) as fleet:
        outcome = await fleet.run(
            OPTIONS, "chain", lambda news: news == RoundBegan(1, "roll call") and fleet.nodes["b"].cancel()
        )
        assert_result_without(outcome, ENSEMBLE, OPTIONS, ["b"])
        await fleet.stop("b")
        fleet.start("b", SOURCES["b"], join_file=None)
        assert_result_without(await fleet.run(OPTIONS, "chain"), ENSEMBLE, OPTIONS)


async def test_a_restarted_coordinator_has_its_token_its_members_and_its_runs(tmp_path):
    async with real_fleet(tmp_path, SOURCES) as fleet:
        await fleet.run(OPTIONS)
        token = token_of(fleet)
        await fleet.stop_coordinator()
        with pytest.raises(RunError, match="not running"):
            await fleet.status()
        await fleet.start_coordinator(token.addresses[0].port)
        assert (token_of(fleet), sorted(fleet.coordinator.roster.members)) == (token, ["a", "b", "c"])
        assert_result_without(await fleet.run(OPTIONS), ENSEMBLE, OPTIONS)
    assert [(run.number, run.state) for run in list_runs(fleet.state)] == [(2, "finished"), (1, "finished")]


async def test_a_wrong_secret_is_told_so_and_changes_nothing(tmp_path):
    async with real_fleet(tmp_path) as fleet:
        wrong = msgspec.structs.replace(token_of(fleet), secret=bytes(16))
        with pytest.raises(InputError, match="token is wrong"):
            await fleet.node("a", SOURCES["a"], join=wrong.text()).serve()
        assert (await fleet.status()).nodes == []


async def test_neither_a_member_nor_a_stranger_may_act_as_the_operator(tmp_path):
    requests = [StartRun(wrap(RunRequest(OPTIONS, Topology()))), GetStatus(), RotateSecret(), Remove("b")]
    async with real_fleet(tmp_path, SOURCES) as fleet:
        token = token_of(fleet)
        with real_host() as host:
            for request in requests:
                for keys in (read_keys(tmp_path / "a" / "node-a.key"), newcomer_keys(token.secret)):
                    with pytest.raises(InputError, match="Only the operator"):
                        await converse(host, token.addresses[0], token.key, keys, request, None)
                with pytest.raises(RunError, match="does not admit this key"):
                    await converse(host, token.addresses[0], token.key, KeyPair.of(b"s" * 32), request, None)
        status = await fleet.status()
        assert ([node.state for node in status.nodes], status.runs, token_of(fleet)) == (["ready"] * 3, [], token)


async def test_a_caller_without_the_current_token_is_refused_before_it_can_send_any_part_of_a_message(tmp_path):
    async with real_fleet(tmp_path, SOURCES) as fleet:
        old = token_of(fleet)
        await ask(fleet.state, Remove("c"), None)
        for keys in (KeyPair.of(b"s" * 32), newcomer_keys(old.secret), read_keys(tmp_path / "c" / "node-c.key")):
            with zmq.asyncio.Context() as context, context.socket(zmq.DEALER) as caller:
                caller.curve_publickey, caller.curve_secretkey = keys.public, keys.secret
                caller.curve_serverkey, caller.linger = old.key, 0
                with caller.get_monitor_socket(
                    zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_AUTH
                ) as monitor:
                    caller.connect(f"tcp://{old.addresses[0]}")
                    await caller.send_multipart([bytes(60_000)] * 40)
                    event = parse_monitor_message(await monitor.recv_multipart())["event"]
                    caller.disable_monitor()
            assert event == zmq.EVENT_HANDSHAKE_FAILED_AUTH


async def test_a_state_folder_or_a_name_in_use_is_refused(tmp_path):
    async with real_fleet(tmp_path, SOURCES) as fleet:
        with pytest.raises(InputError, match="using the state folder"):
            await fleet.node("d", SOURCES["a"], state=tmp_path / "a").serve()
        with pytest.raises(InputError, match='"a" is in use'):
            await fleet.node("a", SOURCES["a"], state=tmp_path / "other").serve()
        with pytest.raises(InputError, match="using the state folder"):
            await fleet.start_coordinator()
        assert_result_without(await fleet.run(OPTIONS), ENSEMBLE, OPTIONS)


async def test_a_new_secret_shuts_out_the_old_token_but_no_member(tmp_path):
    async with real_fleet(tmp_path, {"a": SOURCES["a"], "b": SOURCES["b"]}, token_copy=tmp_path / "copy") as fleet:
        old = token_of(fleet).text()
        await ask(fleet.state, RotateSecret(), None)
        with pytest.raises(InputError, match="has been replaced"):
            await fleet.node("c", SOURCES["c"], join=old).serve()
        await fleet.stop("b")
        fleet.start("b", SOURCES["b"], join=old)
        fleet.start("c", SOURCES["c"], join_file=tmp_path / "copy")
        assert_result_without(await fleet.run(OPTIONS), ENSEMBLE, OPTIONS)


async def test_a_removed_node_stays_out_and_its_token_is_dead_but_its_name_is_free(tmp_path):
    async with real_fleet(tmp_path, SOURCES) as fleet:
        old = token_of(fleet).text()
        await ask(fleet.state, Remove("c"), None)
        with pytest.raises(InputError, match="was removed"):
            await fleet.nodes.pop("c")
        with pytest.raises(InputError, match="was removed"):
            await fleet.node("c", SOURCES["c"]).serve()
        with pytest.raises(InputError, match="has been replaced"):
            await fleet.node("c", SOURCES["c"], state=tmp_path / "new", join=old).serve()
        fleet.start("c", SOURCES["c"], state=tmp_path / "new")
        assert_result_without(await fleet.run(OPTIONS), ENSEMBLE, OPTIONS)


async def test_secrets_are_private_files_and_are_never_logged(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "treevote")
    async with real_fleet(tmp_path, SOURCES) as fleet:
        await fleet.run(OPTIONS)
        token = token_of(fleet)
        kept = await asyncio.to_thread(lambda: [path for path in tmp_path.glob("*/*") if path.name != "healthy"])
        assert {stat.S_IMODE(path.stat().st_mode) for path in kept} == {0o600}
    assert "joined" in caplog.text
    for secret in (token.text(), token.secret.hex(), repr(token.secret), (fleet.state / "operator.key").read_text()):
        assert secret.strip() not in caplog.text
