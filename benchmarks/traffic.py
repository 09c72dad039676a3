"""The bytes of a run on the paper's disk graphs, beside forwarding every node's packed labels up the same tree."""

import argparse
import itertools

import numpy as np

from benchmarks.cases import N_OBJECTS, scored
from treevote.choices import TREE_SHAPES
from treevote.coordinator.topology.plan import Topology, plan
from treevote.protocol.job import Options
from treevote.simulation.fleet import run_simulated
from treevote.simulation.forwarding import forwarding_traffic
from treevote.simulation.synthetic import benchmark_ensemble

COLUMNS = {
    "Bits per object per link": "{:.2f}",
    "Forwarding": "{:.1f}",
    "Busiest node, kB": "{:,.0f}",
    "Votes per object": "{:.1f}",
    "Error": "{:.3%}",
}


def measure(n_objects: int, n_nodes: int, noise: float, topology: Topology, seed: int) -> list[float]:
    """A figure for each of `COLUMNS`."""
    ensemble, truth = benchmark_ensemble(n_objects, n_nodes, 10, noise, seed)
    holdings = ensemble.holdings()
    outcome = run_simulated(holdings, Options(k=10, seed=seed), topology)
    assert outcome.traffic is not None
    forwarded = forwarding_traffic(holdings, plan(topology, list(holdings), seed))
    return [
        *(8 * each.total_bytes / (n_objects * n_nodes) for each in (outcome.traffic, forwarded)),
        outcome.traffic.busiest_node_bytes / 1e3,
        outcome.tally.votes.sum() / n_objects,
        scored(outcome.labels, truth.labels - 1).error,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1_000)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 400, 1_000])
    parser.add_argument("--noise", type=float, nargs="+", default=[0.25, 0.5])
    parser.add_argument("--objects", type=int, default=N_OBJECTS)
    parser.add_argument("--topology", choices=TREE_SHAPES, default="disk")
    args = parser.parse_args()
    topology, seeds = Topology(kind=args.topology), range(args.first_seed, args.first_seed + args.seeds)
    print(f"Mean (worst)\n\n| Nodes | Noise | {' | '.join(COLUMNS)} |\n|{'--:|' * (len(COLUMNS) + 2)}")
    for n_nodes, noise in itertools.product(args.nodes, args.noise):
        rows = np.array([measure(args.objects, n_nodes, noise, topology, seed) for seed in seeds])
        figures = zip(COLUMNS.values(), rows.mean(axis=0), rows.max(axis=0), strict=True)
        cells = [f"{form.format(mean)} ({form.format(worst)})" for form, mean, worst in figures]
        print(f"| {n_nodes:,} | {noise} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
