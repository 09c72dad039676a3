"""The README's and the guides' commands, code and links work as they are written."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import cases

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
N_NODES = 5  # what the guides' `--wait-for` expects


def fenced(page, *languages):
    return [
        body for kind, body in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S) if kind in languages
    ]


def commands(page):
    """treevote's own. Those that need root, Docker or systemd are run by the tests in `deploy`.

    A page that needs a broker and days of its messages is left out.
    """
    lines = "".join(fenced(page, "sh", "console")).splitlines()
    if any("--features 'mqtt://" in line for line in lines):
        return []
    return [match[1] for line in lines if (match := re.match(r"(?:\S*\$ )?(?:uv run )?(treevote .*)", line))]


def pages_with(find):
    return pytest.mark.parametrize("page", [page for page in PAGES if find(page)], ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path):
    """The files that the pages take their reader to have."""
    labels, truth = cases.plain(0.2, 4, 4, 200, 0)(np.random.default_rng(0))
    ids = pd.Index([f"object-{row}" for row in range(200)], name="id")
    (tmp_path / "labels").mkdir()
    for name, own in {"from-r": truth, **{f"labels/{node}": own for node, own in enumerate(labels)}}.items():
        pd.Series(own, ids, name="cluster").to_csv(tmp_path / f"{name}.csv")
    pd.DataFrame(np.random.default_rng(0).random((200, 3)), ids, list("xyz")).to_csv(tmp_path / "readings.csv")
    minutes = pd.date_range(end=pd.Timestamp.now("UTC"), periods=600, freq="min", name="time")
    levels = np.arange(600)[:, None] // 50 % 4 + np.random.default_rng(0).normal(0, 0.1, (600, 2))
    pd.DataFrame(levels, minutes, ["warmth", "light"]).to_csv(tmp_path / "log.csv")
    hours = pd.date_range("2026-03-02", "2026-03-12", freq="5min", tz="UTC", name="time")
    (tmp_path / "logs").mkdir()
    for name in "ab":
        noise = np.random.default_rng(ord(name)).normal(0, 0.1, len(hours))
        pd.Series((hours.hour // 8 == 1) + noise, hours, name="level").to_csv(tmp_path / f"logs/{name}.csv")
    known = {"start": hours[[0, 96]], "end": hours[[96, 192]], "name": ["empty", "occupied"]}
    pd.DataFrame(known).to_csv(tmp_path / "known.csv", index=False)
    steps = np.arange(4_000)
    moments = pd.date_range("2026-03-02", periods=len(steps), freq="20ms", tz="UTC", name="time")
    pd.Series(np.sin(steps / (1 + steps // 1_000 % 2)), moments, name="shake").to_csv(tmp_path / "motor.csv")
    (tmp_path / "floor.csv").write_text(fenced(ROOT / "docs/planning.md", "csv")[0])
    (tmp_path / "join.token").symlink_to("fleet/join.token")
    return tmp_path


@pytest.mark.slow
@pages_with(commands)
def test_every_command_succeeds(page, folder):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with ExitStack() as daemons:

        def start(command, **variables):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = subprocess.Popen(shlex.split(command, comments=True), cwd=folder, env=env | variables, **pipes)
            daemons.enter_context(process)
            daemons.callback(process.terminate)
            return process

        own = commands(page)
        if own[0].startswith("treevote node"):  # the page takes a coordinator for granted
            own.insert(0, "treevote coordinator --state fleet")
        elif "--state fleet" in own[0] and not own[0].startswith("treevote coordinator"):
            own[:0] = [each for each in commands(ROOT / "README.md") if "--state" in each]
        for command in own:
            if command.startswith("treevote coordinator"):
                start(command, TREEVOTE_LISTEN="127.0.0.1:0").stderr.readline()  # its first line says that it listens
            elif command.startswith("treevote node"):
                for node in range(N_NODES):
                    start(re.sub("pi-01|node-state", f"pi-{node}", command), TREEVOTE_NAME=f"pi-{node}")
            elif command.startswith("treevote live") and "--use" not in command:
                assert b"voters" in start(command).stdout.readline()
            else:
                ran = subprocess.run(
                    command, shell=True, cwd=folder, env=env, capture_output=True, text=True, timeout=180
                )
                assert ran.returncode == 0, f"{command}\n{ran.stderr}"
                for written in re.findall(r"--(?:out|report) (\S+)", command.partition("#")[0]):
                    assert (folder / written).stat().st_size > 0


@pytest.mark.slow
@pages_with(lambda page: fenced(page, "python"))
def test_every_piece_of_python_runs(page, tmp_path):
    program = "\n".join(f"exec({code!r}, {{}})" for code in fenced(page, "python"))
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=180)


@pages_with(lambda page: True)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
