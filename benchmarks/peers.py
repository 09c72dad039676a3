"""Other tools' consensus, for the benchmarks to stand beside.

Each peer takes complete integer labels, shape (n_nodes, n_objects), and `k`. It returns its labels and the CPU seconds
that its own call took, without start-up or conversion. An absent peer says so, once, and returns None.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from treevote.ensemble.clustering import Array

# Debian's graph-tool is built for Debian's Python, not for a virtual environment's.
SYSTEM_PYTHON = "/usr/bin/python3"
SCRIPTS = Path(__file__).with_name("peer_scripts")


class PeerResult(NamedTuple):
    labels: Array
    seconds: float


def graph_tool(labels: Array, k: int, seed: int = 0) -> PeerResult | None:
    """`partition_overlap_center`, which chooses its own number of clusters."""
    if not _has("graph-tool", "apt install python3-graph-tool", SYSTEM_PYTHON, "-c", "import graph_tool"):
        return None
    return _run_script([SYSTEM_PYTHON, SCRIPTS / "overlap_center.py"], labels, [seed])


def clue(labels: Array, k: int, seed: int = 0, method: str = "DWH") -> PeerResult | None:
    """R's `cl_consensus`, made hard. DWH is its fastest method; others are SE, HE, SM, HM, GV1 and GV3."""
    if not _has("clue", "apt install r-cran-clue", "Rscript", "-e", "library(clue)"):
        return None
    return _run_script(["Rscript", SCRIPTS / "cl_consensus.R"], labels, [seed, k, method])


def cchbgf(labels: Array, k: int, seed: int = 0) -> PeerResult | None:
    """ccHBGF's spectral cut of the graph of objects and clusters."""
    if importlib.util.find_spec("ccHBGF") is None:
        _skip("cchbgf", "uv sync --group benchmarks")
        return None
    from ccHBGF import find_consensus

    # Its first call compiles, which is start-up.
    find_consensus(np.arange(60).reshape(30, 2) % 5, 2, random_state=seed)
    columns = np.ascontiguousarray(labels.T)
    start = time.process_time()
    consensus = find_consensus(columns, k, random_state=seed)
    return PeerResult(np.asarray(consensus, np.int64), time.process_time() - start)


PEERS: dict[str, Callable[[Array, int], PeerResult | None]] = {
    "graph-tool": graph_tool,
    "clue DWH": clue,
    "cchbgf": cchbgf,
}


def _run_script(command: Sequence[str | Path], labels: Array, options: Sequence[int | str]) -> PeerResult:
    """A script reads int32 labels from the file that it is given, writes its own there, and prints the seconds."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels")
        with path.open("wb") as file:
            for row in labels:
                np.unique(row, return_inverse=True)[1].astype(np.int32).tofile(file)
        arguments = [*command, path, len(labels), *options]
        done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command[-1]} failed:\n{done.stderr}")
        return PeerResult(np.fromfile(path, np.int32).astype(np.int64), float(done.stdout))


@cache
def _has(peer: str, install: str, *probe: str) -> bool:
    found = shutil.which(probe[0]) is not None and subprocess.run(probe, capture_output=True).returncode == 0
    if not found:
        _skip(peer, install)
    return found


@cache
def _skip(peer: str, install: str) -> None:
    print(f"Skipping {peer}, which is not installed ({install}).", file=sys.stderr)
