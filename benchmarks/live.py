"""Live labelling with real processes: how soon a window is stored, and what it costs. Then states over hourly runs."""

import argparse
import asyncio
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from treevote.coordinator.events import Event, WindowDecided
from treevote.coordinator.live.known_states import with_known_states
from treevote.coordinator.state import TOKEN_FILE, open_coordinator
from treevote.coordinator.status import RunRequest
from treevote.coordinator.store.store import Store
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.windows import window_ids, window_numbers
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.local.live_demo import SCENES, Logger
from treevote.progress import ignore
from treevote.protocol.job import Options, Period
from treevote.protocol.query import NodeContext
from treevote.protocol.run import run
from treevote.protocol.tree import Tree, run_in_process
from treevote.views.holding import holding_of
from treevote.wire.address import ANY_PORT, LOOPBACK, Address

WINDOW_MS = 2_000
NODES = ("ceiling", "desk", "vent")


async def follow(folder: Path, n_windows: int, deliver: bool) -> None:
    async with AsyncExitStack() as stack:
        state = folder / "fleet"
        coordinator = await stack.enter_async_context(open_coordinator(state, Address(LOOPBACK, ANY_PORT)))
        for name in NODES:
            stack.callback(asyncio.create_task(Logger(folder / f"{name}.csv", name).serve()).cancel)
            options = f"--state {name} --name {name} --join-file {state / TOKEN_FILE} --listen {LOOPBACK}:0"
            command = f"-m treevote node {options} --features {name}.csv".split()
            node = await asyncio.create_subprocess_exec(
                sys.executable, *command, cwd=folder, stderr=asyncio.subprocess.DEVNULL
            )
            stack.push_async_callback(node.wait)
            stack.callback(node.terminate)
        asked = Options(k=len(SCENES), period=Period(WINDOW_MS), deliver=deliver)
        await coordinator.service.queue.stored_run(RunRequest(asked, Topology(), len(NODES), live=True), ignore)
        await asyncio.sleep(3)
        delays_s: asyncio.Queue[float] = asyncio.Queue()

        def hear(event: Event) -> None:
            if isinstance(event, WindowDecided) and event.is_current:
                delays_s.put_nowait(time.time() - (event.window.start_ms + WINDOW_MS) / 1000)

        def sent_bytes() -> int:
            return sum(
                each.link.sent_bytes + each.link.received_bytes for each in coordinator.roster.online if each.link
            )

        coordinator.service.events.subscribe(hear)
        await delays_s.get()
        before = sent_bytes()
        seen = [await delays_s.get() for _ in range(n_windows)]
        print(
            f"{'With' if deliver else 'Without'} --deliver: stored {np.median(seen):.2f} s after its end "
            f"(at most {max(seen):.2f}), {(sent_bytes() - before) / n_windows / len(NODES):.0f} bytes a link"
        )


def replay(logs: list[Path], every_h: int, k: int = 4) -> None:
    """A run on all that the logs held at the end of each hour, with and without the timeline to go by."""
    period = Period(300_000)
    views = [read_view(log, ReadOptions(), LogOptions(timezone="UTC"), period) for log in logs]
    numbers = [window_numbers(view.ids, period.window_ms) for view in views if view.ids]
    request = RunRequest(Options(k=k, period=period), Topology())
    swaps, n_runs, earlier = Counter[str](), 0, dict[str, np.ndarray]()
    with closing(Store()) as store:
        for stop in 12 * np.unique(numbers[0] // 12)[1::every_h] + 12:
            contexts = []
            for view, own in zip(views, numbers, strict=True):
                values, ids = view.values[own < stop], window_ids(own[own < stop], period.window_ms)
                holding = holding_of(
                    replace(view, values=values, ids=ids), "auto", None, request.options.snapshot_request
                )
                contexts.append(NodeContext(len(contexts), holding))
            options = msgspec.structs.replace(with_known_states(request, store.timeline).options, exact=True)
            outcome = run_in_process(run(Tree([log.name for log in logs]), options), contexts)
            store.finish_run(store.begin_run("vote"), outcome)
            by_size = np.argsort(np.argsort([-size for size in outcome.sizes], kind="stable"))
            now = {"kept": outcome.labels, "largest first": by_size[np.searchsorted(outcome.clusters, outcome.labels)]}
            swaps.update({name: has_swap(before, now[name][: len(before)]) for name, before in earlier.items()})
            earlier, n_runs = now, n_runs + 1
        n_new = len(store.timeline.states(retired_too=True)) - k
    print(f"Runs of {n_runs} in which a state changed its number: {dict(swaps)}. {n_new} new states appeared.")


def has_swap(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two clusters that are most of each other, and so the same state, have different numbers."""
    pairs, sizes_before, sizes_after = Counter(zip(before, after, strict=True)), Counter(before), Counter(after)
    return any(old != new and 2 * n > max(sizes_before[old], sizes_after[new]) for (old, new), n in pairs.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds logs/room")
    parser.add_argument("--windows", type=int, default=15)
    parser.add_argument("--every", type=int, default=1, help="the hours between replayed runs")
    args = parser.parse_args()
    for deliver in (False, True) if args.windows else ():
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(follow(Path(folder), args.windows, deliver))
    if args.data:
        replay(sorted((args.data / "logs/room/nodes").iterdir()), args.every)


if __name__ == "__main__":
    main()
