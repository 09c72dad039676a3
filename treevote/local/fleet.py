"""A whole fleet on this machine: a coordinator in this process, and a node process for each source, on loopback."""

import asyncio
import os
import pickle
import resource
import signal
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass

from treevote.coordinator.daemon import Coordinator
from treevote.coordinator.roster import check_names
from treevote.coordinator.status import RunRequest
from treevote.coordinator.store.store import Store
from treevote.coordinator.topology.plan import Topology, plan
from treevote.errors import InputError, RunError
from treevote.limits import check_memory, check_size
from treevote.local.fork_server import SILENCE_S
from treevote.node.sources.source import Source
from treevote.progress import Doing, Tell, ignore
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import check_options
from treevote.runtime.host import child_environment, real_host
from treevote.runtime.signals import run_interruptibly
from treevote.wire.address import ANY_PORT, LOOPBACK, Address
from treevote.wire.keys import KEY_BYTES, KeyPair, Token

_PROCESS_BYTES = 20_000_000
_THREADS_EACH = 4
_STOP_S = 5.0


@dataclass(frozen=True)
class LocalFleet:
    coordinator: Coordinator

    async def run(self, options: Options, topology: Topology, on_progress: Tell | None = None) -> Outcome:
        request = RunRequest(options, topology, min_nodes=options.min_nodes)
        return await self.coordinator.service.queue.run(request, on_progress or ignore)


def run_local(
    sources: Mapping[str, Source], options: Options, topology: Topology, on_progress: Tell | None = None
) -> Outcome:
    """Start a fleet, do one run and stop it. No process is left behind, however this one ends."""
    check_options(options, sources)
    plan(topology, sources, options.seed)  # refuses a wrong root or layout before any process starts

    async def run_once() -> Outcome:
        async with local_fleet(sources, on_progress) as fleet:
            return await fleet.run(options, topology, on_progress)

    return run_interruptibly(run_once())


@asynccontextmanager
async def local_fleet(sources: Mapping[str, Source], on_progress: Tell | None = None) -> AsyncIterator[LocalFleet]:
    """A fleet whose nodes have all joined."""
    check_names(sources)
    with real_host(SILENCE_S) as host, closing(Store()) as store:
        _check_room(len(sources))
        keys = KeyPair.of(host.entropy(KEY_BYTES))
        async with Coordinator(host, store, keys, Address(LOOPBACK, ANY_PORT)).serving() as coordinator:
            roster = coordinator.roster
            (on_progress or ignore)(Doing(f"Starting {len(sources):,} node processes"))
            token = Token([coordinator.address], keys.public, roster.secret)
            async with _fork_server(pickle.dumps((token, dict(sources)))) as deaths:
                watching = asyncio.create_task(_watch(deaths, list(sources), coordinator))
                watching.add_done_callback(lambda _: roster.changed.set())
                try:
                    while roster.n_online < len(sources):
                        if watching.done():
                            watching.result()
                        roster.changed.clear()
                        await roster.changed.wait()
                    yield LocalFleet(coordinator)
                finally:
                    watching.cancel()


@asynccontextmanager
async def _fork_server(order: bytes) -> AsyncIterator[asyncio.StreamReader]:
    """The process that forks the nodes. It has a session of its own, so that Ctrl-C reaches only this process."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "treevote.local.fork_server"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=child_environment() | {"OMP_NUM_THREADS": "1"},  # its nodes share the cores
        start_new_session=True,
    )
    assert process.stdin is not None and process.stdout is not None  # noqa: PT018
    try:
        process.stdin.write(order)
        yield process.stdout
    finally:
        process.stdin.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _STOP_S)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


async def _watch(deaths: asyncio.StreamReader, names: list[str], coordinator: Coordinator) -> None:
    """Here a death is known for certain, so silence need not be taken for one on a machine that is merely busy."""
    roster = coordinator.roster
    async for line in deaths:
        name = names[int(line)]
        if len(roster.members) < len(names):
            raise RunError(f"The process of {name} ended while the fleet was starting.")
        roster.disconnect(roster.members[name], "died")
    for member in roster.online:
        roster.disconnect(member, "died")
    raise RunError("The node processes could not be started.")


def _check_room(n_nodes: int) -> None:
    way_out = "`treevote simulate` gives the same result in one process."
    check_size(0, n_nodes)
    check_memory(n_nodes * _PROCESS_BYTES, f"A fleet of {n_nodes:,} processes", way_out)
    for kind, needed, what in (
        (resource.RLIMIT_NOFILE, 2 * n_nodes + 100, "open files"),
        (resource.RLIMIT_NPROC, _THREADS_EACH * n_nodes + 100, "threads"),
    ):
        if 0 <= (limit := resource.getrlimit(kind)[0]) < needed:
            raise InputError(f"{n_nodes:,} processes need {needed:,} {what}, and the limit is {limit:,}. {way_out}")
