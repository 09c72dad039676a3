"""States in recordings, with neither a count nor a window given: accuracy, and the time beside claspy's CLaP.

python -m benchmarks.series --data DIR [accuracy] [peer] [year]

DIR/series has a folder for each benchmark, with an .npz file for each recording: `x` (rows by channels), `y` (each
row's state) and `nodes` (each channel's node). All are taken to run at 50 Hz. `peer` needs `pip install claspy`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

import treevote

PARTS = ("accuracy", "peer", "year")
# A child's peak counts the memory of the process that started it, so a small one stands in between.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:.1f} s, peak {used.ru_maxrss / 1e3:.0f} MB")
"""


def states_of(recording: Path, seed: int = 0) -> np.ndarray:
    """Each row's state."""
    x, nodes = (np.load(recording)[key] for key in ("x", "nodes"))
    times = pd.date_range("2026-01-01", periods=len(x), freq="20ms", tz="UTC")
    frame = pd.DataFrame(x.astype(float)).add_prefix("signal_")
    logs = [frame.loc[:, nodes == node].assign(timestamp=times) for node in np.unique(nodes)]
    result = treevote.cluster(logs, window="auto", seed=seed)
    starts = pd.to_datetime(list(result.ids), format="ISO8601", utc=True)
    return result.labels[np.maximum(starts.searchsorted(times, "right") - 1, 0)]


def scores(recording: Path, states: np.ndarray) -> tuple[float, float]:
    truth = np.load(recording)["y"]
    return metrics.adjusted_mutual_info_score(truth, states), metrics.adjusted_rand_score(truth, states)


def accuracy(data: Path, n_seeds: int) -> None:
    print("| Benchmark | Recordings | AMI | ARI | Range of AMI over seeds | AMI, ARI of every third |")
    print("|---|--:|--:|--:|--:|--:|")
    for folder in sorted((data / "series").iterdir()):
        paths = sorted(folder.glob("*.npz"))
        found = np.array([[scores(path, states_of(path, seed)) for path in paths] for seed in range(n_seeds)])
        (ami, ari), spread = found.mean(axis=(0, 1)), np.ptp(found[..., 0].mean(axis=1))
        third = ", ".join(f"{each:.3f}" for each in found[:, 2::3].mean(axis=(0, 1))) if len(paths) > 2 else ""
        print(f"| {folder.name} | {len(paths)} | {ami:.3f} | {ari:.3f} | {spread:.3f} | {third} |", flush=True)


def peer(data: Path, step: int, most_rows: int) -> None:
    """CPU time on one thread. Each program first does one recording untimed, which compiles claspy's kernels."""
    from claspy.segmentation import BinaryClaSPSegmentation
    from claspy.state_detection import AgglomerativeCLaPDetection

    def clap(recording: Path) -> np.ndarray:
        x = np.load(recording)["x"].astype(float)
        changes = BinaryClaSPSegmentation(n_jobs=1).fit_predict(x)
        # Its detection fails on a recording in which it found no change.
        return AgglomerativeCLaPDetection(n_jobs=1).fit_predict(x, changes) if len(changes) else np.zeros(len(x), int)

    paths = [path for path in sorted(data.glob("series/*/*.npz")) if len(np.load(path)["y"]) <= most_rows][::step]
    totals = np.zeros((2, 2))
    for method in (states_of, clap):
        method(min(paths, key=lambda path: path.stat().st_size))
    for path in paths:
        row = []
        for method in (states_of, clap):
            began_s, states = time.process_time(), method(path)
            row.append((time.process_time() - began_s, scores(path, states)[0]))
        totals += row
        print(
            f"{path.stem}: treevote {row[0][0]:.2f} s, AMI {row[0][1]:.2f}; claspy {row[1][0]:.1f} s, {row[1][1]:.2f}",
            flush=True,
        )
    (ours_s, ours), (theirs_s, theirs) = totals / len(paths)
    print(f"Mean of {len(paths)}: {ours_s:.2f} s and AMI {ours:.2f}, against {theirs_s:.1f} s and {theirs:.2f}")
    print(f"{theirs_s / ours_s:.0f} times as fast")


def year() -> None:
    """`treevote cluster` on three logs with a row for each 5-minute window, whose three states last about two hours."""
    random = np.random.default_rng(0)
    for n_days in (91, 365):
        times = pd.date_range("2025-01-01", periods=288 * n_days, freq="5min", tz="UTC")
        truth = random.integers(3, size=len(times)).repeat(random.integers(12, 36, len(times)))[: len(times)]
        with tempfile.TemporaryDirectory() as folder:
            for name in "abc":
                readings = pd.DataFrame(2 * np.eye(3)[truth] + random.normal(size=(len(times), 3))).round(3)
                readings.add_prefix("signal_").assign(timestamp=times).to_csv(f"{folder}/{name}.csv", index=False)
            words = ["cluster", "a.csv", "b.csv", "c.csv", "--window", "5min", "--out", "out.csv"]
            command = [sys.executable, "-c", _MEASURED, sys.executable, "-m", "treevote", *words]
            spent = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
            found = pd.read_csv(f"{folder}/out.csv")["cluster"]
        agreement = metrics.adjusted_rand_score(truth[: len(found)], found)
        print(f"{len(found):,} windows: {spent.strip()}, {found.nunique()} states, ARI {agreement:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--step", type=int, default=9, help="time the peer on every so many recordings")
    parser.add_argument("--most-rows", type=int, default=15_000, help="and on none that is longer")
    arguments = parser.parse_args()
    if "year" in arguments.parts:
        year()
    if "accuracy" in arguments.parts:
        accuracy(arguments.data, arguments.seeds)
    if "peer" in arguments.parts:
        peer(arguments.data, arguments.step, arguments.most_rows)


if __name__ == "__main__":
    main()
