import shutil
from pathlib import Path

import pytest

from treevote.errors import InputError, RunError
from treevote.node import state as state_module
from treevote.node.state import FolderState
from treevote.views.model import Model


def opened(folder):
    return FolderState(folder, "a", folder / "join.token")


def test_the_live_model_and_the_one_before_outlast_any_number_of_other_runs(tmp_path):
    state = opened(tmp_path)
    for number in range(20):
        state.keep_model(number, b"model\n%d" % number)
        if number < 2:
            state.follow_model(number)
    assert len(list(tmp_path.glob("*.model"))) == 6
    assert (tmp_path / "live-1.model").read_bytes() == b"model\n1"
    assert [opened(tmp_path).follow_model(number) for number in (0, 1, 2)] == [b"model\n0", b"model\n1", None]


def test_a_model_that_cannot_be_stored_costs_no_other_and_is_used_until_the_node_stops(tmp_path, monkeypatch):
    def full(*_):
        raise RunError("No space left on device.")

    state = opened(tmp_path)
    state.keep_model(1, b"old")
    state.follow_model(1)
    monkeypatch.setattr(state_module, "write_atomically", full)
    with pytest.raises(RunError):
        state.keep_model(2, b"new")
    assert state.follow_model(2) == b"new"
    assert [opened(tmp_path).follow_model(number) for number in (2, 1)] == [None, b"old"]


def test_a_model_of_release_0_2_is_refused_so_that_the_node_learns_another(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures/format-2/node-a/live-366976156.model", tmp_path)
    with pytest.raises(InputError, match="earlier release"):
        Model.from_bytes(opened(tmp_path).follow_model(366976156))
