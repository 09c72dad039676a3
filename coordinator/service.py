"""The operator's requests: runs, which take turns and are stored, and the status and care of the fleet."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from treevote.coordinator.events import (
    Channel,
    ClusterNamed,
    Event,
    FleetChanged,
    RunEnded,
    RunProgressed,
    WindowDecided,
)
from treevote.coordinator.live.decision import plan_of
from treevote.coordinator.live.known_states import with_known_states
from treevote.coordinator.live.labelling import LiveLabelling
from treevote.coordinator.roster import Gone, MemberNews, Roster
from treevote.coordinator.runs.deadline import Deadline
from treevote.coordinator.runs.run import Run
from treevote.coordinator.status import RunRequest, Status, describe
from treevote.coordinator.store.records import RunRecord
from treevote.coordinator.store.store import Store
from treevote.coordinator.topology.plan import Plan, Topology, plan
from treevote.errors import BadMessageError, InputError, RunError, TreevoteError
from treevote.phrases import listed, natural_order
from treevote.progress import RunEvent, Tell
from treevote.protocol.outcome import Outcome
from treevote.protocol.timeline import Timeline, Window
from treevote.runtime.host import Host
from treevote.wire.codec import encode, unwrap_trusted, wrap
from treevote.wire.endpoints import LinkServer
from treevote.wire.link import ClosedError, Link, LinkError
from treevote.wire.messages import (
    CannotRate,
    Decided,
    Done,
    GetStatus,
    Holds,
    Join,
    NameCluster,
    Progress,
    Remove,
    Request,
    RotateSecret,
    StartRun,
    StopLive,
    WatchLive,
)

_RECENT_RUNS = 5
_MAX_WAITING_RUNS = 256


log = logging.getLogger(__name__)


class OperatorService:
    def __init__(
        self, host: Host, store: Store, roster: Roster, server: LinkServer, publish: Callable[[bytes], None]
    ) -> None:
        self._host, self._store, self._roster, self._server, self._publish = host, store, roster, server, publish
        self.events = Channel[Event]()
        self.live = LiveLabelling(host, store.timeline, roster, self.events)
        self.on_rotate: Callable[[], None] | None = None  # replaces other secrets with the join secret, in `compute`
        roster.news.subscribe(self._hear)
        self._last_request: RunRequest | None = None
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
                if self.on_rotate:
                    await self._host.compute(self.on_rotate)
            case NameCluster(number, name):
                await self.name(number, name)
            case WatchLive():
                await self._show_windows(link)
            case StopLive():
                result = self.live.plan is not None
                await self._host.compute(self._store.timeline.stop_live)
                await self.live.reload()
            case Remove(name):
                await self._roster.remove(name)
        if isinstance(request, RotateSecret | Remove):
            await self._host.compute(lambda: self._publish(self._roster.secret))
            log.info("The join secret was replaced.")
        link.send(encode(Done(wrap(result))))

    async def status(self, probe: bool = True) -> Status:
        """Without `probe` it is what is known already, and costs the links nothing."""
        if probe:
            await asyncio.gather(self._roster.refresh(ports=True), self.live.clocks.refresh())
        online = [member.name for member in self._roster.online if member.is_answering]
        tree = self._tree()
        if tree is None or {*tree.names, *tree.unreachable} != set(online):
            tree = await self._host.compute(partial(plan, Topology(), online, 0, self._roster.reachability.obstacles()))
        parents = dict(tree.edges)
        runs = await self.runs(_RECENT_RUNS)
        members = sorted(self._roster.members.values(), key=lambda member: natural_order(member.name))
        nodes = [describe(member, parents.get(member.name), self._roster.gateway_of(member)) for member in members]
        return Status(str(self._server.address), nodes, tree.names, self._n_waiting, runs, await self.live.status())

    async def runs(self, limit: int = -1) -> list[RunRecord]:
        return await self._host.compute(partial(self._store.runs, limit))

    async def outcome(self, number: int | None = None) -> Outcome:
        return await self._host.compute(partial(self._store.outcome, number))

    async def last_request(self) -> RunRequest | None:
        """What would repeat the latest run. After a restart that is all but its tree, which is not stored."""
        with suppress(InputError):
            if self._last_request is None:
                options = msgspec.structs.replace((await self.outcome()).options, min_nodes=1)
                self._last_request = RunRequest(options, Topology(), live=bool(options.period and self.live.plan))
        return self._last_request

    async def timeline(self, since_ms: int | None = None, until_ms: int | None = None) -> Timeline:
        return await self._host.compute(partial(self._store.timeline.between, since_ms, until_ms))

    async def current(self) -> Window | None:
        return self.live.current

    async def states(self) -> dict[int, str | None]:
        return await self._host.compute(self._store.timeline.states)

    async def name(self, number: int, name: str) -> None:
        await self._host.compute(partial(self._store.timeline.name, number, name))
        await self.live.reload()
        self.events.publish(ClusterNamed(number, name.strip()))

    async def run(self, request: RunRequest, tell: Tell) -> Outcome:
        """A run that is not stored, for a fleet that lasts no longer than its caller."""
        wait = Deadline(request.timeout_s, tell)
        await self._take_turn(request, wait)
        try:
            return (await self._conduct(request, wait))[0]
        finally:
            self._turn.release()

    async def _run_for(self, operator: Link, request: RunRequest) -> int:
        """An operator who hangs up cancels the run. One who merely falls silent finds it in the store."""
        running = asyncio.create_task(self.stored_run(request, lambda event: operator.send(encode(Progress(event)))))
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

    async def stored_run(self, request: RunRequest, tell: Tell) -> int:
        """Returns the run's number. A run with windows keeps the numbers and names of the timeline's states."""

        def tell_all(event: RunEvent) -> None:
            tell(event)
            self.events.publish(RunProgressed(event))

        if request.live and request.options.period is None:
            raise InputError("--live labels new windows of time. Add --window, such as --window 5min.")
        wait = Deadline(request.timeout_s, tell_all)
        await self._take_turn(request, wait)
        failure: str | None = "The run was cancelled."
        sent_bytes = 0
        try:
            number = await self._host.compute(partial(self._store.begin_run, request.options.method))
            aligned = await self._host.compute(partial(with_known_states, request, self._store.timeline))
            outcome, model_id = await self._conduct(aligned, wait)
            live = plan_of(number, model_id, outcome) if request.live else None
            await self._host.compute(partial(self._store.finish_run, number, outcome, live))
            failure, self._last_request = None, request
            sent_bytes = outcome.traffic.total_bytes if outcome.traffic else 0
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
                with suppress(RunError):
                    await self.live.reload()
                    for record in await self.runs(1):
                        self.events.publish(RunEnded(record, sent_bytes))
            finally:
                self._turn.release()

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

    async def _take_turn(self, request: RunRequest, wait: Deadline) -> None:
        if self._n_waiting >= _MAX_WAITING_RUNS:
            raise RunError(f"{_MAX_WAITING_RUNS} runs are already waiting. Try again later.")
        self._n_waiting += 1
        try:
            await wait.on(self._gather(request.wait_for), partial(self._missing, request.wait_for))
            await wait.on(self._turn.acquire(), lambda: "an earlier run to finish" if self._turn.locked() else "")
        finally:
            self._n_waiting -= 1

    async def _conduct(self, request: RunRequest, wait: Deadline) -> tuple[Outcome, int]:
        """The outcome, and the id of the model that it left on the nodes."""
        run = Run(self._host, self._roster, self._server, request.options, request.topology, wait.tell)
        self._tree = lambda: run.tree
        try:
            return await wait.on(run.conduct(request.min_nodes), run.waiting_for), run.model_id
        finally:
            tree = run.tree
            self._tree = lambda: tree

    async def _gather(self, wait_for: int) -> None:
        loop = asyncio.get_running_loop()
        if wait_for:
            await self._roster.refresh()
        while self._missing(wait_for):
            self._roster.changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._settled_at if loop.time() < self._settled_at else None):
                    await self._roster.changed.wait()

    def _missing(self, wait_for: int) -> str:
        online = [member for member in self._roster.online if member.is_answering]
        n_online = len(online)
        if n_online < wait_for:
            return f"{wait_for} nodes to join ({n_online} so far)"
        if wait_for and (n_able := sum(bool(m.data and m.data.can_vote) for m in online)) < wait_for:
            unable = [
                f"{m.name}: {m.data.words.rstrip('.')}" for m in self._roster.online if m.data and not m.data.can_vote
            ]
            return f"{wait_for} nodes that can vote ({'; '.join([f'{n_able} so far', *unable[:3]])})"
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
