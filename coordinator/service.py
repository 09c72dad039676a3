"""The operator's requests: runs, which take turns and are stored, and the status and care of the fleet."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from treevote.coordinator.roster import Roster
from treevote.coordinator.runs.deadline import Deadline
from treevote.coordinator.runs.run import Run
from treevote.coordinator.status import RunRequest, Status, describe
from treevote.coordinator.store.store import Store
from treevote.coordinator.topology.plan import Plan, Topology, plan
from treevote.errors import BadMessageError, RunError, TreevoteError
from treevote.phrases import listed
from treevote.progress import Tell
from treevote.protocol.outcome import Outcome
from treevote.runtime.host import Host
from treevote.wire.codec import encode, unwrap_trusted, wrap
from treevote.wire.endpoints import LinkServer
from treevote.wire.link import ClosedError, Link, LinkError
from treevote.wire.messages import Done, GetStatus, Progress, Remove, Request, RotateSecret, StartRun

_RECENT_RUNS = 5
_MAX_WAITING_RUNS = 256


log = logging.getLogger(__name__)


class OperatorService:
    def __init__(
        self, host: Host, store: Store, roster: Roster, server: LinkServer, publish: Callable[[bytes], None]
    ) -> None:
        self._host, self._store, self._roster, self._server, self._publish = host, store, roster, server, publish
        self._turn = asyncio.Lock()
        self._n_waiting = 0
        self._tree: Callable[[], Plan | None] = lambda: None
        # Members get this long after a restart to find the coordinator again.
        self._settled_at = asyncio.get_running_loop().time() + host.silence_s

    async def serve(self, link: Link, request: Request) -> None:
        result: object = None
        match request:
            case StartRun(parcel):
                result = await self._run_for(
                    link, await self._host.compute(partial(unwrap_trusted, parcel, RunRequest))
                )
            case GetStatus():
                result = await self.status()
            case RotateSecret():
                await self._roster.rotate()
            case Remove(name):
                await self._roster.remove(name)
        if isinstance(request, RotateSecret | Remove):
            await self._host.compute(lambda: self._publish(self._roster.secret))
            log.info("The join secret was replaced.")
        link.send(encode(Done(wrap(result))))

    async def status(self) -> Status:
        online = [member.name for member in self._roster.online]
        tree = self._tree()
        if tree is None or {*tree.names, *tree.unreachable} != set(online):
            tree = await self._host.compute(partial(plan, Topology(), online, 0))
        parents = {name: tree.names[at] for name, at in zip(tree.names, tree.parents, strict=True) if at is not None}
        runs = await self._host.compute(partial(self._store.runs, _RECENT_RUNS))
        members = sorted(self._roster.members.values(), key=lambda member: (len(member.name), member.name))
        nodes = [describe(member, parents.get(member.name)) for member in members]
        return Status(str(self._server.address), nodes, tree.names, self._n_waiting, runs)

    async def run(self, request: RunRequest, tell: Tell) -> Outcome:
        """A run that is not stored, for a fleet that lasts no longer than its caller."""
        wait = Deadline(request.timeout_s, tell)
        await self._take_turn(request, wait)
        try:
            return await self._conduct(request, wait)
        finally:
            self._turn.release()

    async def _run_for(self, operator: Link, request: RunRequest) -> int:
        """An operator who hangs up cancels the run. One who merely falls silent finds it in the store."""
        running = asyncio.create_task(self._stored_run(request, lambda event: operator.send(encode(Progress(event)))))
        hangup = asyncio.create_task(_cancel_on_hangup(operator, running))
        try:
            await asyncio.wait([running])
        finally:
            hangup.cancel()
            running.cancel()
            await asyncio.wait([running])
        if running.cancelled():
            raise RunError("The run was cancelled.")
        return running.result()

    async def _stored_run(self, request: RunRequest, tell: Tell) -> int:
        wait = Deadline(request.timeout_s, tell)
        await self._take_turn(request, wait)
        failure: str | None = "The run was cancelled."
        try:
            number = await self._host.compute(partial(self._store.begin_run, request.options.method))
            outcome = await self._conduct(request, wait)
            await self._host.compute(partial(self._store.finish_run, number, outcome))
            failure = None
            log.info("Run %d finished with %d nodes in %.1f s.", number, len(outcome.nodes), outcome.seconds)
            return number
        except TreevoteError as error:
            failure = str(error)
            raise
        except Exception as error:
            log.exception("A run broke down.")
            failure = f"The coordinator failed during the run ({type(error).__name__}: {error})."
            raise RunError(failure) from error
        finally:
            try:
                if failure:
                    log.warning("A run failed. %s", failure)
                    with suppress(RunError):
                        await self._host.compute(partial(self._store.fail_unfinished_runs, failure))
            finally:
                self._turn.release()

    async def _take_turn(self, request: RunRequest, wait: Deadline) -> None:
        if self._n_waiting >= _MAX_WAITING_RUNS:
            raise RunError(f"{_MAX_WAITING_RUNS} runs are already waiting. Try again later.")
        self._n_waiting += 1
        try:
            await wait.on(self._gather(request.wait_for), partial(self._missing, request.wait_for))
            await wait.on(self._turn.acquire(), lambda: "an earlier run to finish" if self._turn.locked() else "")
        finally:
            self._n_waiting -= 1

    async def _conduct(self, request: RunRequest, wait: Deadline) -> Outcome:
        run = Run(self._host, self._roster, self._server, request.options, request.topology, wait.tell)
        self._tree = lambda: run.tree
        try:
            return await wait.on(run.conduct(request.min_nodes), run.waiting_for)
        finally:
            tree = run.tree
            self._tree = lambda: tree

    async def _gather(self, wait_for: int) -> None:
        loop = asyncio.get_running_loop()
        while self._missing(wait_for):
            self._roster.changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._settled_at if loop.time() < self._settled_at else None):
                    await self._roster.changed.wait()

    def _missing(self, wait_for: int) -> str:
        n_online = self._roster.n_online
        if n_online < wait_for:
            return f"{wait_for} nodes to join ({n_online} so far)"
        if n_online < len(self._roster.members) and asyncio.get_running_loop().time() < self._settled_at:
            return f"{listed(sorted(m.name for m in self._roster.members.values() if not m.link))} to reconnect"
        return ""


async def _cancel_on_hangup(operator: Link, running: asyncio.Task[int]) -> None:
    try:
        await operator.receive()
    except ClosedError:
        running.cancel()
    except (LinkError, BadMessageError):
        pass
