"""How long whole commands take, each beside a Python process that does the least that such a command could.

The two take turns, and each one's best time counts: on the clock, and in CPU time, which a busy machine disturbs less.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from treevote.simulation.synthetic import benchmark_ensemble


def write_table(path: Path, labels: np.ndarray) -> None:
    """`labels` has a row per clustering. The objects get text ids, in no order."""
    ids = np.random.default_rng(0).permutation(labels.shape[1]).tolist()
    rows = labels.T.astype(str).tolist()
    header = ",".join(["id", *(f"c{node}" for node in range(len(labels)))])
    path.write_text(
        "".join([f"{header}\n", *(f"object-{n},{','.join(row)}\n" for n, row in zip(ids, rows, strict=True))])
    )


def ensemble(n_objects: int, n_nodes: int) -> np.ndarray:
    return np.array([each.labels - 1 for each in benchmark_ensemble(n_objects, n_nodes, 10, 0.25, 0)[0].clusterings])


def seconds(command: list[str], folder: Path) -> tuple[float, float]:
    def cpu_s() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    # An installed package is compiled. The first of the repeats does that here, without writing to the source.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "compiled")}
    start_s, start_cpu_s = time.perf_counter(), cpu_s()
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start_s, cpu_s() - start_cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=238_713)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    cases = [
        ("--help", "import typer.rich_utils", 1.5),
        ("--help", "import typer, rich.console", 1.5),
        ("combine 0.csv 1.csv 2.csv", "import numpy, scipy.optimize", 1.4),
        ("combine wide.csv --out out.csv", "import pandas; pandas.read_csv('wide.csv')", 1.5),
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for node, labels in enumerate(ensemble(500, 3)):
            write_table(folder / f"{node}.csv", labels[None])
        write_table(folder / "wide.csv", ensemble(arguments.objects, arguments.nodes))
        print(f"wide.csv is {arguments.objects:,} × {arguments.nodes}; best of {arguments.repeats}\n")
        print("| treevote | Seconds | Beside | Seconds | Ratio | CPU ratio | Target |\n|---|--:|---|--:|--:|--:|--:|")
        for words, least, target in cases:
            commands = [[sys.executable, "-m", "treevote", *words.split()], [sys.executable, "-c", least]]
            times = [[seconds(command, folder) for command in commands] for _ in range(1 + arguments.repeats)]
            ours, theirs = np.min(times, axis=0)
            ratios = " | ".join(f"{ratio:.2f}" for ratio in ours / theirs)
            print(f"| `{words}` | {ours[0]:.2f} | `{least}` | {theirs[0]:.2f} | {ratios} | {target} |", flush=True)


if __name__ == "__main__":
    main()
