import csv

import pytest

from tests.fleets import real_fleet
from treevote.errors import InputError
from treevote.node.api import Node
from treevote.protocol.job import Options


async def test_users_functions_vote_and_get_the_consensus_back(tmp_path):
    calls = []

    def camera(k, seed):
        calls.append((k, seed))
        return {"ant": "small", "bee": "small", "cow": "big", "dog": "big", "eel": "big"}

    async def scale():
        return {"eel": 1, "dog": 1, "cow": 1, "bee": 0, "ant": 0}

    def microphone():
        raise OSError("unplugged")

    async with real_fleet(tmp_path, {"camera": camera, "scale": scale, "microphone": microphone}) as fleet:
        outcome = await fleet.run(Options(k=2, seed=5, deliver=True))
    assert calls == [(2, 5)]
    ((name, reason),) = [(each.name, each.reason) for each in outcome.excluded]
    assert (name, "OSError" in reason, "unplugged" in reason) == ("microphone", True, False)
    with (tmp_path / "scale" / "consensus.csv").open() as file:
        stored = {row["id"]: row["cluster"] for row in csv.DictReader(file)}
    assert stored == {"ant": "1", "bee": "1", "cow": "0", "dog": "0", "eel": "0"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": " "}, "1 to 1,000 characters"),
        ({"name": "pi\x1b[2J"}, "printable"),
        ({"join": "hunter2"}, "not a join token"),
        ({"join_file": "treevote1-abc"}, "TREEVOTE_JOIN"),
        ({"listen": "here:there"}, "not an address"),
        ({"labels": [0, 1, 1]}, "needs a function"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        Node(**({"labels": list, "name": "pi", "state": tmp_path} | options))


async def test_a_new_node_without_a_token_says_how_to_give_one(tmp_path, monkeypatch):
    monkeypatch.delenv("TREEVOTE_JOIN", raising=False)
    with pytest.raises(InputError, match="--join-file"):
        await Node(list, name="pi", state=tmp_path).serve()


async def test_run_inside_an_event_loop_points_to_serve(tmp_path):
    with pytest.raises(InputError, match=r"node\.serve\(\)"):
        Node(list, name="pi", state=tmp_path, join_file=tmp_path / "join.token").run()


def test_a_name_may_be_as_long_as_in_a_local_fleet(tmp_path):
    assert len(Node(list, name="x" * 1_000, state=tmp_path).name) == 1_000
    with pytest.raises(InputError, match="1 to 1,000 characters"):
        Node(list, name="x" * 1_001, state=tmp_path)
