"""Checks that `mcla` is no straw man, against the MCLA scores that Huang, Wang and Lai published for their pools.

uv run python -m benchmarks.mcla --data DIR
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from treevote.ensemble.distances.truth import score
from treevote.ensemble.labels import to_clustering
from treevote.ensemble.mcla import balanced_cuts, meta_cluster

N_NODES = 10


def measure(pool: pd.DataFrame, n_draws: int) -> dict[str, float]:
    """Mean NMI at the true k, over draws of ten clusterings from the pool."""
    truth = to_clustering(pool.pop("class"))
    scores = []
    for seed in range(n_draws):
        drawn = np.random.default_rng(seed).choice(pool.columns, N_NODES, replace=False)
        job = [to_clustering(pool[column]) for column in drawn], [1] * N_NODES, truth.n_clusters, seed
        scores.append([score(consensus, truth).nmi for consensus in (balanced_cuts(*job)[0], meta_cluster(*job))])
    return dict(zip(["published cut", "mcla"], np.mean(scores, axis=0), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds lwea_pools/")
    parser.add_argument("--draws", type=int, default=20)
    arguments = parser.parse_args()
    pools = arguments.data / "lwea_pools"
    published = pd.read_csv(pools / "published_scores.csv", dtype={"k": str}).query("k == 'true'")
    rows = {
        name: {"Huang et al.": nmi} | measure(pd.read_csv(pools / f"{name}.csv.gz"), arguments.draws)
        for name, nmi in zip(published["dataset"], published["MCLA"], strict=True)
    }
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
