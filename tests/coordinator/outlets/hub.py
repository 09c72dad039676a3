"""A real coordinator and store with outlets, whose windows are decided by the test and not by nodes."""

import time
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import numpy as np

from tests.fleets import real_fleet
from treevote.coordinator.outlets.settings import OutletSettings
from treevote.coordinator.outlets.tokens import Role, page_address, read_token
from treevote.coordinator.status import RunRequest
from treevote.coordinator.store.timeline import write_windows
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.voting.tally import SparseTally
from treevote.ensemble.windows import window_ids
from treevote.node.sources.feature_file import FeatureFile
from treevote.progress import ignore
from treevote.protocol.job import Options, Period
from treevote.protocol.outcome import NodeScore, Outcome
from treevote.protocol.timeline import time_text

WINDOW_MS = 300_000
# For each node's columns: the mean in each scene, and the noise.
ROOM = {
    "ceiling": {"lux": ((20, 420, 450), 25), "motion": ((0.2, 2, 7), 1)},
    "desk": {"watts": ((8, 140, 90), 8), "sound_db": ((31, 38, 62), 3)},
    "vent": {"co2_ppm": ((430, 560, 950), 35)},
}


def learnt(labels, names=("a", "b", "c"), **more):
    """A run on windows that end an hour before now."""
    k, stop = int(max(labels)) + 1, int(1000 * time.time()) // WINDOW_MS - 12
    return Outcome(
        options=Options(k=k, period=Period(WINDOW_MS)),
        ids=window_ids(np.arange(stop - len(labels), stop), WINDOW_MS),
        labels=np.array(labels),
        clusters=list(range(k)),
        columns=list(range(k)),
        tally=SparseTally.of(len(names) * np.eye(k, dtype=int)[labels]),
        nodes=[NodeScore(name, k, len(labels), 1.0) for name in names],
        excluded=[],
        objective=None,
        evidence=[],
        notes=[],
        voters=np.full(len(labels), len(names)),
        **more,
    )


class Hub:
    def __init__(self, fleet, session):
        self.fleet, self.state, self.service, self._session = fleet, fleet.state, fleet.coordinator.service, session
        self._store = fleet.coordinator.store

    async def learn(self, labels=(0, 1, 2, 0), held_back=None):
        outcome, number = learnt(list(labels)), self._store.begin_run("vote")
        self._store.finish_run(number, outcome, held_back=held_back)
        if not held_back:
            await self.service.use(number)
            self._next = self.service.live.plan.first

    async def decide(self, cluster, confidence=0.75):
        row, self._next = (self._next * WINDOW_MS, WINDOW_MS, cluster, confidence, 3), self._next + 1

        def write():
            with self._store.database.transaction() as db:
                write_windows(db, [row], 1)

        await self.service.live.change(write)
        return await self.service.current()

    @property
    def url(self):
        return page_address(self.state).partition("#")[0]

    async def ask(self, method, path, role=Role.OPERATOR, headers=(), **options):
        """`role` may also be any text to send as the token, or None."""
        token = read_token(self.state, role) if isinstance(role, Role) else role
        headers = ({} if token is None else {"Authorization": f"Bearer {token}"}) | dict(headers)
        async with self._session.request(method, self.url + path, headers=headers, **options) as reply:
            await reply.read()
        return reply


@asynccontextmanager
async def open_hub(folder, sources=None, **options):
    async with AsyncExitStack() as stack:
        fleet = await stack.enter_async_context(real_fleet(folder, sources, outlets=OutletSettings.parse(**options)))
        yield Hub(fleet, await stack.enter_async_context(aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())))


def scene_at(at_ms):
    """The made-up room is empty (0), has desk work (1) or a meeting (2), for two hours at a time."""
    day, part = divmod(at_ms // 7_200_000, 12)
    return 1 + (day + part) % 2 if 4 <= part < 9 else 0


def room_rows(node, since_ms, until_ms):
    noise = np.random.default_rng([since_ms, *node.encode()])
    for at_ms in range(since_ms, until_ms, 60_000):
        values = (f"{noise.normal(means[scene_at(at_ms)], spread):.1f}" for means, spread in ROOM[node].values())
        yield ",".join([time_text(at_ms), *values]) + "\n"


@asynccontextmanager
async def open_room(folder, n_days=2):
    """A real fleet that has learnt from logs of the room, which end an hour before now."""
    stop_ms = (int(1000 * time.time()) // WINDOW_MS - 12) * WINDOW_MS + 60_000
    for node, columns in ROOM.items():
        rows = room_rows(node, stop_ms - n_days * 86_400_000, stop_ms)
        (folder / f"{node}.csv").write_text("".join([",".join(["time", *columns]) + "\n", *rows]))
    async with open_hub(
        folder, {node: FeatureFile(folder / f"{node}.csv", in_process=True) for node in ROOM}, http="0"
    ) as hub:
        request = RunRequest(Options(k=3, period=Period(WINDOW_MS), explain=True), Topology(), live=True)
        await hub.service.queue.stored_run(request, ignore)
        yield hub
