"""One table alone: its accuracy beside other methods, the choice of k, the test for structure, and the time.

`--data` names a folder with `tables/*.csv.gz`, each with a `class` column. Genie needs `genieclust`, and the time of
ConsensusClusterPlus needs `Rscript`.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import treevote
from treevote.ensemble.clustering import Array

PARTS = ("accuracy", "peers", "k", "noise", "time", "scale")
LUMPS: dict[str, Callable[[np.random.Generator, tuple[int, int]], Array]] = {
    "Gaussian": lambda random, shape: random.standard_normal(shape),
    "uniform": lambda random, shape: random.random(shape),
    "exponential": lambda random, shape: random.exponential(1, shape),
    "lognormal": lambda random, shape: random.lognormal(0, 0.8, shape),
}
_PEER = """
x <- t(as.matrix(read.csv("table.csv")))
found <- ConsensusClusterPlus::ConsensusClusterPlus(
  x, maxK = 10, reps = 50, pItem = 0.8, clusterAlg = "km", distance = "euclidean", seed = 1, plot = "pdf")
"""


def separated_blobs(random: np.random.Generator, sizes: Array, n_features: int) -> tuple[Array, Array]:
    """Round clusters of these sizes with deviation 1, whose centres are at least 9 apart; and each row's cluster."""
    centres = np.empty((0, n_features))
    while len(centres) < len(sizes):
        centre = random.uniform(-1, 1, n_features) * 9 * len(sizes) ** (1 / n_features)
        if (np.linalg.norm(centres - centre, axis=1) >= 9).all():
            centres = np.vstack([centres, centre])
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return centres[truth] + random.standard_normal((len(truth), n_features)), truth


def spirals(random: np.random.Generator, n_objects: int) -> tuple[Array, Array]:
    """Two arms that wind round each other, and each row's arm."""
    arms, turns = np.arange(n_objects) % 2, np.sqrt(np.linspace(4, 120, n_objects))
    points = turns[:, None] * np.c_[np.cos(turns + np.pi * arms), np.sin(turns + np.pi * arms)]
    return points + 0.15 * random.standard_normal(points.shape), arms


def own_figures(values: Array, classes: Array, seed: int) -> dict[str, float]:
    """ARI with k and without, and how well confidence finds the objects outside their cluster's commonest class."""
    from sklearn.metrics import adjusted_rand_score, roc_auc_score

    given, chosen = (treevote.cluster(values, k, seed) for k in (classes.max() + 1, None))
    is_right = np.array([np.bincount(classes[given.labels == each]).argmax() for each in given.clusters])
    is_right = is_right[given.labels] == classes
    return {
        "treevote": adjusted_rand_score(classes, given.labels),
        "treevote without k": adjusted_rand_score(classes, chosen.labels),
        "AUROC of confidence": roc_auc_score(is_right, given.confidence) if (~is_right).sum() >= 5 else np.nan,
    }


def peer_figures(values: Array, classes: Array, seed: int) -> dict[str, float]:
    """Each peer's ARI, with its defaults, on columns of unit variance."""
    from sklearn import cluster, metrics, mixture, preprocessing

    k, points = classes.max() + 1, preprocessing.scale(np.where(np.isnan(values), np.nanmedian(values, axis=0), values))
    shape = "full" if len(points) > 5 * points.shape[1] else "diag"
    peers = {
        "k-means": cluster.KMeans(k, n_init=10, random_state=seed),
        "Gaussian mixture": mixture.GaussianMixture(k, covariance_type=shape, random_state=seed),
        "Ward": cluster.AgglomerativeClustering(k),
        "spectral": cluster.SpectralClustering(k, affinity="nearest_neighbors", random_state=seed),
        "HDBSCAN, without k": cluster.HDBSCAN(copy=True),
    }
    with suppress(ImportError):
        from genieclust import Genie

        peers["Genie"] = Genie(n_clusters=int(k))
    with warnings.catch_warnings(action="ignore"):
        return {name: metrics.adjusted_rand_score(classes, peer.fit_predict(points)) for name, peer in peers.items()}


