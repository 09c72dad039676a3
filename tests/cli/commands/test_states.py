import shutil
from pathlib import Path

import pytest

from tests.fleets import _forget_addresses

STATE = "--state", "coordinator"


@pytest.fixture(autouse=True)
def released_fleet(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "fixtures/format-2", tmp_path, dirs_exist_ok=True)
    _forget_addresses(tmp_path / "coordinator/coordinator.sqlite")


def test_examples_are_taught_listed_and_forgotten_while_the_coordinator_is_stopped(treevote):
    assert "no examples" in treevote("teach", *STATE).out
    for name, hour in (("lunch", 12), ("[red]x", 14)):
        stretch = "--since", f"2026-01-05T{hour}:00Z", "--until", f"2026-01-05T{hour}:30Z"
        assert "with 3 windows" in treevote("teach", name, *stretch, *STATE).out
    assert "[red]x" in treevote("teach", *STATE).out
    assert treevote("teach", "--until", "2026-01-05T13:00Z", "--json", *STATE).json == {
        "examples": [{"name": "lunch", "since": "2026-01-05T12:00:00Z", "until": "2026-01-05T12:30:00Z"}]
    }
    for wrong in (["lunch"], ["--forget"], ["lunch", "--since", "1h", "--until", "2h"], ["", "--since", "1h"]):
        assert treevote("teach", *wrong, *STATE).status == 2
    assert treevote("teach", "lunch", "--forget", "--json", *STATE).json == {"forgotten": 1}


def test_states_with_one_name_are_one_stretch(treevote):
    assert treevote("name", 2, "working", *STATE).status == 0
    assert [line.split()[1:] for line in treevote("timeline", *STATE).out.splitlines()[3:5]] == [
        ["0", "empty", "24"],
        ["1", "working", "24"],
    ]


@pytest.mark.slow
def test_a_run_is_taught_held_back_accepted_and_explained(treevote, start):
    hub = start("coordinator", *STATE, "--listen", "127.0.0.1:0")
    address = next(line for line in hub.stderr if "Listening on" in line).split("Listening on ")[1].split(". ")[0]
    for name in "abc":
        joining = "--coordinator", address, "--listen", "127.0.0.1:0"
        start("node", "--state", f"node-{name}", "--name", name, *joining, "--features", f"{name}.csv")
    Path("known.csv").write_text("start,end,name\n2026-01-05T06:00Z,2026-01-05T08:00Z,party\n")
    learn = "run", *STATE, "--wait-for", 3, "--window", "10min", "--until", "2026-01-06T12:00Z", "--live"
    held = treevote(*learn, "--k", 3, "--examples", "known.csv", "--out", "held.csv")
    assert held.status == 1
    assert all(words in held.err for words in ("Run 3 is stored, but held back", '"meeting"', '"party"', "--use 3"))
    assert "party" in Path("held.csv").read_text()
    assert "Run 3 is held back" in treevote("status", *STATE).out
    assert "party" not in treevote("timeline", *STATE).out

    assert treevote("live", "--use", 3, "--json", *STATE).json == {"run": 3}
    assert "party" in treevote("timeline", *STATE).out
    for _ in range(600):
        if '"absent": []' in (why := treevote("timeline", "--why", "2026-01-06T14:05Z", "--json", *STATE)).out:
            break
        treevote("status", *STATE)
    assert (why.json["window"]["name"], why.json["agreed"]) == ("party", ["a", "b", "c"])
    assert "No votes are kept" in treevote("timeline", "--why", "2026-01-05T01:00Z", *STATE).err
