"""What the tests of the network share: small ensembles, their in-process results, and fleets on real sockets."""

import asyncio
import functools
import inspect
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

import numpy as np

from treevote.coordinator.client import ask, load_run
from treevote.coordinator.state import STORE_FILE, open_coordinator
from treevote.coordinator.status import RunRequest, Status
from treevote.coordinator.store.store import Store
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.holdings import Ensemble
from treevote.node.api import Node
from treevote.node.sources.source import Fixed
from treevote.protocol.run import run_ensemble
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.fleet import Fleet, Site
from treevote.simulation.network import Network, Weather
from treevote.simulation.synthetic import benchmark_ensemble
from treevote.wire.address import LOOPBACK, Address
from treevote.wire.codec import wrap
from treevote.wire.messages import GetStatus, StartRun

DEADLINE_S = 60


def made_ensemble(n_nodes, n_objects=300):
    """Noisy enough that any one node changes the tally. The nodes are a, b, c and so on."""
    ensemble, _ = benchmark_ensemble(n_objects, n_nodes, 4, 0.3, seed=1)
    return Ensemble([chr(ord("a") + index) for index in range(n_nodes)], ensemble.clusterings)


def sources_of(ensemble):
    return {name: Fixed(holding) for name, holding in ensemble.holdings().items()}


def assert_result_without(outcome, ensemble, options, left_out=()):
    """The outcome is the in-process one of the other nodes, and names exactly these as left out."""
    rest = {name: each for name, each in zip(ensemble.names, ensemble.clusterings, strict=True) if name not in left_out}
    expected = run_ensemble(Ensemble(list(rest), list(rest.values()), ensemble.ids), options)
    assert sorted(each.name for each in outcome.excluded) == sorted(left_out), outcome.excluded
    assert sorted(node.name for node in outcome.nodes) == sorted(rest)
    np.testing.assert_array_equal(outcome.labels, expected.labels)
    np.testing.assert_array_equal(outcome.memberships(), expected.memberships())


def now():
    return asyncio.get_running_loop().time()


def stories_of(ensemble, **site):
    """A decorator that runs a test in virtual time, and hands it a fleet whose nodes are all ready."""

    def story(test):
        @functools.wraps(test)
        def run(**arguments):
            async def told():
                network = Network(Weather(max_delay_s=0.01, max_compute_s=0.05), seed=1)
                async with asyncio.timeout(10 * 3_600), Fleet(network, sources_of(ensemble), Site(**site)) as fleet:
                    await fleet.ready()
                    await test(fleet, **arguments)

            run_in_virtual_time(told())

        run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
        return run

    return story


class RealFleet:
    """Daemons with state folders and loopback sockets, all in the test's own event loop."""

    def __init__(self, folder, stack):
        self.folder, self.state, self._stack = folder, folder / "coordinator", stack
        self.nodes = {}

    async def start_coordinator(self, port=0, **options):
        self._coordinator_stack = await self._stack.enter_async_context(AsyncExitStack())
        opening = open_coordinator(self.state, Address(LOOPBACK, port), **options)
        self.coordinator = await self._coordinator_stack.enter_async_context(opening)

    async def stop_coordinator(self):
        await self._coordinator_stack.aclose()

    def node(self, name, source, **options):
        usual = {"state": self.folder / name, "join_file": self.state / "join.token", "listen": f"{LOOPBACK}:0"}
        return Node(source, name=name, **(usual | options))

    def start(self, name, source, **options):
        self.nodes[name] = asyncio.create_task(self.node(name, source, **options).serve())
        self._stack.push_async_callback(_end, self.nodes[name])

    async def stop(self, name):
        await _end(self.nodes.pop(name))

    async def until(self, condition):
        roster = self.coordinator.roster
        while not condition(roster):
            roster.changed.clear()
            await roster.changed.wait()

    async def ready(self):
        await self.until(lambda roster: sum(member.data is not None for member in roster.online) == len(self.nodes))

    async def run(self, options, kind="fanout", tell=None):
        request = RunRequest(options, Topology(kind=kind), wait_for=len(self.nodes))
        return load_run(self.state, await ask(self.state, StartRun(wrap(request)), int, tell))

    async def status(self):
        return await ask(self.state, GetStatus(), Status)


@asynccontextmanager
async def real_fleet(folder, sources=None, **options):
    async with asyncio.timeout(DEADLINE_S), AsyncExitStack() as stack:
        fleet = RealFleet(folder, stack)
        _forget_addresses(fleet.state / STORE_FILE)
        await fleet.start_coordinator(**options)
        for name, source in (sources or {}).items():
            fleet.start(name, source)
        await fleet.ready()
        yield fleet


def _forget_addresses(path):
    """A coordinator knocks on its members, and the ports in a store that came from elsewhere are not this test's."""
    if path.exists():
        with closing(Store(path)) as store:
            for member in store.members():
                store.save_member(member._replace(address=Address(LOOPBACK, 0)))


class Tap:
    """A TCP relay on loopback that records what it passes, and can cut the connection after so many bytes up."""

    def __init__(self):
        self.target_port = self.cut_after_bytes = None
        self.streams, self.n_cuts, self._pipes = [], 0, []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, LOOPBACK, 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for pipe in self._pipes:
            await _end(pipe)

    async def _serve(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection(LOOPBACK, self.target_port)
        self._pipes.append(asyncio.create_task(self._pipe(reader, far_writer, is_up=True)))
        self._pipes.append(asyncio.create_task(self._pipe(far_reader, writer, is_up=False)))

    async def _pipe(self, reader, writer, is_up):
        self.streams.append(stream := bytearray())
        try:
            with suppress(ConnectionError):
                while data := await reader.read(4096):
                    if is_up and self.cut_after_bytes is not None and len(stream) > self.cut_after_bytes:
                        self.cut_after_bytes, self.n_cuts = None, self.n_cuts + 1
                        return
                    stream += data
                    writer.write(data)
        finally:
            writer.close()


async def _end(task):
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
