"""How long a wide CSV takes to become an ensemble, beside `pandas.read_csv` alone, and what a node then holds.

The readers take turns on the same file, and each one's best time counts. The target is a ratio of at most 2.
"""

import argparse
import asyncio
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from treevote.files.cells.options import ReadOptions
from treevote.node.sources.label_file import LabelFile
from treevote.protocol.job import SnapshotRequest


def compare(folder: Path, n_objects: int, n_nodes: int, repeats: int) -> None:
    import pandas as pd

    from treevote.files.inputs.ensemble import read_ensemble

    random = np.random.default_rng(0)
    labels = pd.DataFrame(random.integers(0, 10, (n_objects, n_nodes))).add_prefix("node-")
    with_ids = labels.set_axis(pd.Index([f"object-{n}" for n in random.permutation(n_objects)], name="id"))
    tables = {
        "whole numbers, no ids": labels,
        "whole numbers, shuffled text ids": with_ids,
        "the same, 10% missing": with_ids.astype("Int64").mask(random.random(labels.shape) < 0.1),
    }
    with_ids[["node-0"]].to_csv(folder / "node.csv")
    print(f"{n_objects:,} objects × {n_nodes} clusterings, best of {repeats}")
    print(f"{'':34} {'treevote':>9} {'pandas':>8} {'ratio':>6} {'pandas, one thread':>19} {'ratio':>6}")
    path = folder / "wide.csv"

    def on_one_thread() -> None:
        # pandas uses several threads only when it is given a path.
        with path.open("rb") as file:
            pd.read_csv(file)

    readers = [lambda: read_ensemble([path], ReadOptions()), lambda: pd.read_csv(path), on_one_thread]
    for name, table in tables.items():
        table.to_csv(path, index=table is not labels)
        ours_s, theirs_s, serial_s = np.min([list(map(seconds, readers)) for _ in range(repeats)], axis=0)
        against = f"{theirs_s:7.2f}s {ours_s / theirs_s:6.2f} {serial_s:18.2f}s {ours_s / serial_s:6.2f}"
        print(f"{name:34} {ours_s:8.2f}s {against}", flush=True)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


async def hold(path: Path) -> None:
    source = LabelFile(path)
    times_s = []
    for _ in range(2):
        start = time.perf_counter()
        await source.snapshot(SnapshotRequest(None, 0))
        times_s.append(time.perf_counter() - start)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"A node's label file: {times_s[0]:.2f} s to read, {times_s[1] * 1e3:.2f} ms unchanged, {peak_mb:.0f} MB peak"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=238_713)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, so that this one's memory is that of a node.
        settings = Path(folder), arguments.objects, arguments.nodes, arguments.repeats
        comparison = multiprocessing.get_context("spawn").Process(target=compare, args=settings)
        comparison.start()
        comparison.join()
        asyncio.run(hold(Path(folder) / "node.csv"))


if __name__ == "__main__":
    main()
