"""A fleet of real daemon processes with state folders, on loopback, with the default waits.

They are forked from a process that has loaded the libraries, so a test can afford hundreds.
"""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from multiprocessing.connection import wait

from benchmarks.namespaces import enter
from treevote.coordinator.client import ask, load_run
from treevote.coordinator.state import CONTACT_FILE, TOKEN_FILE, serve
from treevote.coordinator.status import RunRequest, Status
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.holdings import Holding
from treevote.node.api import Node
from treevote.node.relay import Relay
from treevote.node.sources.source import Fixed
from treevote.runtime.signals import run_until_stopped
from treevote.simulation.made_log import MadeLog
from treevote.wire.address import EVERYWHERE, LOOPBACK, Address
from treevote.wire.codec import wrap
from treevote.wire.keys import Token
from treevote.wire.messages import GetStatus, StartRun
from treevote.wire.threads import in_thread

DEADLINE_S = 180

# Two moments of a run besides the phases of its rounds.
SNAPSHOT = "snapshot"
LEAVING = "leaving the tree"

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "pytest", "scipy.sparse.csgraph", "sklearn.cluster"])
# Starting a process polls all the others, and two threads must not poll one at once.
_REAPING = threading.Lock()


class Fleet:
    """A node is given a holding, or any source. In a `lab`, each is on the machine of its name."""

    def __init__(self, folder, holdings, lab=None):
        self._lab, self.host = lab, EVERYWHERE if lab else LOOPBACK
        self._operator = lab and ProcessPoolExecutor(1, _FORKS, enter, [lab.namespace("coordinator")])
        self.folder, self.state, self._holdings = folder, folder / "coordinator", holdings
        self.processes, self._started = {}, []
        self.port = 0

    def start_coordinator(self):
        self._start("coordinator", _be_coordinator, self.state, Address(self.host, self.port))

    def start_node(self, name, trap=None, **addresses):
        """With `trap`, a signal and a moment, the node sends itself that signal at that moment of its first run."""
        options = {"name": name, "state": self.folder / name, "join_file": self.state / TOKEN_FILE}
        options |= {"listen": None if self._lab else f"{LOOPBACK}:0"} | addresses
        self._start(name, _be_node, self._holdings[name], options, trap)

    async def ended(self, name):
        """Wait for a process to end, and give its exit code."""
        process, loop, has_ended = self.processes[name], asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(process.sentinel, has_ended.set)
        try:
            await has_ended.wait()
        finally:
            loop.remove_reader(process.sentinel)
        with _REAPING:
            process.join()
            return process.exitcode

    async def run(self, options, kind="fanout", tell=None, **more):
        """Once every node is in touch."""
        request = RunRequest(options, Topology(kind=kind), **{"wait_for": len(self._holdings)} | more)
        return load_run(self.state, await self._ask(StartRun(wrap(request)), int, tell))

    async def status(self):
        return await self._ask(GetStatus(), Status)

    async def _ask(self, request, kind, tell=None):
        if self._operator:
            return await asyncio.wrap_future(self._operator.submit(_be_operator, self.state, request, kind))
        return await ask(self.state, request, kind, tell, DEADLINE_S)

    def stop(self):
        for process in self._started:
            process.kill()
        for process in self._started:
            wait([process.sentinel])
            with _REAPING:
                process.join()
                process.close()
        if self._operator:
            self._operator.shutdown()

    def _start(self, name, target, *arguments):
        where = self.folder / f"{name}.log", self._lab and self._lab.namespace(name)
        self.processes[name] = _FORKS.Process(target=_logged, args=(*where, target, *arguments))
        with _REAPING:
            self.processes[name].start()
        self._started.append(self.processes[name])


@asynccontextmanager
async def coordinator_for(holdings, folder, lab=None, host=None):
    """A fleet whose coordinator listens, and whose nodes are the test's to start."""
    fleet = Fleet(folder, holdings, lab)
    fleet.host = host or fleet.host
    try:
        async with asyncio.timeout(DEADLINE_S):
            fleet.start_coordinator()
            await fleet.status()
            fleet.port = Token.parse((fleet.state / CONTACT_FILE).read_text(), CONTACT_FILE).addresses[0].port
            yield fleet
    finally:
        fleet.stop()
    assert not [log.name for log in folder.glob("*.log") if "Traceback" in log.read_text()]


def _logged(path, namespace, target, *arguments):
    if namespace:
        enter(namespace)
    with path.open("a") as log:
        os.dup2(log.fileno(), 2)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    target(*arguments)


def _be_operator(state, request, kind):
    return asyncio.run(ask(state, request, kind, None, DEADLINE_S))


def _be_coordinator(state, address):
    run_until_stopped(serve(state, address, None, None))


def _be_node(source, options, trap):
    if trap:
        _set_trap(*trap)
    Node(Fixed(source) if isinstance(source, Holding) else source, **options).run()


class LabelsOrLog(MadeLog):
    """Votes with `holding`, or with a made-up log in a run that has windows."""

    def __init__(self, name, holding):
        super().__init__(name, time.time)
        self.holding = holding

    async def snapshot(self, request):
        return await in_thread(partial(asyncio.run, super().snapshot(request))) if request.period else self.holding


def hold_the_interpreter(seconds, labels):
    """As compiled code does that never lets go of the lock."""
    ctypes.PyDLL(None).sleep(seconds)
    return labels


def stop_in_the_function():
    os.kill(os.getpid(), signal.SIGSTOP)


def _set_trap(number, moment):
    """A round lasts milliseconds, so only the node itself can be sure to hit one."""
    signals = [number]

    def spring_after(owner, method, moment_of):
        def sprung(self, *arguments):
            result = original(self, *arguments)
            if signals and moment_of(*arguments) == moment:
                os.kill(os.getpid(), signals.pop())
            return result

        original = getattr(owner, method)
        setattr(owner, method, sprung)

    spring_after(Fixed, "snapshot", lambda *_: SNAPSHOT)
    spring_after(Relay, "_begin", lambda step: step.query.phase)
    spring_after(Relay, "close", lambda: LEAVING)
