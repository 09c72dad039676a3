"""Live labelling with real processes: how soon a window is stored, and what it costs. Then names over weekly runs."""

import argparse
import asyncio
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec import structs

from treevote.coordinator.events import Event, WindowDecided
from treevote.coordinator.state import TOKEN_FILE, open_coordinator
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.holdings import Holding
from treevote.ensemble.windows import window_ids, window_numbers
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.local.live_demo import SCENES, Logger
from treevote.progress import ignore
from treevote.protocol.job import Options, Period, SnapshotRequest
from treevote.protocol.timeline import Example
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.fleet import Fleet
from treevote.simulation.network import Network
from treevote.views.features import Features
from treevote.views.holding import holding_of
from treevote.wire.address import ANY_PORT, LOOPBACK, Address
from treevote.wire.messages import NameCluster, UseRun

_SETTLE_S = 3
ROOM_WINDOW_MS, WEEK_MS = 300_000, 7 * 86_400_000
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


@cache
def read(path: Path, period: Period, recipe: bytes) -> Features:
    return read_view(path, ReadOptions(), LogOptions(timezone="UTC"), period, recipe)


@dataclass
class GrowingLog:
    """A finished log, of which a node sees only what was written by `until_ms`."""

    path: Path
    until_ms: int
    newest_ms: int | None = None

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        assert request.period is not None
        period = structs.replace(request.period, until_ms=min(request.period.until_ms or self.until_ms, self.until_ms))
        return holding_of(read(self.path, period, b""), "auto", None, request)

    async def windows(self, window_ms: int, first: int, recipe: bytes) -> tuple[Features, int]:
        whole, stop = read(self.path, Period(window_ms), recipe), self.until_ms // window_ms
        assert whole.ids is not None
        numbers = window_numbers(whole.ids, window_ms)
        rows = slice(*np.searchsorted(numbers, [first, stop]))
        return replace(whole, values=whole.values[rows], ids=window_ids(numbers[rows], window_ms), notes=()), stop

    async def check(self, fresh: bool = False) -> str:
        return self.describe()

    def describe(self) -> str:
        return self.path.name


async def relearn(folder: Path, k: int | None, seed: int, weeks: int, is_taught: bool) -> None:
    """Name the states after two weeks of a room, then learn again each week: the second time with a node missing."""
    rows = pd.read_csv(folder / "truth.csv.gz", index_col=0, parse_dates=True)["class"]
    truth = rows.set_axis(rows.index.as_unit("ms").astype("int64"))
    # Weeks end on Mondays, and the Unix epoch was on a Thursday.
    ends_ms = (np.unique((truth.index - 4 * WEEK_MS // 7) // WEEK_MS)[1:] + 1) * WEEK_MS + 4 * WEEK_MS // 7
    logs = {path.name: GrowingLog(path, int(ends_ms[0])) for path in sorted((folder / "nodes").iterdir())}
    async with Fleet(Network(), logs) as fleet:

        async def learn(until_ms: int, examples: Sequence[Example] = ()) -> None:
            period = Period(ROOM_WINDOW_MS, until_ms - weeks * WEEK_MS if weeks else None)
            await fleet.run(
                RunRequest(Options(k=k, seed=seed, period=period), Topology(), live=True, examples=list(examples))
            )

        async def use(run: int) -> None:
            await fleet.ask(UseRun(run))
            await asyncio.sleep(_SETTLE_S)

        def accuracy(since_ms: int | None = None) -> pd.Series:
            """For each name, the F1 score of the stored windows that have it."""
            told = pd.Series({each.start_ms: each.name for each in fleet.store.timeline.between(since_ms)})
            told, known = told.align(truth, join="inner")
            return (2 * known[known == told].value_counts() / (known.value_counts() + told.value_counts())).fillna(0)

        await fleet.ready()
        known = truth[truth.index < ends_ms[0]].items() if is_taught else ()
        await learn(int(ends_ms[0]), [Example(name, at_ms, at_ms + ROOM_WINDOW_MS) for at_ms, name in known])
        timeline = fleet.store.timeline.between()
        for cluster, classes in truth.reindex(timeline.starts_ms).groupby(timeline.clusters):
            await fleet.ask(NameCluster(int(cluster), classes.mode().iloc[0]))
        names, falls, gains, later, n_held = set(fleet.store.timeline.states().values()), [], [], [], 0
        for week, end_ms in enumerate(ends_ms[1:].tolist()):
            for log in logs.values():
                log.until_ms = end_ms
            await asyncio.sleep(_SETTLE_S)
            later.append(accuracy(end_ms - WEEK_MS))
            if (plan := fleet.store.live.plan()) and plan.earlier_run and plan.run == len(fleet.store.runs()):
                await use(plan.earlier_run)
                gains.append(later[-1] - accuracy(end_ms - WEEK_MS))
                await use(plan.run)
            before, missing = accuracy(), list(logs)[seed % len(logs) :][: week == 1]
            for name in missing:
                fleet.stop(name)
            await asyncio.sleep(1)
            await learn(end_ms)
            for name in missing:
                fleet.start(name)
            falls.append((before - accuracy()).max())
            n_held += (await fleet.status()).held_back is not None
        print(
            f"{folder.name}, seed {seed}: {len(falls)} runs, {n_held} held back; "
            f"{len(names - set(fleet.store.timeline.states().values()))} of {len(names)} names lost; "
            f"a name's worst fall through a run: {100 * max(falls):.1f} points on the stored windows, "
            f"{[round(-100 * float(each.min()), 1) for each in gains]} on the next week, against the model before; "
            f"mean on the next week {pd.concat(later).groupby(level=0).mean().round(2).to_dict()}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds forward/robod1 and forward/robod3")
    parser.add_argument("--windows", type=int, default=15)
    parser.add_argument("--k", type=int, default=2, help="0 lets each run choose")
    parser.add_argument("--weeks", type=int, default=0, help="that each run learns from; 0 for all")
    parser.add_argument("--taught", action="store_true", help="give the first run the truth of its two weeks")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    for deliver in (False, True) if args.windows else ():
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(follow(Path(folder), args.windows, deliver))
    for room, seed in product(("robod1", "robod3") if args.data else (), range(args.seeds)):
        run_in_virtual_time(relearn(args.data / "forward" / room, args.k or None, seed, args.weeks, args.taught))


if __name__ == "__main__":
    main()
