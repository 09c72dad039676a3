"""State folders that a released treevote wrote open whole."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fleets import real_fleet
from treevote.errors import InputError
from treevote.node.sources.label_file import LabelFile

FORMAT_1 = Path(__file__).parent / "fixtures/format-1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "copy")


def runs(folder, *options):
    command = [sys.executable, "-m", "treevote", "runs", "--state", "coordinator", "--json", *options]
    return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)


@pytest.mark.slow
@pytest.mark.parametrize("number", ["1", "3"])
def test_a_stored_run_exports_what_it_wrote_at_the_time(folder, number):
    now = runs(folder, number, "--out", "out.csv", "--memberships", "shares.csv", "--report", "report.html")
    assert (folder / "out.csv").read_text() == (folder / f"run-{number}.csv").read_text()
    assert (folder / "shares.csv").read_text() == (folder / f"shares-{number}.csv").read_text()
    then = json.loads((folder / f"run-{number}.json").read_text())
    assert then.pop("bytes").items() <= now["bytes"].items()
    assert {key: now[key] for key in then} == then


async def test_members_stay_members_and_the_removed_stay_out(folder):
    async with real_fleet(folder) as fleet:
        port = fleet.coordinator.address.port
        known = {"join_file": None, "coordinator": f"127.0.0.1:{port}"}
        fleet.start("a", LabelFile(folder / "a.csv"), state=folder / "node-a", **known)
        await fleet.until(lambda roster: roster.n_online == 1)
        status = await fleet.status()
        assert [(node.name, node.state == "offline") for node in status.nodes] == [("a", 0), ("b", 1), ("c", 1)]
        assert [(run.number, run.state) for run in status.runs] == [(3, "finished"), (2, "failed"), (1, "finished")]
        with pytest.raises(InputError, match="removed"):
            await fleet.node("d", LabelFile(folder / "a.csv"), state=folder / "node-d", **known).serve()
