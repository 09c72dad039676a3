"""Daemons started as an operator starts them, on loopback, and what Linux says that they use."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from treevote.coordinator.client import load_run, request_run, request_status
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.holdings import Ensemble
from treevote.progress import Tell
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.runtime.state_folder import health_problem

COORDINATOR = "coordinator"

_BATCH = 4  # nodes that read their files at once
_DEADLINE_S = 300


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    """Resident now, or with `VmHWM` at its peak."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024 / 1e6


class Daemon:
    def __init__(self, folder: Path, name: str, *arguments: str) -> None:
        command = [Path(sys.executable).with_name("treevote"), *arguments, f"--state={name}", "--listen=127.0.0.1:0"]
        with (folder / f"{name}.log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stderr=log)
        self._proc = Path(f"/proc/{self.process.pid}")

    def memory_mb(self, field: str = "VmRSS") -> float:
        return memory_mb(self.process.pid, field)

    def n_files(self) -> int:
        return len(list((self._proc / "fd").iterdir()))

    def processor_s(self) -> float:
        """User and system time, of all its threads and of its children that have ended."""
        after_name = (self._proc / "stat").read_text().rpartition(")")[2].split()
        return sum(map(int, after_name[11:15])) / os.sysconf("SC_CLK_TCK")


class Fleet:
    def __init__(self, folder: Path) -> None:
        self._folder, self._state = folder, folder / COORDINATOR
        self.coordinator = Daemon(folder, COORDINATOR, "coordinator")
        self.nodes: dict[str, Daemon] = {}

    def hold(self, ensemble: Ensemble) -> None:
        """Give each node its clustering as a CSV file with ids, start it if need be, and wait until it is ready."""
        _until(lambda: health_problem(self._state) is None)
        for count, (name, clustering) in enumerate(zip(ensemble.names, ensemble.clusterings, strict=True), 1):
            rows = (f"object-{row},{label}\n" for row, label in enumerate(clustering.labels.tolist()))
            draft = self._folder / "draft"
            draft.write_text("id,cluster\n" + "".join(rows))
            draft.replace(self._folder / f"{name}.csv")
            if name not in self.nodes:
                options = f"--name={name}", f"--labels={name}.csv", f"--join-file={self._state}/join.token"
                self.nodes[name] = Daemon(self._folder, name, "node", *options)
            if count % _BATCH == 0 or count == len(ensemble.names):
                _until(lambda count=count: self._n_holding(ensemble.n_objects) >= count)

    def run(self, options: Options, on_progress: Tell | None = None) -> Outcome:
        number = request_run(self._state, options, Topology(), timeout_s=_DEADLINE_S, on_progress=on_progress)
        return load_run(self._state, number)

    def _n_holding(self, n_objects: int) -> int:
        nodes = request_status(self._state).nodes
        return sum(node.state == "ready" and f" {n_objects:,} objects" in node.data for node in nodes)


@contextmanager
def fleet_of(ensemble: Ensemble) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory() as folder:
        fleet = Fleet(Path(folder))
        try:
            fleet.hold(ensemble)
            yield fleet
        finally:
            for daemon in (*fleet.nodes.values(), fleet.coordinator):
                daemon.process.kill()
                daemon.process.wait()


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _DEADLINE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("The daemons did not get ready.")
        time.sleep(0.25)
