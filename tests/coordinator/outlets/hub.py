"""A real coordinator and store with outlets, whose windows are decided by the test and not by nodes."""

import time
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import numpy as np

from tests.fleets import real_fleet
from treevote.coordinator.outlets.settings import OutletSettings
from treevote.coordinator.outlets.tokens import Role, page_address, read_token
from treevote.coordinator.store.timeline import write_windows
from treevote.ensemble.voting.tally import SparseTally
from treevote.ensemble.windows import window_ids
from treevote.protocol.job import Options, Period
from treevote.protocol.outcome import NodeScore, Outcome

WINDOW_MS = 300_000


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
