"""The units in deploy/systemd, as systemd itself reads them, and the commands that they run."""

import csv
import os
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "deploy/systemd"
SERVICES = ["treevote-coordinator.service", "treevote-node.service", "treevote-run.service"]


def analyze(*arguments):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("unit", [*SERVICES, "treevote-run.timer"])
def test_a_unit_verifies_without_a_warning(unit):
    # A misspelt setting is only a warning, and leaves the exit status at 0.
    done = analyze("verify", FOLDER / unit)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "treevote" in line]) == (0, [])


@pytest.mark.parametrize("unit", SERVICES)
def test_a_service_is_exposed_less_than_2_on_systemds_scale_of_10(unit):
    done = analyze("security", "--offline=true", "--threshold=20", FOLDER / unit)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_pi_guide_turns_on_the_wait_for_the_right_time_that_the_daemons_are_ordered_after():
    assert "systemctl enable systemd-time-wait-sync" in (FOLDER.parents[1] / "docs/raspberry-pi.md").read_text()
    for unit in SERVICES[:2]:
        assert re.search(r"^After=.*\btime-sync\.target", (FOLDER / unit).read_text(), re.M)


class Machine:
    """Runs the units' commands with their environments and credentials as systemd would, under a folder of its own."""

    def __init__(self, root, stack):
        self.root, self._stack = root, stack
        (root / "etc/treevote").mkdir(parents=True)

    def write(self, name, text):
        (self.root / "etc/treevote" / name).write_text(text)

    def start(self, unit):
        """Runs all but the last command to their ends, and returns the last one's process."""
        text = re.sub(r"(?<=[=:-])/(var|etc)/", rf"{self.root}/\1/", (FOLDER / unit).read_text())
        settings = defaultdict(list)
        for key, value in re.findall(r"^(\w+)=(.*)", text.replace("%d", str(self.root / "credentials")), re.M):
            settings[key].append(value)
        (self.root / "var/lib" / settings["StateDirectory"][0]).mkdir(parents=True, exist_ok=True)
        (self.root / "credentials").mkdir(exist_ok=True)
        defaults = dict(each.replace("\\n", "\n").split(":") for each in settings["SetCredential"])
        for name, path in (each.split(":") for each in settings["LoadCredential"]):
            # With neither the file nor a default, systemd does not start the unit.
            (self.root / "credentials" / name).write_text(
                Path(path).read_text() if Path(path).exists() else defaults[name]
            )
        files = [Path(each.removeprefix("-")) for each in settings["EnvironmentFile"]]
        lines = [line for path in files if path.exists() for line in path.read_text().splitlines()]
        variables = os.environ | dict(
            each.split("=", 1) for each in [*" ".join(settings["Environment"]).split(), *lines]
        )
        variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
        options = {"env": variables, "cwd": [*settings["WorkingDirectory"], self.root][0], "shell": True}
        *first, last = settings["ExecStartPre"] + settings["ExecStart"]
        for command in first:
            subprocess.run(command, check=True, **options)
        process = self._stack.enter_context(subprocess.Popen(f"exec {last}", **options))
        self._stack.callback(process.kill)
        return process


@pytest.mark.slow
def test_the_manuals_hourly_recipe_keeps_the_numbers_though_the_node_has_lost_its_token(treevote, tmp_path):
    (recipe,) = re.findall(r"echo '(RUN_OPTIONS=.*--align-to.*)'", (FOLDER.parents[1] / "docs/deploy.md").read_text())
    labels, state = tmp_path / "labels.csv", tmp_path / "var/lib/treevote"
    results, rows = tmp_path / "var/lib/treevote-results/consensus.csv", {f"row-{at:02}": at % 3 for at in range(30)}

    def write_labels(rows):
        labels.write_text("id,cluster\n" + "".join(f"{name},{cluster}\n" for name, cluster in rows.items()))

    def result():
        return {row["id"]: row["cluster"] for row in csv.DictReader(results.read_text().splitlines())}

    def wait_for(path, process):
        while not path.exists():
            assert process.poll() is None
            time.sleep(0.05)

    results.parent.mkdir(parents=True)
    write_labels(rows)
    assert treevote("combine", labels, "--out", results).status == 0
    first = result()
    write_labels({"a": 2} | rows)  # a new first object would otherwise take the number 0 for its cluster
    with ExitStack() as stack:
        machine = Machine(tmp_path, stack)
        machine.write("coordinator.env", "TREEVOTE_LISTEN=127.0.0.1:0")
        machine.write("node.env", f"TREEVOTE_LABELS={labels}\nTREEVOTE_LISTEN=127.0.0.1:0")
        machine.write("run.env", f"{recipe} --wait-for 1 --timeout 120")
        wait_for(state / "join.token", machine.start("treevote-coordinator.service"))
        machine.write("join.token", (state / "join.token").read_text())
        wait_for(tmp_path / "var/lib/treevote-node/healthy", node := machine.start("treevote-node.service"))
        node.terminate()
        node.wait()
        (tmp_path / "etc/treevote/join.token").unlink()
        machine.start("treevote-node.service")
        assert machine.start("treevote-run.service").wait() == 0
    second = result()
    assert second == first | {"a": first["row-02"]}
    assert second["a"] != "0"
