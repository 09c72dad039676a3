"""Whether `median` has the lowest matching objective, against each rival at that rival's own number of clusters.

Run `uv run python -m benchmarks.median [--data DIR]`. It exits with 1 if any rival is lower.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from treevote.ensemble.clustering import Clustering
from treevote.ensemble.distances.metrics import METRICS
from treevote.ensemble.distances.pairwise import distance_matrix, distances_to
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.labels import to_clustering
from treevote.protocol.job import Options
from treevote.protocol.run import run_ensemble
from treevote.simulation.synthetic import benchmark_ensemble


def cases(data: Path | None, n_objects: int, seed: int) -> Iterator[tuple[str, Ensemble, int]]:
    """Each ensemble with its name and true number of clusters."""
    for noise in (0.25, 0.5, 0.7):
        yield f"benchmark e={noise}", benchmark_ensemble(n_objects, 100, 10, noise, seed)[0], 10
    if data is None:
        print("Skipping the real ensembles: give --data, a folder that holds clue/ and lwea_pools/.", file=sys.stderr)
        return
    for name in ("kinship82", "cassini_kmeans"):
        yield name, _ensemble(pd.read_csv(data / "clue" / f"{name}.csv").filter(regex=r"^c\d")), 3
    for path in sorted((data / "lwea_pools").glob("*.csv.gz")):
        pool = pd.read_csv(path)
        k = pool.pop("class").nunique()
        yield path.name.removesuffix(".csv.gz"), _ensemble(pool.sample(10, axis=1, random_state=seed)), k


def rivals(ensemble: Ensemble, k: int, seed: int, clue_methods: list[str]) -> Iterator[tuple[str, Clustering]]:
    yield "vote", _consensus(ensemble, Options(k=k, seed=seed))
    yield "geometric", _consensus(ensemble, Options(method="geometric", seed=seed))
    best_node = distance_matrix(ensemble.clusterings, METRICS["matching"]).sum(axis=1).argmin()
    yield "best node", ensemble.clusterings[best_node]
    labels = np.stack([each.labels for each in ensemble.clusterings])
    if result := peers.graph_tool(labels, k, seed):
        yield "graph-tool", to_clustering(result.labels)
    for method in clue_methods:
        if result := peers.clue(labels, k, seed, method):
            yield f"clue {method}", to_clustering(result.labels)


def compare(name: str, ensemble: Ensemble, k: int, seed: int, clue_methods: list[str]) -> int:
    """Print a row for each rival, and return how many were lower than `median`."""

    @cache
    def median(n_clusters: int) -> tuple[int | float | None, float]:
        outcome = run_ensemble(ensemble, Options(k=n_clusters, method="median", seed=seed))
        return outcome.objective, outcome.seconds

    n_lower = 0
    for rival, consensus in rivals(ensemble, k, seed, clue_methods):
        theirs = int(distances_to(consensus, ensemble.clusterings, METRICS["matching"]).sum())
        ours, seconds = median(consensus.n_clusters)
        n_lower += theirs < ours
        row = [name, rival, consensus.n_clusters, f"{theirs:,}", f"{ours:,}", f"{ours / theirs - 1:+.3%}"]
        print("|", " | ".join(map(str, row)), f"| {seconds:.1f} |", flush=True)
    return n_lower


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--objects", type=int, default=22_632, help="in the benchmark ensemble")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--clue", nargs="*", default=["DWH", "SE", "HE", "HM"], metavar="METHOD")
    arguments = parser.parse_args()
    print("| Ensemble | Rival | k | Its objective | median's | Change | median's seconds |\n" + "|---" * 7 + "|")
    ensembles = cases(arguments.data, arguments.objects, arguments.seed)
    n_lower = sum(compare(*case, arguments.seed, arguments.clue) for case in ensembles)
    print(f"\nRivals lower than median: {n_lower}.")
    sys.exit(n_lower > 0)


def _ensemble(table: pd.DataFrame) -> Ensemble:
    return Ensemble(list(table), [to_clustering(table[name]) for name in table])


def _consensus(ensemble: Ensemble, options: Options) -> Clustering:
    return to_clustering(run_ensemble(ensemble, options).labels)


if __name__ == "__main__":
    main()
