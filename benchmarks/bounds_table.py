"""Rebuild the table of Jiang and Abdala's slides, "Exploring the Performance Limit of Cluster Ensemble Techniques".

Run `uv run python -m benchmarks.bounds_table --data DIR`, where DIR/uci holds the nine UCI sets as CSV files with
a `class` column. The slides do not give their ensembles, so patterns can be compared and digits cannot. It exits
with 1 if `median` is above another method anywhere.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from treevote.ensemble.certificates.bounds import linear_program_bound
from treevote.ensemble.certificates.certificate import Certificate
from treevote.ensemble.clustering import Array
from treevote.ensemble.distances.metrics import METRICS
from treevote.ensemble.distances.pairwise import distance_matrix
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.labels import to_clustering
from treevote.protocol.job import Options
from treevote.protocol.run import run_ensemble

N_NODES = 30
METHODS = ("eac", "random-walk", "median")
# The random walker's gaps in per cent, as the slides print them.
PRINTED = pd.DataFrame.from_dict(
    {
        "Iris": (13.8, 5.2, 10.5),
        "Wine": (10.0, 4.5, 5.8),
        "Breast": (27.7, 23.9, 24.0),
        "Optic": (44.0, 50.9, 57.7),
        "Soy": (36.9, 52.0, 49.3),
        "Glass": (41.1, 45.9, 49.3),
        "Haberman": (1.5, 0.7, 0.6),
        "Mammo": (0.0, 0.0, 0.0),
        "Yeast": (38.2, 67.5, 53.4),
        "2D2K": (0.0, 0.0, 0.0),
        "8D5K": (5.9, 15.0, 11.3),
    },
    orient="index",
    columns=["vi", "van-dongen", "mirkin"],
)


def data_set(data: Path, name: str, seed: int) -> tuple[Array, int]:
    """Unscaled features, and the number of classes."""
    if name == "2D2K":
        return make_blobs(1000, centers=[[0, 0], [3, 0]], random_state=seed)[0], 2
    if name == "8D5K":
        return make_blobs(1000, 8, centers=5, cluster_std=0.1, center_box=(0, 1), random_state=seed)[0], 5
    table = pd.read_csv(data / "uci" / f"{name.lower()}.csv")
    return table.drop(columns="class").to_numpy(float), table["class"].nunique()


def k_means_ensemble(features: Array, k: int, seed: int) -> Ensemble:
    """Runs of k-means, each from `k` random objects."""
    runs = [KMeans(k, init="random", n_init=1, random_state=seed * N_NODES + run) for run in range(N_NODES)]
    return Ensemble([str(run) for run in range(N_NODES)], [to_clustering(run.fit_predict(features)) for run in runs])


def certified(ensemble: Ensemble, k: int, method: str, metric: str) -> Certificate:
    certificate = run_ensemble(ensemble, Options(k=k, method=method, metric=metric, certify=True)).certificate
    assert certificate is not None
    return certificate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not (arguments.data / "uci").is_dir():
        parser.error(f"{arguments.data} has no folder uci.")
    sets = {name: data_set(arguments.data, name, arguments.seed) for name in PRINTED.index}
    ensembles = {name: (k_means_ensemble(features, k, arguments.seed), k) for name, (features, k) in sets.items()}

    n_above, gaps = 0, pd.DataFrame(np.nan, PRINTED.index, list(METRICS))
    for metric in METRICS:
        header = ["Set", "Program alone", "Bound", *(f"`{method}`" for method in METHODS), "Slides"]
        print(f"\n### `{metric}`\n\n| {' | '.join(header)} |\n|---" + "|--:" * (len(header) - 1) + "|")
        for name, (ensemble, k) in ensembles.items():
            _, walked, median = results = [certified(ensemble, k, method, metric) for method in METHODS]
            n_above += any(median.objective > result.objective for result in results)
            gaps.loc[name, metric] = walked.gap
            program = linear_program_bound(distance_matrix(ensemble.clusterings, METRICS[metric]), np.ones(N_NODES))
            row = [name, f"{float(program):,.0f}", f"{median.lower_bound:,.0f}"]
            row += [f"{result.objective:,.0f} ({result.gap:.1%})" for result in results]
            row.append(f"{PRINTED.loc[name, metric]}%" if metric in PRINTED else "")
            print(f"| {' | '.join(row)} |", flush=True)
    ranks = ", ".join(f"{metric} {gaps[metric].corr(PRINTED[metric], 'spearman'):.2f}" for metric in PRINTED)
    print(f"\nRank correlation of the random walker's gaps with the slides': {ranks}.")
    print(f"Cells where median is above another method: {n_above}.")
    sys.exit(n_above > 0)


if __name__ == "__main__":
    main()
