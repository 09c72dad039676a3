"""A live fleet to look at: three nodes in this process, on made-up logs of a room that grow as real ones would."""

import asyncio
import logging
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from treevote.coordinator.outlets.settings import OutletSettings
from treevote.coordinator.outlets.tokens import page_address
from treevote.coordinator.service import OperatorService
from treevote.coordinator.state import TOKEN_FILE, open_coordinator
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.node.api import Node
from treevote.node.sources.feature_file import FeatureFile
from treevote.progress import ignore
from treevote.protocol.job import Options, Period
from treevote.runtime.signals import run_until_stopped
from treevote.wire.address import ANY_PORT, LOOPBACK, Address

SCENES = ("empty", "one at a desk", "meeting", "cleaning")
WINDOW_MS = 1_000

# For each node's columns: the mean in each scene, and the noise.
_SENSORS: dict[str, dict[str, tuple[tuple[float, ...], float]]] = {
    "ceiling": {"lux": ((20, 420, 440, 430), 25), "motion": ((0.1, 2, 7, 7), 1)},
    "desk": {"watts": ((8, 140, 150, 9), 8), "sound_db": ((31, 38, 62, 66), 3)},
    "vent": {"co2_ppm": ((430, 470, 950, 480), 35), "dust": ((4, 5, 6, 30), 2)},
}
_ROW_MS = 200
_SCENE_MS = 12_000
_HISTORY_MS = 600_000
_LEARNING_S = 300.0


def scene_at(at_ms: int) -> int:
    """Every scene comes once in each stretch of four, in an order of that stretch's own."""
    stretch, place = divmod(at_ms // _SCENE_MS, len(SCENES))
    return int(np.random.default_rng(stretch).permutation(len(SCENES))[place])


class Logger:
    def __init__(self, path: Path, name: str) -> None:
        self._path, self._sensors = path, _SENSORS[name]
        self._noise = np.random.default_rng(list(name.encode()))
        self._next_ms = (time.time_ns() // 1_000_000 - _HISTORY_MS) // WINDOW_MS * WINDOW_MS
        path.write_text(",".join(["time", *self._sensors]) + "\n")
        self._catch_up()

    async def serve(self) -> None:
        while True:
            await asyncio.sleep(self._next_ms / 1000 - time.time())
            self._catch_up()

    def _catch_up(self) -> None:
        with self._path.open("a") as log:
            while self._next_ms <= 1000 * time.time():
                scene, moment = scene_at(self._next_ms), datetime.fromtimestamp(self._next_ms / 1000, UTC)
                values = (f"{self._noise.normal(means[scene], noise):.2f}" for means, noise in self._sensors.values())
                print(moment.isoformat(timespec="milliseconds"), *values, sep=",", file=log)
                self._next_ms += _ROW_MS


@dataclass(frozen=True)
class LiveFleet:
    state: Path
    service: OperatorService
    loggers: dict[str, asyncio.Task[None]]


def run_live_demo(http: str = "0", tell: Callable[[str], None] = print) -> None:
    """Serve the page at `http` until Ctrl-C. Nothing is left on disk."""
    settings = OutletSettings.parse(http)
    logging.getLogger("treevote").setLevel(logging.ERROR)  # the nodes leave at the end, which is no cause for a warning

    async def show(folder: Path) -> None:
        tell(f"Starting {len(_SENSORS)} nodes on made-up logs of a room, and learning its states.")
        async with live_fleet(folder, settings) as fleet:
            tell(f"Open {page_address(fleet.state)}")
            tell(f"Or try: treevote live --state {fleet.state}")
            tell("Ctrl-C ends the demo.")
            await asyncio.Event().wait()

    with tempfile.TemporaryDirectory(prefix="treevote-demo-") as folder:
        run_until_stopped(show(Path(folder)))


@asynccontextmanager
async def live_fleet(folder: Path, settings: OutletSettings) -> AsyncIterator[LiveFleet]:
    """A fleet that has learnt the room's states, and labels each new window."""
    state, anywhere = folder / "fleet", Address(LOOPBACK, ANY_PORT)
    async with AsyncExitStack() as stack:

        def start(daemon: Logger | Node) -> asyncio.Task[None]:
            task = asyncio.create_task(daemon.serve())
            stack.push_async_callback(asyncio.wait, [task])
            stack.callback(task.cancel)
            return task

        service = (await stack.enter_async_context(open_coordinator(state, anywhere, outlets=settings))).service
        loggers = {}
        for name in _SENSORS:
            loggers[name] = start(Logger(log := folder / f"{name}.csv", name))
            source = FeatureFile(log, share_means=True)
            start(Node(source, name=name, state=folder / name, join_file=state / TOKEN_FILE, listen=str(anywhere)))
        options = Options(k=len(SCENES), period=Period(WINDOW_MS), explain=True)
        await service.queue.stored_run(
            RunRequest(options, Topology(), len(_SENSORS), None, _LEARNING_S, live=True), ignore
        )
        await _name_states(service)
        yield LiveFleet(state, service, loggers)


async def _name_states(service: OperatorService) -> None:
    """As an operator would, who knows what went on in the room."""
    windows = list(await service.timeline())
    for number in await service.states():
        for scene, _ in Counter(scene_at(each.start_ms) for each in windows if each.cluster == number).most_common(1):
            await service.name(number, SCENES[scene])