def accuracy(data: Path, figures: Callable[[Array, Array, int], dict[str, float]], n_seeds: int) -> None:
    """Every third table by name was kept apart from tuning."""
    import pandas as pd

    rows = []
    for place, path in enumerate(sorted((data / "tables").iterdir())):
        table = pd.read_csv(path).dropna(subset="class")
        classes = pd.factorize(table.pop("class"))[0]
        for seed in range(n_seeds):
            rows.append({"seed": seed, "apart": place % 3 == 2, **figures(table.to_numpy(float), classes, seed)})
    board = pd.DataFrame(rows).set_index(["seed", "apart"])
    summary = board.groupby("seed").mean().agg(["mean", "min", "max"])
    summary.loc["kept apart"] = board.xs(True, level="apart").mean()
    print(summary.T.round(3).to_string())


def scale(sizes: list[int]) -> None:
    for size in sizes:
        table = separated_blobs(np.random.default_rng(0), np.full(5, size // 5), 10)[0]
        tracemalloc.start()
        started = time.process_time()
        treevote.cluster(table)
        seconds, peak_bytes = time.process_time() - started, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{size:,} by 10, without k: {seconds:.1f} s, {peak_bytes / 1e6:.0f} MB beyond the data")


def choice_of_k(n_tables: int) -> None:
    random, wrong = np.random.default_rng(0), []
    for k in range(2, 11):
        for n_features in (2, 5, 20)[:n_tables]:
            result = treevote.cluster(separated_blobs(random, random.integers(30, 90, k), n_features)[0])
            wrong += [(k, n_features, result.k)] * (result.k != k or not result.structure)
    print(f"2 to 10 blobs: {9 * n_tables - len(wrong)} of {9 * n_tables} right. (k, features, chosen): {wrong}")


def noise(n_tables: int) -> None:
    random = np.random.default_rng(0)
    for name, draw in LUMPS.items():
        found = 0
        for table in range(n_tables):
            n_features = int(random.choice([2, 3, 5, 10, 30]))
            mixing = random.standard_normal((n_features, n_features)) if table % 2 else np.eye(n_features)
            found += treevote.cluster(draw(random, (random.choice([60, 200, 1_000]), n_features)) @ mixing, 2).structure
        print(f"{name} noise: structure in {found} of {n_tables} tables")


def against_the_peer(n_objects: int) -> None:
    """Whole commands, in processor seconds."""
    commands = {"treevote": [sys.executable, "-m", "treevote", "cluster", "table.csv", "--report", "report.html"]}
    if rscript := shutil.which("Rscript"):
        commands["ConsensusClusterPlus"] = [rscript, "-e", _PEER]
    table = separated_blobs(np.random.default_rng(0), np.full(5, n_objects // 5), 10)[0]
    with TemporaryDirectory() as folder:
        np.savetxt(
            Path(folder, "table.csv"), table, "%.4f", ",", header=",".join(f"x{i}" for i in range(10)), comments=""
        )
        for name, command in commands.items():
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            print(
                f"{name}, {n_objects:,} objects: {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.1f} s"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Some of {', '.join(PARTS)}. By default, all.")
    parser.add_argument("--data", type=Path, help="Without it, `accuracy` and `peers` are left out.")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    for part, figures in (("accuracy", own_figures), ("peers", peer_figures)):
        if part in parts and arguments.data:
            accuracy(arguments.data, figures, 1 if arguments.quick else 5)
    if "scale" in parts:
        scale([20_000] if arguments.quick else [100_000, 300_000, 1_000_000])
    if "k" in parts:
        choice_of_k(1 if arguments.quick else 3)
    if "noise" in parts:
        noise(4 if arguments.quick else 40)
    if "time" in parts:
        against_the_peer(300 if arguments.quick else 2_000)


if __name__ == "__main__":
    main()
