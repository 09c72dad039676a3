"""How long reading takes, beside a library that only parses the same file.

The readers take turns, and each one's best time counts. Processor time is given too, since some use several threads.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.json

from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import batches, sample_of
from treevote.files.inputs.ensemble import read_ensemble


def compare(repeats: int, works: dict[str, Callable[[], object]]) -> None:
    """The first of `works` is the baseline."""
    best = np.min([list(map(seconds, works.values())) for _ in range(repeats)], axis=0)
    for name, (wall_s, cpu_s), ratios in zip(works, best, best / best[0], strict=True):
        print(f"{name:44} {wall_s:6.2f} s {ratios[0]:5.2f}×  {cpu_s:6.2f} s of processor {ratios[1]:5.2f}×", flush=True)


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    def now() -> np.ndarray:
        return np.array(
            [time.perf_counter(), time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]
        )

    start = now()
    work()
    return tuple(now() - start)


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def labels(path: Path, n_objects: int, n_nodes: int, repeats: int) -> None:
    random = np.random.default_rng(0)
    is_wrong = random.random((n_objects, n_nodes)) < 0.2
    values = np.where(is_wrong, random.integers(0, 10, is_wrong.shape), random.integers(0, 10, (n_objects, 1)))
    ids = pd.Index([f"object-{n}" for n in random.permutation(n_objects)], name="id")
    pd.DataFrame(values, ids).add_prefix("node-").to_csv(path)
    print(f"{n_objects:,} objects × {n_nodes} clusterings, best of {repeats}")
    works = {
        "pandas.read_csv": lambda: pd.read_csv(path),
        "the same, with starting Python": lambda: python(
            "-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", path
        ),
        "read_ensemble": lambda: read_ensemble([path], ReadOptions()),
        "treevote combine --out": lambda: python("-m", "treevote", "combine", path, "--out", path.with_name("out.csv")),
    }
    compare(repeats, works)


def records(path: Path, n_rows: int, repeats: int) -> None:
    values = np.random.default_rng(0).normal([20, 40], 2, (n_rows, 2)).round(2)
    times = pd.date_range("2026-03-01", periods=n_rows, freq="s").astype(str)
    frame = pd.DataFrame(values, columns=["temperature", "humidity"]).assign(time=times, model="Acme-TH", id=17)
    frame.to_json(path, orient="records", lines=True)
    print(f"{n_rows:,} JSON lines, best of {repeats}")
    reading = ReadOptions()
    works = {
        "pyarrow.json": lambda: pyarrow.json.read_json(path),
        "the same, on one thread": lambda: pyarrow.json.read_json(path, pyarrow.json.ReadOptions(use_threads=False)),
        "every key, in batches": lambda: list(batches(path, sample_of(path, reading).start, list(frame), reading)),
    }
    compare(repeats, works)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=238_713)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--records", type=int, default=604_800)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        labels(Path(folder, "wide.csv"), arguments.objects, arguments.nodes, arguments.repeats)
        records(Path(folder, "log.jsonl"), arguments.records, arguments.repeats)


if __name__ == "__main__":
    main()
