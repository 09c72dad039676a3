"""The operator's requests: for a run, for the fleet's status, and about its members and states."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from treevote.coordinator.events import Channel, Event, FleetChanged, WindowDecided
from treevote.coordinator.live.labelling import LiveLabelling
from treevote.coordinator.live.stalls import live_status
from treevote.coordinator.live.why import why_window
from treevote.coordinator.roster import Gone, MemberNews, Roster
from treevote.coordinator.runs.queue import RunQueue
from treevote.coordinator.status import Cause, RunRequest, Stall, Status, Why, describe
from treevote.coordinator.store.edits import apply
from treevote.coordinator.store.records import RunRecord
from treevote.coordinator.store.store import Store
from treevote.coordinator.topology.plan import Topology, plan
from treevote.errors import BadMessageError, InputError, RunError
from treevote.phrases import natural_order
from treevote.protocol.outcome import LinkTraffic, Outcome
from treevote.protocol.timeline import Example, Timeline, Window
from treevote.runtime.host import Host
from treevote.wire.codec import encode, unwrap_trusted, wrap
from treevote.wire.endpoints import LinkServer
from treevote.wire.link import ClosedError, Link, LinkError
from treevote.wire.messages import (
    CannotRate,
    Decided,
    Done,
    Edit,
    Forget,
    GetStatus,
    Holds,
    Join,
    NameCluster,
    Progress,
    Remove,
    Request,
    RotateSecret,
    StartRun,
    Teach,
    UseRun,
    WatchLive,
)

_RECENT_RUNS = 5


log = logging.getLogger(__name__)


class OperatorService:
    def __init__(
        self, host: Host, store: Store, roster: Roster, server: LinkServer, publish: Callable[[bytes], None]
    ) -> None:
        self._host, self._store, self._roster, self._server, self._publish = host, store, roster, server, publish
        self.events = Channel[Event]()
        self.live = LiveLabelling(host, store, roster, self.events)
        self.store_problem = ""  # why the store could not be written when that was last tried
        self.on_rotate: Callable[[], None] | None = None  # replaces other secrets with the join secret, in `compute`
        roster.news.subscribe(self._hear)
        self.queue = RunQueue(host, store, roster, server, self.events, self.live)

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
                if self.on_rotate:
                    await self._host.compute(self.on_rotate)
            case WatchLive():
                await self._show_windows(link)
            case UseRun(number):
                await self.use(number)
            case Remove(name):
                await self._roster.remove(name)
                await self.live.change(lambda: None)
            case _:
                result = await self.edit(request)
        if isinstance(request, RotateSecret | Remove):
            await self._host.compute(lambda: self._publish(self._roster.secret))
            log.info("The join secret was replaced.")
        link.send(encode(Done(wrap(result))))

    async def status(self, probe: bool = True) -> Status:
        """Without `probe` it is what is known already, and costs the links nothing."""
        if probe:
            await asyncio.gather(self._roster.refresh(ports=True), self.live.clocks.refresh())
        online = [member.name for member in self._roster.online if member.is_answering]
        tree = self.queue.tree()
        if tree is None or {*tree.names, *tree.unreachable} != set(online):
            tree = await self._host.compute(partial(plan, Topology(), online, 0, self._roster.reachability.obstacles()))
        parents = dict(tree.edges)
        runs = await self.runs(_RECENT_RUNS)
        live, stalls, problems = await live_status(self._host, self._store, self._roster, self.live)
        if problem := self.store_problem or self.live.store_problem:
            stalls.append(Stall(Cause.COORDINATOR_DISK, None, f"No vote or run can be stored. {problem}"))
        members = sorted(self._roster.members.values(), key=lambda member: natural_order(member.name))
        nodes = [describe(m, parents.get(m.name), self._roster.gateway_of(m), problems.get(m.name)) for m in members]
        last = next((run for run in runs if run.state == "finished"), None)
        held_back = last if last and last.error else None
        return Status(str(self._server.address), nodes, tree.names, self.queue.n_waiting, runs, live, stalls, held_back)

    async def runs(self, limit: int = -1) -> list[RunRecord]:
        return await self._host.compute(partial(self._store.runs, limit))

    async def outcome(self, number: int | None = None) -> Outcome:
        return await self._host.compute(partial(self._store.outcome, number))

    async def timeline(self, since_ms: int | None = None, until_ms: int | None = None) -> Timeline:
        return await self._host.compute(partial(self._store.timeline.between, since_ms, until_ms))

    async def current(self) -> Window | None:
        return self.live.current

    async def states(self) -> dict[int, str | None]:
        return await self._host.compute(self._store.timeline.states)

    async def sentences(self) -> dict[int, str]:
        """On each state of the live run, or else of the latest that was not held back."""
        usable = (run.number for run in await self.runs(_RECENT_RUNS) if run.state == "finished" and not run.error)
        number = self.live.plan.run if self.live.plan else next(usable, 0)
        return digest.sentences if number and (digest := await self.queue.digest(number)) else {}

    async def links(self) -> dict[str, LinkTraffic]:
        """By node, in the latest run that finished."""
        return digest.links if (digest := await self.queue.digest()) else {}

    async def examples(self) -> list[Example]:
        return await self._host.compute(self._store.timeline.examples)

    async def why(self, at_ms: int) -> Why | None:
        return await self._host.compute(partial(why_window, self._store, at_ms))

    async def use(self, number: int) -> None:
        await self.queue.use(number)

    async def name(self, number: int, name: str) -> None:
        await self.edit(NameCluster(number, name))

    async def teach(self, example: Example) -> None:
        await self.edit(Teach(example.name, example.since_ms, example.until_ms))

    async def forget(self, name: str | None, since_ms: int | None, until_ms: int | None) -> int:
        return await self.edit(Forget(name, since_ms, until_ms)) or 0

    async def edit(self, edit: Edit) -> int | None:
        return await self.live.change(partial(apply, self._store, edit, self.live.clocks.now_ms()))

    async def _run_for(self, operator: Link, request: RunRequest) -> int:
        """An operator who hangs up cancels the run. One who merely falls silent finds it in the store."""
        running = asyncio.create_task(
            self.queue.stored_run(request, lambda event: operator.send(encode(Progress(event))))
        )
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

    async def _show_windows(self, operator: Link) -> None:
        """Until the labelling ends, or the operator hangs up."""
        if self.live.plan is None:
            raise InputError("No live labelling is going on. Start it with `treevote run --window 5min --live`.")
        listening = asyncio.create_task(operator.receive())

        def hear(event: Event) -> None:
            if isinstance(event, WindowDecided):
                operator.send(encode(Decided(wrap(event.window))))
            elif self.live.plan is None:
                listening.cancel()

        if self.live.current:
            hear(WindowDecided(self.live.current, True))
        unsubscribe = self.events.subscribe(hear)
        try:
            await asyncio.gather(listening, return_exceptions=True)
        finally:
            unsubscribe()

    def _hear(self, heard: MemberNews) -> None:
        if isinstance(heard[1], Join | Gone | Holds | CannotRate):
            self.events.publish(FleetChanged())


async def _cancel_on_hangup(operator: Link, running: asyncio.Task[int]) -> None:
    try:
        await operator.receive()
    except ClosedError:
        running.cancel()
    except (LinkError, BadMessageError):
        pass
