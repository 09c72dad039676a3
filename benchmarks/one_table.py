"""One table alone: the choice of k, the test for structure, and the time beside ConsensusClusterPlus."""

import argparse
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import treevote
from treevote.ensemble.clustering import Array

PARTS = ("k", "noise", "time")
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


def choice_of_k(n_tables: int) -> None:
    random, wrong = np.random.default_rng(0), []
    for k in range(2, 11):
        for n_features in (2, 5, 20)[:n_tables]:
            result = treevote.cluster(separated_blobs(random, random.integers(30, 90, k), n_features)[0])
            wrong += [(k, n_features, result.k)] * (result.k != k or not result.structure)
    print(f"2 to 10 blobs: {9 * n_tables - len(wrong)} of {9 * n_tables} right. (k, features, chosen): {wrong}")


def noise(n_tables: int) -> None:
    random = np.random.default_rng(0)
    for name, draw in (("Gaussian", random.standard_normal), ("uniform", random.random)):
        found = 0
        for table in range(n_tables):
            n_features = int(random.choice([2, 3, 5, 10, 30]))
            mixing = random.standard_normal((n_features, n_features)) if table % 2 else np.eye(n_features)
            found += treevote.cluster(draw((random.choice([60, 200, 1_000]), n_features)) @ mixing, 2).structure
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
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    if "k" in parts:
        choice_of_k(1 if arguments.quick else 3)
    if "noise" in parts:
        noise(4 if arguments.quick else 40)
    if "time" in parts:
        against_the_peer(300 if arguments.quick else 2_000)


if __name__ == "__main__":
    main()
