"""What following a log costs a node: time to read it, time for a second run, and memory with its child processes.

python -m benchmarks.logs [--days 365] [--window 5min]

The log has a row a second, with an ISO time and three readings. A real coordinator and a real node run on this
machine. Memory is the largest sum of the resident sizes of the node and its children, looked at every 10 ms.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

_TREEVOTE = [sys.executable, "-m", "treevote"]
_DAY_S, _REST_S = 86_400, 7


def append_rows(path: Path, first_s: int, stop_s: int) -> None:
    """Three states in turn, of two hours each."""
    seconds, rng = np.arange(first_s, stop_s), np.random.default_rng(first_s)
    readings = (rng.normal(0, 0.5, (3, len(seconds))) + np.outer([2, 5, 40], seconds // 7_200 % 3 + 9)).round(2)
    table = pa.table([(1_735_689_600 + seconds).astype("M8[s]"), *readings], ["time", "temp", "humidity", "lux"])
    with path.open("ab") as file:
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not first_s))


def family(pid: int) -> list[int]:
    found = [pid]
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            found += map(int, (task / "children").read_text().split())
    return found


def resident_mb(pid: int) -> float:
    """A child shares its parent's memory until it starts its own program, and is not counted twice meanwhile."""
    total, command = 0, Path(f"/proc/{pid}/cmdline").read_bytes()
    for each in family(pid):
        with suppress(OSError):
            if each == pid or Path(f"/proc/{each}/cmdline").read_bytes() != command:
                total += int(Path(f"/proc/{each}/statm").read_text().split()[1])
    return total * os.sysconf("SC_PAGE_SIZE") / 1e6


def cpu_s(pid: int) -> float:
    """Of the process and its children, living or ended."""
    ticks = 0
    for each in family(pid):
        with suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--window", default="5min")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log, stop_s = folder / "log.csv", arguments.days * _DAY_S
        for day_s in range(0, stop_s, _DAY_S):
            append_rows(log, day_s, day_s + _DAY_S)
        print(f"{stop_s:,} rows, {log.stat().st_size / 1e6:,.0f} MB, windows of {arguments.window}")

        def start(*words: str) -> subprocess.Popen[bytes]:
            process = stack.enter_context(subprocess.Popen([*_TREEVOTE, *words], cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.terminate)
            return process

        start("coordinator", "--state", "hub", "--listen", "127.0.0.1:0")
        while not (folder / "hub" / "join.token").exists():
            time.sleep(0.1)
        node = start("node", "--state", "pi", "--name", "pi", "--join-file", "hub/join.token", "--features", "log.csv")
        sizes_mb, done = [0.0], threading.Event()

        def watch() -> None:
            while not done.wait(0.01):
                sizes_mb.append(resident_mb(node.pid))

        watcher = threading.Thread(target=watch)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(done.set)
        run = [*_TREEVOTE, "run", "--state", "hub", "--window", arguments.window, "--k", "3", "--wait-for", "1"]
        spent_s = 0.0
        for name in ("Start and first run", "Second run, an hour's rows later"):
            began_s = time.perf_counter()
            subprocess.run([*run, "--timeout", "900"], cwd=folder, check=True, capture_output=True)
            wall_s, total_s = time.perf_counter() - began_s, cpu_s(node.pid)
            print(f"{name}: {wall_s:.1f} s, {total_s - spent_s:.2f} s of the node's CPU, peak {max(sizes_mb):.0f} MB")
            spent_s, sizes_mb[:] = total_s, [0.0]
            time.sleep(_REST_S)
            print(f"  at rest afterwards: {resident_mb(node.pid):.0f} MB")
            append_rows(log, stop_s, stop_s := stop_s + 3_600)


if __name__ == "__main__":
    main()
