"""Figure 7 of Ding, Su and Xu: error and bytes against noise, on the simulator with the real codec.

uv run --group benchmarks python -m benchmarks.figure7 --data DIR

Each measurement is saved as it ends, so the same command resumes after a stop. Every panel and noise level is
measured once before any is repeated. Delete build/figure7.csv to start again.
"""

import argparse
import csv
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.figure7_plot import draw
from treevote.coordinator.topology.plan import Topology, plan
from treevote.ensemble.clustering import Clustering, canonical
from treevote.ensemble.distances.truth import score
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.mcla import balanced_cuts
from treevote.files.output import write_atomically
from treevote.protocol.job import Options
from treevote.protocol.methods.projected import default_dimensions
from treevote.simulation.fleet import run_simulated
from treevote.simulation.forwarding import forwarding_traffic
from treevote.simulation.synthetic import benchmark_ensemble

K = 10
DISK = Topology(kind="disk")
OBJECTS = {"plants": 22_632, "census_income": 238_713}
NODES = (100, 400)
# Both ends first and then the gaps, so that a run cut short still spans the axis.
NOISES = (0.25, 0.7, 0.5, 0.4, 0.6, 0.3, 0.35, 0.45, 0.55, 0.65)
ROOT = Path(__file__).parent.parent


class Case(NamedTuple):
    data: str
    objects: int
    nodes: int
    noise: float
    repeat: int

    @property
    def seed(self) -> int:
        """Each repeat of each noise level has its own ensemble, places and candidates."""
        return 100 * self.repeat + round(100 * self.noise)


# The error and the bytes, where the series has them.
Measurement = tuple[float | None, int | None]
COLUMNS = [*Case._fields, "series", "error", "bytes"]


@cache
def truth_of(folder: Path, data: str, n_objects: int) -> Clustering:
    """k-means on the table's first rows. Plants' flags are used as they are, and the census is standardised."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import scale

    table = pd.read_csv(folder / f"{data}.csv.gz", nrows=n_objects).drop(columns=["name", "class"], errors="ignore")
    features = table.to_numpy(float)
    return canonical(KMeans(K, random_state=0).fit_predict(features if data == "plants" else scale(features)), None)


def simulated(method: str, factor: int | None, ensemble: Ensemble, truth: Clustering, seed: int) -> Measurement:
    dimensions = factor and default_dimensions(K, len(ensemble.names), factor)
    outcome = run_simulated(ensemble.holdings(), Options(k=K, method=method, seed=seed, dimensions=dimensions), DISK)
    assert outcome.traffic is not None
    return score(canonical(outcome.labels, None), truth).error, outcome.traffic.total_bytes


def published_cut(ensemble: Ensemble, truth: Clustering, seed: int) -> Measurement:
    """MCLA with only the balance that Strehl and Ghosh's code uses. Its bytes are those of `mcla`."""
    return score(balanced_cuts(ensemble.clusterings, [1] * len(ensemble.names), K, seed)[0], truth).error, None


def forwarding(ensemble: Ensemble, truth: Clustering, seed: int) -> Measurement:
    return None, forwarding_traffic(ensemble.holdings(), plan(DISK, ensemble.names, seed)).total_bytes


SERIES: dict[str, Callable[[Ensemble, Clustering, int], Measurement]] = {
    "vote": partial(simulated, "vote", None),
    "geometric": partial(simulated, "geometric", None),
    **{f"projected {factor}": partial(simulated, "projected", factor) for factor in (8, 6, 4)},
    "mcla": partial(simulated, "mcla", None),
    "mcla-aggregated": partial(simulated, "mcla-aggregated", None),
    "mcla, published cut": published_cut,
    "forwarding": forwarding,
}


def cases(arguments: argparse.Namespace) -> Iterator[Case]:
    if arguments.quick:
        return (Case(data, 5_000, 30, noise, 0) for noise in NOISES[:3] for data in arguments.tables)
    sizes = {data: min(n_objects, arguments.objects) for data, n_objects in OBJECTS.items()}
    grid = itertools.product(range(arguments.repeats), NOISES, arguments.tables, arguments.nodes)
    return (Case(data, sizes[data], nodes, noise, repeat) for repeat, noise, data, nodes in grid)


def measure(arguments: argparse.Namespace, results: Path) -> None:
    """Add what is still missing to `results`."""
    lines = results.read_text().splitlines(keepends=True) if results.exists() else [",".join(COLUMNS) + "\n"]
    done = {tuple(row[:-2]) for row in csv.reader(lines)}
    wanted = list(itertools.product(cases(arguments), arguments.series))
    missing = [(case, series) for case, series in wanted if (*map(str, case), series) not in done]
    n_done = len(wanted) - len(missing)
    for case, group in itertools.groupby(missing, key=lambda pair: pair[0]):
        truth = truth_of(arguments.data, case.data, case.objects)
        ensemble, _ = benchmark_ensemble(case.objects, case.nodes, K, case.noise, case.seed, truth)
        for _, series in group:
            started = time.process_time()
            row = pd.DataFrame([[*case, series, *SERIES[series](ensemble, truth, case.seed)]])
            lines.append(row.to_csv(header=False, index=False))
            write_atomically(results, lines)
            n_done += 1
            where = f"{case.data}, {case.nodes} nodes, noise {case.noise}, repeat {case.repeat + 1}"
            print(f"[{n_done}/{len(wanted)}] {where}: {series}, {time.process_time() - started:.1f} s", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--data", type=Path, required=True, help="the folder with plants.csv.gz and census_income.csv.gz"
    )
    parser.add_argument("--quick", action="store_true", help="5,000 objects, 30 nodes, three noise levels, once")
    parser.add_argument("--repeats", type=int, default=10, help="0 only draws what has been measured")
    parser.add_argument(
        "--objects", type=int, default=max(OBJECTS.values()), help="take at most so many rows of a table"
    )
    parser.add_argument("--tables", nargs="+", choices=OBJECTS, default=list(OBJECTS))
    parser.add_argument("--nodes", nargs="+", type=int, default=NODES)
    parser.add_argument("--series", nargs="+", choices=SERIES, default=list(SERIES))
    parser.add_argument("--results", type=Path, help="keep measurements here, not in build/, and draw beside them")
    arguments = parser.parse_args()
    for data in arguments.tables:
        if not (arguments.data / f"{data}.csv.gz").is_file():
            parser.error(f"{arguments.data} has no {data}.csv.gz")
    results = arguments.results or ROOT / "build" / ("figure7-quick.csv" if arguments.quick else "figure7.csv")
    is_aside = arguments.quick or arguments.results
    image = results.with_suffix(".png") if is_aside else ROOT / "docs" / "images" / "figure7.png"
    for path in (results, image):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        measure(arguments, results)
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")
    if not results.exists():
        parser.error(f"nothing has been measured into {results}")
    measured = pd.read_csv(results)
    measured["bits"] = 8 * measured["bytes"] / (measured["objects"] * measured["nodes"])
    draw(measured, image)
    by_noise = measured.groupby(["data", "nodes", "series", "noise"])[["error", "bits"]].mean()
    print(by_noise.groupby(level=[0, 1, 2]).agg(["min", "mean", "max"]).round(4).to_string(), f"\nDrew {image}")


if __name__ == "__main__":
    main()
