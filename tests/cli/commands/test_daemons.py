"""The daemons as an operator starts them: processes, state folders and the commands around them."""

import json
import signal

import pytest

from treevote.cli.display.status import show_status
from treevote.coordinator.status import NodeStatus, Status


def until(process, words):
    """The lines of a daemon's log, up to one that holds `words`."""
    lines = []
    for line in process.stderr:
        lines.append(line)
        if words in line:
            return lines
    pytest.fail("".join(lines))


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


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["node", "--state", "a"], "one of --labels"),
        (["node", "--state", "a", "--labels", "x", "--features", "y"], "one of --labels"),
        (["node", "--state", "a", "--labels", "x", "--clusters", "3"], "are for --features"),
        (["status", "--state", "typo"], "not a coordinator's state folder"),
        (["token", "--state", "typo"], "not a coordinator's state folder"),
    ],
)
def test_a_wrong_command_names_its_fault(treevote, arguments, cause):
    ran = treevote(*arguments)
    assert (ran.status, cause in ran.err) == (2, True)


def test_status_draws_the_tree_and_keeps_names_as_text(capsys):
    parents = {"top": None, "left": "top", "leaf": "left", "[red]\x1b[2J": "top", "gone": None}
    nodes = [NodeStatus(name, "ready", "", "pi:1", 1, parent, None) for name, parent in parents.items()]
    show_status(Status("hub:7440", nodes, list(parents)[:4], 0, []))
    out = capsys.readouterr().out
    drawn = [line.partition(" ready ")[0].rstrip() for line in out.splitlines()[3:]]
    assert drawn[:3] + drawn[4:] == ["top", "├─ left", "│  └─ leaf", "gone"]
    assert drawn[3].startswith("└─ [red]")
    assert "\x1b[2J" not in out
