"""Time, memory and bytes per link of `treevote simulate` as nodes and objects grow, beside plain forwarding.

uv run python -m benchmarks.scale
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from treevote.choices import TREE_SHAPES
from treevote.coordinator.topology.plan import Topology, plan
from treevote.simulation.forwarding import forwarding_traffic
from treevote.simulation.synthetic import benchmark_ensemble

SIZES = ["100x22632", "1000x22632", "10000x22632", "100x5000000"]
K, NOISE = 10, 0.25
MAX_SECONDS, MAX_BYTES = 300, 4e9


def simulate(n_nodes: int, n_objects: int, kind: str) -> tuple[dict, float, float, int]:
    """The command's summary, its seconds on the clock and of processor time, and its peak memory in bytes."""
    options = {"nodes": n_nodes, "objects": n_objects, "k": K, "noise": NOISE, "topology": kind}
    command = [Path(sys.executable).with_name("treevote"), "simulate", "--synthetic", "--json"]
    started = time.perf_counter()
    with subprocess.Popen([*command, *(f"--{k}={v}" for k, v in options.items())], stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("The simulation failed.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return json.loads(printed), time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", default=SIZES, metavar="NODESxOBJECTS")
    parser.add_argument("--topology", choices=TREE_SHAPES, default="fanout")
    arguments = parser.parse_args()
    sizes = [tuple(map(int, size.split("x"))) for size in arguments.sizes]
    # A child's peak starts from this process's, so every child runs before an ensemble is made here.
    runs = [simulate(n_nodes, n_objects, arguments.topology) for n_nodes, n_objects in sizes]
    print("| Nodes | Objects | Clock | Processor | Memory | Error | Bits per object per link | Forwarding |")
    print("|---:" * 8 + "|")
    for (n_nodes, n_objects), (summary, seconds, processor_s, peak_bytes) in zip(sizes, runs, strict=True):
        holdings = benchmark_ensemble(n_objects, n_nodes, K, NOISE, 0)[0].holdings()
        forwarded = forwarding_traffic(holdings, plan(Topology(kind=arguments.topology), holdings, 0)).total_bytes
        bits, forwarded_bits = (8 * size / (n_nodes * n_objects) for size in (summary["bytes"]["total"], forwarded))
        print(
            f"| {n_nodes:,} | {n_objects:,} | {seconds:.0f} s | {processor_s:.0f} s | {peak_bytes / 1e9:.2f} GB "
            f"| {summary['truth']['error']:.2%} | {bits:.1f} | {forwarded_bits:.1f} |"
        )
    if any(seconds > MAX_SECONDS or peak_bytes > MAX_BYTES for _, seconds, _, peak_bytes in runs):
        sys.exit(f"A simulation took more than {MAX_SECONDS} s or {MAX_BYTES / 1e9:g} GB.")


if __name__ == "__main__":
    main()
