"""The bytes of a run on the paper's disk graphs, beside forwarding every node's packed labels up the same tree."""

import argparse

import numpy as np

from benchmarks.cases import N_OBJECTS
from treevote.coordinator.topology.plan import Topology, plan
from treevote.protocol.job import Options
from treevote.protocol.outcome import Traffic
from treevote.simulation.fleet import run_simulated
from treevote.simulation.forwarding import forwarding_traffic
from treevote.simulation.synthetic import benchmark_ensemble


def forwarding_hops(traffic: Traffic) -> int:
    """How many links the nodes' labels would cross in all, on their way to the coordinator."""
    depths: dict[str | None, int] = {None: 0}
    for link in traffic.links:
        depths[link.node] = depths[link.parent] + 1
    return sum(depths.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1_000)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 400])
    parser.add_argument("--noise", type=float, nargs="+", default=[0.25, 0.5])
    args = parser.parse_args()
    topology = Topology(kind="disk")
    print("Bits per object per link: mean (worst)")
    for n_nodes in args.nodes:
        for noise in args.noise:
            rows = []
            for seed in range(args.first_seed, args.first_seed + args.seeds):
                holdings = benchmark_ensemble(N_OBJECTS, n_nodes, 10, noise, seed)[0].holdings()
                vote = run_simulated(holdings, Options(k=10, seed=seed), topology).traffic
                forwarded = forwarding_traffic(holdings, plan(topology, list(holdings), seed))
                assert vote is not None
                bits = [8 * each.total_bytes / (N_OBJECTS * n_nodes) for each in (vote, forwarded)]
                packed = 4 * forwarding_hops(vote) / n_nodes
                rows.append(
                    [
                        bits[0],
                        packed,
                        bits[0] / packed,
                        bits[1],
                        bits[0] / bits[1],
                        8 * max(link.size_bytes for link in vote.links) / N_OBJECTS,
                    ]
                )
            names = ("vote", "4-bit forwarding", "ratio", "compressed forwarding", "ratio", "vote's busiest link")
            figures = zip(names, np.mean(rows, axis=0), np.max(rows, axis=0), strict=True)
            print(f"{n_nodes} nodes, e = {noise}:", ", ".join("{} {:.2f} ({:.2f})".format(*each) for each in figures))


if __name__ == "__main__":
    main()
