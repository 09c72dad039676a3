"""The daemons as an operator starts them: processes, state folders and the commands around them."""

import json
import re
import shlex
import signal
import socket
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from treevote.cli.display.status import show_status
from treevote.coordinator.status import Cause, LiveStatus, NodeStatus, Stall, Status
from treevote.protocol.timeline import Window


def until(process, words):
    """The lines of a daemon's log, up to one that holds `words`."""
    lines = []
    for line in process.stderr:
        lines.append(line)
        if words in line:
            return lines
    pytest.fail("".join(lines))


@pytest.mark.slow
def test_a_fleet_from_first_start_to_last_stop(treevote, start, files, tmp_path, monkeypatch):
    early = start("node", "--state", "a", "--name", "a", "--join-file", "hub/join.token", "--labels", "a.csv")
    until(early, "Waiting for the join token to appear in hub/join.token")
    assert treevote("health", "--state", "a").status == 1
    coordinator = start("coordinator", "--state", "hub", "--listen", "127.0.0.1:0")
    until(coordinator, "Listening on 127.0.0.1")

    token = treevote("token", "--state", "hub").out.strip()
    with monkeypatch.context() as environment:
        for name, value in {"STATE": "b", "NAME": "b", "JOIN": token, "LABELS": "b.csv", "LOG_FORMAT": "json"}.items():
            environment.setenv(f"TREEVOTE_{name}", value)
        by_variables = start("node")
    assert {json.loads(line)["level"] for line in until(by_variables, "Ready to vote")} == {"info"}
    until(early, "Ready to vote")

    result = treevote("run", "--state", "hub", "--wait-for", 2, "--k", 3, "--json").json
    assert result["sizes"] == treevote("combine", "a.csv", "b.csv", "--k", 3, "--json").json["sizes"]
    status = treevote("status", "--state", "hub", "--json").json
    assert [(node["name"], node["state"]) for node in status["nodes"]] == [("a", "ready"), ("b", "ready")]
    assert "└─ b" in treevote("status", "--state", "hub").out
    assert [treevote("health", "--state", state).status for state in ("hub", "a")] == [0, 0]

    assert treevote("token", "--state", "hub", "--rotate").out.strip() not in ("", token)
    assert 'Did you mean "b"?' in treevote("remove", "bb", "--state", "hub").err
    assert treevote("remove", "b", "--state", "hub").status == 0
    assert by_variables.wait(60) == 2

    for process, number in ((early, signal.SIGINT), (coordinator, signal.SIGTERM)):
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == 0
    assert treevote("health", "--state", "hub").status == 1
    stopped = treevote("status", "--state", "hub")
    assert (stopped.status, "not running" in stopped.err) == (1, True)


@pytest.mark.slow
def test_a_relay_serves_as_a_gateway_and_the_manuals_hourly_recipe_works_as_written(treevote, start, files, tmp_path):
    start("coordinator", "--state", "fleet", "--listen", "127.0.0.1:0")
    joining = "--join-file", "fleet/join.token", "--listen", "127.0.0.1:0"
    relay = start("node", "--state", "r", "--name", "r", *joining, "--relay", "--gateway", "127.0.0.1:0")
    way = re.search(r"gateway on (\S+)\.", until(relay, "gateway on")[-1])[1]
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        ways = "--coordinator", f"127.0.0.1:{dead.getsockname()[1]}", "--coordinator", way
        until(start("node", "--state", "a", "--name", "a", *joining, *ways, "--labels", "a.csv"), "Ready to vote")

    manual = (Path(__file__).parents[3] / "docs/fleet.md").read_text()
    (recipe,) = re.findall(r"^hub\$ treevote (run .*--align-to.*)$", manual, re.M)
    results = []
    for _ in range(2):
        assert treevote(*shlex.split(recipe)).status == 0
        results.append((tmp_path / "consensus.csv").read_text())
    assert results[0] == results[1]
    assert len(results[0].splitlines()) == 121
    shown = treevote("status", "--state", "fleet").out
    assert "1 of 1 node ready, and 1 relaying" in shown
    assert re.search(r"└─ a +ready .* behind r", shown)


