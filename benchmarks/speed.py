"""The time and memory of `treevote.combine` beside the peers, and how they grow. Each size runs in a new process."""

import argparse
import multiprocessing
import resource
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import treevote
from benchmarks.cases import N_OBJECTS, scored
from benchmarks.peers import PEERS
from treevote.ensemble.clustering import Array
from treevote.simulation.synthetic import benchmark_ensemble

SMALL, LARGE = (N_OBJECTS, 100), (238_713, 400)
GROWN = [(10 * N_OBJECTS, 100), (N_OBJECTS, 1_000)]
NOISE = 0.4


def labels_and_truth(size: tuple[int, int], seed: int) -> tuple[Array, Array]:
    ensemble, truth = benchmark_ensemble(*size, 10, NOISE, seed)
    return np.stack([each.labels for each in ensemble.clusterings]) - 1, truth.labels - 1


class Measured(NamedTuple):
    """Means over the seeds, then the most that one call allocates, and the whole process's peak."""

    seconds: float
    error: float
    without_k_s: float
    bincount_s: float
    allocated_mb: float
    peak_mb: float


def cpu_seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def measure(size: tuple[int, int], seeds: Sequence[int]) -> Measured:
    rows = []
    for seed in seeds:
        labels, truth = labels_and_truth(size, seed)
        error = scored(treevote.combine(labels, 10).labels, truth).error  # and the imports
        with_k_s, without_k_s = (cpu_seconds(treevote.combine, labels, k) for k in (10, None))
        rows.append((with_k_s, error, without_k_s, cpu_seconds(list, map(np.bincount, labels))))
        del labels
    labels = labels_and_truth(size, seeds[0])[0]
    tracemalloc.start()
    treevote.combine(labels, 10)
    allocated_mb = tracemalloc.get_traced_memory()[1] / 1e6
    return Measured(*np.mean(rows, axis=0), allocated_mb, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)


def plot(results: Mapping[tuple[int, int], Mapping[str, Sequence[float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 2.4), layout="constrained")
    for axes, (size, tools) in zip(figure.subplots(1, len(results)), results.items(), strict=True):
        colours = ["#2f6db8" if name == "treevote" else "#a9b2bd" for name in tools]
        bars = axes.barh(list(tools), [seconds for seconds, _ in tools.values()], color=colours)
        axes.bar_label(bars, [f"{seconds:.3g} s, {error:.1%} wrong" for seconds, error in tools.values()], padding=4)
        axes.set(title=f"{size[0]:,} objects × {size[1]} nodes", xlabel="seconds", xmargin=0.6)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1_000)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="they take minutes")
    parser.add_argument("--quick", action="store_true", help="only the smallest and the largest size")
    parser.add_argument("--plot", type=Path, metavar="PNG")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        ours = {size: pool.apply(measure, (size, seeds)) for size in (SMALL, *([] if args.quick else GROWN), LARGE)}
    for size, each in ours.items():
        print(
            f"{size[0]:,} × {size[1]:,}: {each.seconds:.3f} s of CPU, error {each.error:.2%}, "
            f"{each.seconds / each.bincount_s:.1f}× a bincount of each node, "
            f"{each.without_k_s / each.seconds:.1f}× as long without k, "
            f"allocates {each.allocated_mb:.0f} MB, process peak {each.peak_mb:.0f} MB",
            flush=True,
        )
    results = {size: {"treevote": ours[size][:2]} for size in (SMALL, LARGE)}
    for size, n_seeds in [(SMALL, 3), (LARGE, 1)]:
        for name in args.peers:
            runs = [
                (PEERS[name](labels, 10), truth)
                for labels, truth in (labels_and_truth(size, s) for s in seeds[:n_seeds])
            ]
            if done := [(run.seconds, scored(run.labels, truth).error) for run, truth in runs if run]:
                results[size][name] = seconds, error = np.mean(done, axis=0)
                times = f"{seconds:.2f} s ({seconds / ours[size][0]:.1f}× ours)"
                print(f"{size[0]:,} × {size[1]:,}, {name}: {times}, error {error:.2%}", flush=True)
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
