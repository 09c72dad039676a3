"""How tight and how fast certificates are on the benchmark ensemble.

Run `uv run python -m benchmarks.certificates [--large]`. Gaps stand beside the linear program's alone, and times
beside the default method's, which makes the consensus.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from treevote.ensemble.certificates.bounds import linear_program_bound
from treevote.ensemble.certificates.certificate import certify
from treevote.ensemble.distances.metrics import METRICS
from treevote.ensemble.distances.pairwise import distance_matrix
from treevote.ensemble.labels import to_clustering
from treevote.protocol.job import Options
from treevote.protocol.run import run_ensemble
from treevote.simulation.synthetic import benchmark_ensemble

K = 10
SIZE, LARGE = (22_632, 100), (238_713, 400)


def print_gaps(n_seeds: int) -> None:
    print("| Noise | Mean gap | Largest gap | Mean gap of the program alone |\n|---|--:|--:|--:|")
    for noise in (0.05, 0.1, 0.15, 0.25, 0.4, 0.5, 0.6, 0.7):
        gaps, program_gaps = [], []
        for seed in range(n_seeds):
            ensemble, _ = benchmark_ensemble(*SIZE, K, noise, seed)
            certificate = run_ensemble(ensemble, Options(k=K, certify=True)).certificate
            assert certificate is not None
            matrix = distance_matrix(ensemble.clusterings, METRICS["matching"])
            gaps.append(certificate.gap)
            program_gaps.append(1 - float(linear_program_bound(matrix, np.ones(len(matrix)))) / certificate.objective)
        print(f"| {noise} | {np.mean(gaps):.1%} | {max(gaps):.1%} | {np.mean(program_gaps):.1%} |", flush=True)


def print_times(n_objects: int, n_nodes: int, n_repeats: int) -> None:
    ensemble, _ = benchmark_ensemble(n_objects, n_nodes, K, 0.5, seed=0)
    combine = partial(run_ensemble, ensemble, Options(k=K))
    consensus = to_clustering(combine().labels)
    combine_s = best_time_s(combine, n_repeats)
    print(f"\n{n_objects:,} objects × {n_nodes} nodes. The consensus takes {combine_s:.2f} s.\n")
    print("| Metric | Certificate, seconds | Times the consensus |\n|---|--:|--:|")
    for metric in METRICS:
        certify_s = best_time_s(partial(certify, ensemble.clusterings, consensus, metric), n_repeats)
        print(f"| {metric} | {certify_s:.2f} | {certify_s / combine_s:.1f} |", flush=True)


def best_time_s(call: Callable[[], object], n_repeats: int) -> float:
    times_s = []
    for _ in range(n_repeats):
        start = time.process_time()
        call()
        times_s.append(time.process_time() - start)
    return min(times_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--large", action="store_true", help="also time {:,} objects × {} nodes".format(*LARGE))
    arguments = parser.parse_args()
    print_gaps(arguments.seeds)
    print_times(*SIZE, n_repeats=3)
    if arguments.large:
        print_times(*LARGE, n_repeats=1)


if __name__ == "__main__":
    main()
