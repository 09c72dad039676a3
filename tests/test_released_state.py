"""State folders that a released treevote wrote open whole."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fleets import real_fleet
from treevote.coordinator.client import read_store
from treevote.coordinator.events import WindowDecided
from treevote.errors import InputError
from treevote.files.output import write_timeline
from treevote.node.sources.feature_file import FeatureFile
from treevote.node.sources.label_file import LabelFile

FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"fixtures/format-{number}" for number in (1, 2))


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


@pytest.fixture
def second(tmp_path):
    return shutil.copytree(FORMAT_2, tmp_path / "copy")


def exported(folder):
    with read_store(folder / "coordinator") as store:
        write_timeline(folder / "out.csv", store.timeline.between())
    return (folder / "out.csv").read_text().splitlines()


@pytest.mark.slow
def test_format_2_exports_what_it_wrote_at_the_time_and_is_left_as_it_was(second):
    assert exported(second) == (second / "timeline.csv").read_text().splitlines()
    now = runs(second, "2", "--out", "run.csv", "--report", "report.html")
    assert (second / "run.csv").read_text() == (second / "run-2.csv").read_text()
    then = json.loads((second / "run-2.json").read_text())
    assert {key: now[key] for key in then} == then
    store = "coordinator/coordinator.sqlite"
    assert (second / store).read_bytes() == (FORMAT_2 / store).read_bytes()


@pytest.mark.slow
async def test_a_fleet_of_format_2_goes_on_labelling_under_its_names_with_no_command(second):
    before = (second / "timeline.csv").read_text().splitlines()
    async with real_fleet(second) as fleet:
        told = asyncio.Queue()
        fleet.coordinator.service.events.subscribe(
            lambda event: isinstance(event, WindowDecided) and told.put_nowait(event)
        )
        known = {"join_file": None, "coordinator": f"127.0.0.1:{fleet.coordinator.address.port}"}
        for name in "abc":
            with (second / f"{name}.csv").open("a") as log:
                log.write((second / f"{name}-later.txt").read_text())
            fleet.start(name, FeatureFile(second / f"{name}.csv"), state=second / f"node-{name}", **known)
        while (await told.get()).window.id != "2026-01-07T07:50:00Z":
            pass
        assert (await fleet.status()).live.run == 2
    after = exported(second)
    assert after[: len(before)] == before
    names = [line.split(",")[2] for line in after[len(before) :]]
    assert names == (2 * (12 * ["working"] + 12 * ["meeting"] + 24 * ["empty"]))[:72]