def test_a_gateway_on_a_port_in_use_is_refused_at_the_start(treevote):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        ran = treevote("node", "--state", "a", "--join-file", "later", "--relay", "--gateway", address)
    assert (ran.status, "Choose another --gateway" in " ".join(ran.err.split())) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["node", "--state", "a"], "one of --labels"),
        (["node", "--state", "a", "--labels", "x", "--features", "y"], "one of --labels"),
        (["node", "--state", "a", "--labels", "x", "--clusters", "3"], "are for --features"),
        (["node", "--state", "a", "--labels", "x", "--relay"], "one of --labels"),
        (["node", "--state", "a", "--relay", "--share-means"], "are for --features"),
        (["node", "--state", "a", "--features", "log.csv", "--keep", "9d"], "is for the record"),
        (["node", "--state", "a", "--features", "-", "--keep", "0d"], "would keep nothing"),
        (["node", "--state", "a", "--features", "-", "--keep", "long"], "such as 30d"),
        (["status", "--state", "typo"], "not a coordinator's state folder"),
        (["token", "--state", "typo"], "not a coordinator's state folder"),
    ],
)
def test_a_wrong_command_names_its_fault(treevote, arguments, cause):
    ran = treevote(*arguments)
    assert (ran.status, cause in " ".join(ran.err.split())) == (2, True)


def test_status_draws_the_tree_and_keeps_names_as_text(capsys):
    parents = {"top": None, "left": "top", "leaf": "left", "[red]\x1b[2J": "top", "gone": None}
    nodes = [NodeStatus(name, "ready", "", "pi:1", 1, parent, None) for name, parent in parents.items()]
    show_status(Status("hub:7440", nodes, list(parents)[:4], 0, []))
    out = capsys.readouterr().out
    drawn = [line.partition(" ready ")[0].rstrip() for line in out.splitlines()[3:]]
    assert drawn[:3] + drawn[4:] == ["top", "├─ left", "│  └─ leaf", "gone"]
    assert drawn[3].startswith("└─ [red]")
    assert "\x1b[2J" not in out


def test_status_shows_a_nodes_data_in_full_and_what_needs_attention(capsys):
    data = "log.csv: ids from time; features " + ", ".join(f"sensor_{number}" for number in range(30))
    node = NodeStatus(
        "pi", "ready", data, "pi:1", 1, None, None, datetime(2020, 1, 2, tzinfo=UTC), -90, "it has no log"
    )
    live = LiveStatus(7, 300_000, Window(0, 300_000, 2, "busy", 1, 3), 0.4, True)
    show_status(
        Status(
            "hub:7440", [node], ["pi"], 0, [], live, [Stall(Cause.LOG, "pi", "pi does not vote live: it has no log.")]
        )
    )
    out = " ".join(capsys.readouterr().out.split())
    for words in (
        f"{data}; newest row 2020-01-02T00:00:00Z",
        "ago; clock -90.0 s",
        "The clock of pi is 90.0 s behind",
        "pi does not vote live: it has no log.",
        "1970-01-01T00:00:00Z is cluster 2 (busy), from 3 voters",
        "40% of the latest windows are unfamiliar: it is time to learn again with `treevote run --window 5min --live`",
    ):
        assert words in out


@pytest.mark.skipif(sys.platform != "linux", reason="reads a process's libraries in /proc")
def test_a_node_holds_neither_the_parser_of_its_arguments_nor_the_readers_libraries(start):
    node = start("node", "--state", "a", "--join-file", "later", "--listen", "127.0.0.1:0", "--features", "log.csv")
    assert "Waiting for the join token" in node.stderr.readline()
    libraries = Path(f"/proc/{node.pid}/maps").read_text()
    assert [name for name in ("numpy", "pydantic", "pyarrow", "sklearn") if f"/{name}" in libraries] == ["numpy"]
