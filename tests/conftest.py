import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from treevote.cli.main import main


def pytest_configure():
    """The workers and their daemons share the cores, so a pool of threads in each would only spin."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left with one at the end."""
    longest = ("tests/deploy/test_compose.py", "tests/test_manual.py", "tests/fleet/")
    items.sort(key=lambda item: not item.nodeid.startswith(longest))


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.fixture
def treevote(tmp_path, monkeypatch, capfd):
    """Runs the program in this process, in an empty folder, with standard output as a pipe."""
    monkeypatch.chdir(tmp_path)
    for variable in ("FORCE_COLOR", "TTY_COMPATIBLE", "TREEVOTE_STATE"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("COLUMNS", "80")
    handler = signal.getsignal(signal.SIGTERM)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["treevote", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capfd.readouterr())

    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def start(tmp_path):
    """Starts the installed program as a process, and ends it with the test."""
    processes = []

    def start(*arguments, **streams):
        command = [Path(sys.executable).with_name("treevote"), *map(str, arguments)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        processes.append(subprocess.Popen(command, cwd=tmp_path, text=True, **streams))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def classes():
    """The known class of each object, by id, in an order that is not the sorted one."""
    return pd.Series(np.repeat([0, 1, 2], [60, 40, 20]), [f"cell-{119 - row}" for row in range(120)]).rename_axis("id")


@pytest.fixture
def files(tmp_path, classes):
    """Three nodes with their own names for the classes. Each is wrong about 6 objects that the others get right."""
    for node, name in enumerate("abc"):
        labels = classes.copy()
        labels.iloc[node::20] += 1
        ((labels + node) % 3).rename("cluster").to_csv(tmp_path / f"{name}.csv")
    classes.rename("kind").to_csv(tmp_path / "known.csv")
    return ["a.csv", "b.csv", "c.csv"]
