"""What a node costs between runs, counted at its network interface: idle, and while it labels windows live.

sudo uv run python -m benchmarks.idle [--minutes 60] [--live]

Each daemon is a `treevote` process in a network namespace of its own, and each node follows a growing log.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.daemons import memory_mb
from benchmarks.namespaces import Lab, can_make_labs, new_lab

NODES = {
    "open": "Open port",
    "closed": "Closed port",
    "inside": "Behind NAT",
    "far": "Behind a gateway",
    "two": "Behind two gateways",
}
WINDOW_S, ROW_S, HISTORY_S, STATE_S = 30, 5, 86_400, 1_800
SETTLE_S = 10
TREEVOTE = (sys.executable, "-m", "treevote")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="How long to count for.")
    parser.add_argument("--live", action="store_true", help=f"Label {WINDOW_S} s windows meanwhile.")
    options = parser.parse_args()
    if not can_make_labs():
        sys.exit("This needs root, iproute2 and nftables.")
    with tempfile.TemporaryDirectory() as name, new_lab() as lab, ExitStack() as stack:
        folder, written = Path(name), int(time.time())
        _log(folder, range(written - HISTORY_S, written, ROW_S))
        processes = _start(lab, folder, stack)
        run = "run", "--state=hub", f"--wait-for={len(NODES)}", "--k=3", f"--window={WINDOW_S}s", "--json"
        command = lab.command("hub", *TREEVOTE, *run, *["--live"] * options.live)
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        time.sleep(SETTLE_S)

        started = time.monotonic()
        first = last = {node: lab.traffic(node) for node in NODES}
        busy = {node: [] for node in NODES}  # the times at which its counters had moved
        while (elapsed_s := time.monotonic() - started) < 60 * options.minutes:
            time.sleep(ROW_S)
            _log(folder, due := range(written, int(time.time()), ROW_S))
            written += ROW_S * len(due)
            before, last = last, {node: lab.traffic(node) for node in NODES}
            for node in NODES:
                busy[node] += [elapsed_s] * (last[node] != before[node])

        print("| Node | kB an hour | Packets an hour | Bytes a window | Time in quiet of a minute or more | Memory |")
        print("|---|--:|--:|--:|--:|--:|")
        for node, title in NODES.items():
            n_bytes, n_packets = np.subtract(last[node], first[node]) * 3600 / elapsed_s
            stretches_s = np.diff([0, *busy[node], elapsed_s]) - ROW_S
            cells = [
                f"{n_bytes / 1000:.1f}",
                f"{n_packets:.0f}",
                f"{n_bytes * WINDOW_S / 3600:.0f}" if options.live else "",
                f"{stretches_s[stretches_s >= 60].sum() / elapsed_s:.0%}",
                f"{memory_mb(processes[node].pid):.0f} MB",
            ]
            print(f"| {title} | {' | '.join(cells)} |")


def _start(lab: Lab, folder: Path, stack: ExitStack) -> dict[str, subprocess.Popen[bytes]]:
    lab.network("hub", "open", "closed", "router", "gateway", "spare")
    lab.close_ports("closed")
    lab.behind_router("router", "inside")
    ways = lab.network("gateway", "spare", "far", "two")
    words = {node: ["node", f"--features={node}.csv"] for node in NODES}
    words |= {node: ["node", "--relay", f"--gateway={ways[node]}"] for node in ("gateway", "spare")}
    words["far"].append(f"--coordinator={ways['gateway']}")
    words["two"].append(f"--coordinator={ways['gateway']},{ways['spare']}")
    words = {node: [*each, f"--name={node}", "--join-file=hub/join.token"] for node, each in words.items()}
    processes = {}
    for machine, each in ({"hub": ["coordinator"]} | words).items():
        with (folder / f"{machine}.log").open("w") as log:
            command = lab.command(machine, *TREEVOTE, *each, f"--state={machine}")
            processes[machine] = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=log))
        stack.callback(processes[machine].terminate)
    return processes


def _log(folder: Path, times_s: Iterable[int]) -> None:
    """Three states take turns, and each node sees them through its own noise."""
    chance = np.random.default_rng()
    for node in NODES:
        with (folder / f"{node}.csv").open("a") as file:
            if not file.tell():
                file.write("time,warmth,damp\n")
            for time_s in times_s:
                warmth, damp = 3 * (time_s // STATE_S % 3) + chance.normal(size=2)
                file.write(f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%dT%H:%M:%SZ},{warmth:.2f},{damp:.2f}\n")


if __name__ == "__main__":
    main()
