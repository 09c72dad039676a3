"""A fleet of real daemon processes with state folders, on loopback, with the default waits.

They are forked from a process that has loaded the libraries, so a test can afford hundreds.
"""

import asyncio
import logging
import multiprocessing
import os
import threading
from contextlib import asynccontextmanager
from multiprocessing.connection import wait

from treevote.coordinator.client import ask, load_run
from treevote.coordinator.state import CONTACT_FILE, TOKEN_FILE, serve
from treevote.coordinator.status import RunRequest, Status
from treevote.coordinator.topology.plan import Topology
from treevote.node.api import Node
from treevote.node.relay import Relay
from treevote.node.sources.source import Fixed
from treevote.runtime.signals import run_until_stopped
from treevote.wire.address import LOOPBACK, Address
from treevote.wire.codec import wrap
from treevote.wire.keys import Token
from treevote.wire.messages import GetStatus, StartRun

DEADLINE_S = 180

# Two moments of a run besides the phases of its rounds.
SNAPSHOT = "snapshot"
LEAVING = "leaving the tree"

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "pytest", "scipy.optimize", "scipy.sparse.csgraph"])
# Starting a process polls all the others, and two threads must not poll one at once.
_REAPING = threading.Lock()


class Fleet:
    def __init__(self, folder, holdings):
        self.folder, self.state, self._holdings = folder, folder / "coordinator", holdings
        self.processes, self._started = {}, []
        self.port = 0

    def start_coordinator(self):
        self._start("coordinator", _be_coordinator, self.state, self.port)

    def start_node(self, name, trap=None, **addresses):
        """With `trap`, a signal and a moment, the node sends itself that signal at that moment of its first run."""
        options = {"name": name, "state": self.folder / name, "join_file": self.state / TOKEN_FILE}
        options |= {"listen": f"{LOOPBACK}:0"} | addresses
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

    async def run(self, options, kind="fanout", tell=None):
        """Once every node is in touch."""
        request = RunRequest(options, Topology(kind=kind), len(self._holdings))
        return load_run(self.state, await ask(self.state, StartRun(wrap(request)), int, tell, DEADLINE_S))

    async def status(self):
        return await ask(self.state, GetStatus(), Status, None, DEADLINE_S)

    def stop(self):
        for process in self._started:
            process.kill()
        for process in self._started:
            wait([process.sentinel])
            with _REAPING:
                process.join()
                process.close()

    def _start(self, name, target, *arguments):
        self.processes[name] = _FORKS.Process(target=_logged, args=(self.folder / f"{name}.log", target, *arguments))
        with _REAPING:
            self.processes[name].start()
        self._started.append(self.processes[name])


@asynccontextmanager
async def coordinator_for(holdings, folder):
    """A fleet whose coordinator listens, and whose nodes are the test's to start."""
    fleet = Fleet(folder, holdings)
    try:
        async with asyncio.timeout(DEADLINE_S):
            fleet.start_coordinator()
            await fleet.status()
            fleet.port = Token.parse((fleet.state / CONTACT_FILE).read_text(), CONTACT_FILE).addresses[0].port
            yield fleet
    finally:
        fleet.stop()
    assert not [log.name for log in folder.glob("*.log") if "Traceback" in log.read_text()]


def _logged(path, target, *arguments):
    with path.open("a") as log:
        os.dup2(log.fileno(), 2)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    target(*arguments)


def _be_coordinator(state, port):
    run_until_stopped(serve(state, Address(LOOPBACK, port), None, None))


def _be_node(holding, options, trap):
    if trap:
        _set_trap(*trap)
    Node(Fixed(holding), **options).run()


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
