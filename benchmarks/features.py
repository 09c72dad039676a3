"""Every feature through the command, Python and a fleet, on a small input and a large one, to find the slowest.

python -m benchmarks.features [--sizes small large] [--only labels tables logs fleet] [--match TEXT]

A command's time is on the clock, beside a process in which pandas only reads the same files. A call's is in a warm
process. The inputs are made up. `benchmarks.page` times the page.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import treevote
from benchmarks.logs import start_fleet
from treevote.choices import METHOD_NAMES, METRIC_NAMES
from treevote.simulation.synthetic import benchmark_ensemble

# A command's words and the files that it reads, or a call and what it is.
Case = tuple[str, list[str]] | tuple[str, Callable[[], object]]
SEED = 77


def labels(is_large: bool) -> Iterator[Case]:
    ensemble, truth = benchmark_ensemble(*((100_000, 50) if is_large else (500, 8)), 12, 0.3, SEED)
    rows = np.array([each.labels for each in ensemble.clusterings])
    frame = pd.DataFrame(rows.T).add_prefix("run_").rename("cell-{}".format).rename_axis("id")
    long = frame.reset_index().melt("id", var_name="node", value_name="cluster")
    frame.to_csv("wide.csv")
    frame.to_parquet("wide.parquet")
    long.to_csv("long.csv", index=False)
    pd.Series(truth.labels, frame.index, name="class").to_csv("truth.csv")
    each = [f"{name}.csv" for name in frame]
    for name in frame:
        frame[name].rename("cluster").sample(frac=0.9, random_state=SEED + int(name[4:])).to_csv(f"{name}.csv")
    # These two compare every pair of objects that the nodes tell apart.
    methods = [name for name in METHOD_NAMES if not (is_large and name in ("eac", "random-walk"))]
    wide = ["wide.csv"]
    yield "combine wide.csv --out out.csv", wide
    yield "combine wide.parquet", wide
    yield "combine long.csv", ["long.csv"]
    yield "combine run_*.csv", each
    yield "combine wide.csv --memberships shares.csv --report run.html --truth truth.csv --align-to out.csv", wide
    yield from ((f"combine wide.csv --k 12 --method {method}", wide) for method in methods[1:])
    yield from ((f"bound wide.csv --consensus truth.csv --metric {metric}", wide) for metric in METRIC_NAMES)
    yield "local wide.csv", wide
    yield "simulate wide.csv --report tree.html", wide
    yield "combine(array)", lambda: treevote.combine(rows)
    yield "combine(lists)", partial(treevote.combine, rows.tolist())
    yield "combine(frame).to_frame()", lambda: treevote.combine(frame).to_frame()
    yield "combine(frame of text)", partial(treevote.combine, "type " + frame.astype(str))
    yield "combine(long frame)", lambda: treevote.combine(long)
    series = [pd.read_csv(name, index_col=0)["cluster"] for name in each]
    yield "combine(series with other ids)", lambda: treevote.combine(series)
    yield "certify(array, labels)", lambda: treevote.certify(rows, truth.labels)


def tables(is_large: bool) -> Iterator[Case]:
    random, n_objects = np.random.default_rng(SEED), 200_000 if is_large else 400
    truth, ids = random.integers(6, size=n_objects), pd.Index([f"s{row}" for row in range(n_objects)], name="id")
    views = [(random.normal(0, 1.5, (6, 12))[truth] + random.normal(size=(n_objects, 12))).round(3) for _ in range(4)]
    files = [f"view{place}.csv" for place in range(4)]
    frames = [pd.DataFrame(view, ids).add_prefix("gauge_") for view in views]
    for frame, name in zip(frames, files, strict=True):
        frame.to_csv(name)
    pd.Series(truth, ids, name="class")[:60].to_csv("known.csv")
    yield "cluster view0.csv --out out.csv", files[:1]
    yield "cluster view0.csv --k 6 --report table.html --share-means", files[:1]
    yield "cluster view0.csv --examples known.csv", files[:1]
    yield from ((f"cluster view0.csv --k 6 --algorithm {name}", files[:1]) for name in ("kmeans", "gmm"))
    yield "cluster view*.csv", files
    yield "cluster view*.csv --k 6", files
    yield "local --features view*.csv --k 6", files
    yield "cluster(array, 6)", lambda: treevote.cluster(views[0], 6)
    yield "cluster(frames, 6)", lambda: treevote.cluster(frames, 6)
    yield "predict(arrays)", partial(treevote.cluster(views, 6).predict, views)


def made_log(node: int, n_rows: int) -> pd.DataFrame:
    """A row a minute up to now, in three states."""
    random, states = np.random.default_rng(SEED + node), np.arange(n_rows) // 170 % 3
    times = pd.date_range(end=pd.Timestamp.now("UTC").floor("h"), periods=n_rows, freq="min")
    readings = (np.outer(states, [2, 3, 1]) + random.normal(20, 2, (n_rows, 3))).round(1)
    return pd.DataFrame(readings, columns=["temp", "humidity", "noise"]).assign(time=times)


def logs(is_large: bool) -> Iterator[Case]:
    frames = [made_log(node, 1_440 * (365 if is_large else 5)) for node in range(3)]
    files, first = [f"log{node}.csv" for node in range(3)], frames[0]
    for frame, name in zip(frames, files, strict=True):
        frame.to_csv(name, index=False)
    first.to_json("log.jsonl", orient="records", lines=True, date_format="iso")
    first.assign(time=first["time"].dt.strftime("%d.%m.%Y %H:%M")).to_csv("de.csv", sep=";", decimal=",", index=False)
    first.melt("time", var_name="sensor").sort_values("time", kind="stable").to_csv("long.csv", index=False)
    first.assign(state=np.arange(len(first)) // 170 % 3)[["time", "state"]][:4_000].to_csv("known.csv", index=False)
    middle = first["time"][4 * len(first) // 5].strftime("%Y-%m-%dT%H:%MZ")
    for more in ("--k 3", "--out out.csv --report log.html", f"--k 3 --learn-until {middle}", "--examples known.csv"):
        yield f"cluster log?.csv --window 5min {more}", files
    yield "cluster log?.csv --window auto --k 3", files
    for name in ("log0.csv", "log.jsonl", "de.csv", "long.csv"):
        yield f"cluster {name} --window 5min --k 3", ["long.csv" if name == "long.csv" else "log0.csv"]
    yield "local log?.csv --window 5min --k 3", files
    yield "cluster(frames, 3, window)", lambda: treevote.cluster(frames, 3, window="5min")
    yield "label(frames)", partial(treevote.cluster(frames, 3, window="5min").label, frames)


def fleet(is_large: bool) -> Iterator[Case]:
    made_log(0, 1_440 * (365 if is_large else 5)).to_csv("log.csv", index=False)
    with ExitStack() as stack:
        start_fleet(stack, Path.cwd())
        for words in (
            "run --window 5min --k 3 --wait-for 1 --live",
            "name 0 empty",
            "teach busy --since 3h --until 2h",
            "run --window 5min --k 3 --live --report states.html",
            "status",
            "runs",
            "live --use 1",
            "timeline",
            "timeline --out timeline.csv",
            "timeline --report timeline.html",
        ):
            yield f"{words} --state hub", ["log.csv"] if words.startswith("run ") else []


PARTS = {part.__name__: part for part in (labels, tables, logs, fleet)}


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def process_seconds(arguments: str) -> float:
    command = f"exec {sys.executable} {arguments}"
    return seconds_of(lambda: subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=["small", "large"], default=["small", "large"])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--match", default="", help="only the cases with this text")
    arguments = parser.parse_args()
    for size, part in ((size, part) for size in arguments.sizes for part in arguments.only):
        print(f"\n| {part}, {size} | Seconds | Times pandas |\n|---|--:|--:|")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            baselines: dict[str, float] = {}
            for title, work in (case for case in PARTS[part](size == "large") if arguments.match in case[0]):
                if callable(work):
                    print(f"| `{title}` | {min(seconds_of(work), seconds_of(work)):.3f} | |", flush=True)
                    continue
                if (reading := f'-c "import pandas; list(map(pandas.read_csv, {work}))"') not in baselines:
                    baselines[reading] = min(process_seconds(reading), process_seconds(reading))
                own = process_seconds(f"-m treevote {title} 2>errors.txt")
                print(f"| `treevote {title}` | {own:.2f} | {own / baselines[reading]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
