"""What a log costs: `cluster` beside pyarrow's reader, a node's runs and memory, and following a waveform live.

python -m benchmarks.logs [--days 365] [--window 5min] [--part cluster|node|waveform]

The log has a row a second, with an ISO time and three readings. A real coordinator and a real node run on this
machine. Memory is the largest sum of the resident sizes of the node and its children, looked at every 10 ms.
The waveform is three channels at 1 kHz, written ten times a second and labelled in windows of a second.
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


def append_waveform(path: Path, first_ms: int, stop_ms: int) -> None:
    """Three pitches in turn, of ten seconds each."""
    times, rng = np.arange(first_ms, stop_ms), np.random.default_rng(first_ms)
    waves = np.sin(np.outer([1, 2, 3], times % 10_000 * (1 + times // 10_000 % 3) / 20))
    table = pa.table([times, *(waves + rng.normal(0, 0.2, waves.shape)).round(3)], ["time", "x", "y", "z"])
    with path.open("ab") as file:
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not file.tell()))


def start_fleet(stack: ExitStack, folder: Path) -> int:
    """The process id of its one node."""

    def start(*words: str) -> subprocess.Popen[bytes]:
        process = stack.enter_context(subprocess.Popen([*_TREEVOTE, *words], cwd=folder, stderr=subprocess.DEVNULL))
        stack.callback(process.terminate)
        return process

    start("coordinator", "--state", "hub", "--listen", "127.0.0.1:0")
    while not (folder / "hub" / "join.token").exists():
        time.sleep(0.1)
    return start("node", "--state", "pi", "--name", "pi", "--join-file", "hub/join.token", "--features", "log.csv").pid


def run(folder: Path, window: str, *more: str) -> None:
    words = ["run", "--state", "hub", "--window", window, "--k", "3", "--wait-for", "1", "--timeout", "900", *more]
    subprocess.run([*_TREEVOTE, *words], cwd=folder, check=True, capture_output=True)


def time_cluster(log: Path, window: str) -> None:
    began_s = time.process_time()
    for _ in pyarrow.csv.open_csv(log, pyarrow.csv.ReadOptions(use_threads=False)):
        pass
    arrow_s = time.process_time() - began_s
    words = [*_TREEVOTE, "cluster", str(log), "--window", window, "--k", "3"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    own_s, peak_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1_024 / 1e6
    print(f"pyarrow.csv on one thread: {arrow_s:.1f} s of CPU")
    print(f"cluster (status {status}): {own_s:.1f} s, {own_s / arrow_s:.1f} times that, peak {peak_mb:.0f} MB")


def time_node(stack: ExitStack, log: Path, window: str, stop_s: int) -> None:
    pid, sizes_mb, done = start_fleet(stack, log.parent), [0.0], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            sizes_mb.append(resident_mb(pid))

    watcher = threading.Thread(target=watch)
    watcher.start()
    stack.callback(watcher.join)
    stack.callback(done.set)
    spent_s = 0.0
    for name in ("Start and first run", "Second run, an hour's rows later"):
        began_s = time.perf_counter()
        run(log.parent, window)
        wall_s, total_s = time.perf_counter() - began_s, cpu_s(pid)
        print(f"{name}: {wall_s:.1f} s, {total_s - spent_s:.2f} s of the node's CPU, peak {max(sizes_mb):.0f} MB")
        spent_s, sizes_mb[:] = total_s, [0.0]
        time.sleep(_REST_S)
        print(f"  at rest afterwards: {resident_mb(pid):.0f} MB")
        append_rows(log, stop_s, stop_s := stop_s + 3_600)


def time_waveform(stack: ExitStack, log: Path) -> None:
    written_ms = time.time_ns() // 10**6
    append_waveform(log, written_ms - 300_000, written_ms)
    pid = start_fleet(stack, log.parent)
    run(log.parent, "1s", "--live")
    for length_s in (5, 30):  # the first stretch lets the node catch up
        began_s, spent_s = time.monotonic(), cpu_s(pid)
        while time.monotonic() < began_s + length_s:
            time.sleep(0.1)
            append_waveform(log, written_ms, written_ms := time.time_ns() // 10**6)
    share = (cpu_s(pid) - spent_s) / (time.monotonic() - began_s)
    timeline = subprocess.check_output([*_TREEVOTE, "timeline", "--state", "hub", "--since", "30s"], cwd=log.parent)
    print(f"Following the waveform: {share:.1%} of a core, {resident_mb(pid):.0f} MB\n{timeline.decode()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--window", default="5min")
    parser.add_argument("--part", action="append", choices=["cluster", "node", "waveform"])
    arguments = parser.parse_args()
    parts, stop_s = arguments.part or ["cluster", "node"], arguments.days * _DAY_S
    with ExitStack() as stack:
        log = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "log.csv"
        if "waveform" in parts:
            time_waveform(stack, log)
            return
        for day_s in range(0, stop_s, _DAY_S):
            append_rows(log, day_s, day_s + _DAY_S)
        print(f"{stop_s:,} rows, {log.stat().st_size / 1e6:,.0f} MB, windows of {arguments.window}")
        if "cluster" in parts:
            time_cluster(log, arguments.window)
        if "node" in parts:
            time_node(stack, log, arguments.window, stop_s)


if __name__ == "__main__":
    main()
