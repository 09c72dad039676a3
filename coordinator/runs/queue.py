"""Runs take turns, each once its nodes are there, and are stored."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

import msgspec

from treevote.coordinator.events import Channel, Event, RunEnded, RunProgressed
from treevote.coordinator.live import takeover
from treevote.coordinator.live.known_states import with_known_states
from treevote.coordinator.live.labelling import LiveLabelling
from treevote.coordinator.roster import Roster
from treevote.coordinator.runs.deadline import Deadline
from treevote.coordinator.runs.digest import Digest
from treevote.coordinator.runs.run import Run
from treevote.coordinator.status import RunRequest
from treevote.coordinator.store.store import Store
from treevote.coordinator.topology.plan import Plan
from treevote.errors import InputError, Option, RunError, TreevoteError
from treevote.phrases import counted, listed
from treevote.progress import RunEvent, Tell
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.runtime.host import Host
from treevote.wire.endpoints import LinkServer

_PAUSE_PER_MEMBER_S = 2e-5
_MAX_WAITING_RUNS = 256

log = logging.getLogger(__name__)


class RunQueue:
    def __init__(
        self, host: Host, store: Store, roster: Roster, server: LinkServer, events: Channel[Event], live: LiveLabelling
    ) -> None:
        self._host, self._store, self._roster, self._server = host, store, roster, server
        self._events, self._live = events, live
        self._digest_of = lru_cache(2)(partial(Digest.of, store))  # the latest run and the live one
        self._turn = asyncio.Lock()
        self.n_waiting = 0
        self.tree: Callable[[], Plan | None] = lambda: None  # of the latest run
        # Members get this long after a restart to find the coordinator again.
        self._settled_at = asyncio.get_running_loop().time() + host.silence_s

    async def digest(self, number: int | None = None) -> Digest | None:
        """Of a run that finished, by default the latest."""
        with suppress(InputError):  # it has just been pruned
            if number := number or await self._host.compute(self._store.latest_finished):
                return await self._host.compute(partial(self._digest_of, number))
        return None

    async def last_request(self) -> RunRequest | None:
        """What would repeat the latest run that finished."""
        if last := await self.digest():
            return msgspec.structs.replace(last.request, live=bool(last.request.options.period and self._live.plan))
        return None

    async def use(self, number: int) -> None:
        async with self._turn:
            await self._live.clocks.refresh()
            await self._live.change(partial(takeover.use, self._store, number, self._live.clocks.latest_ms()))

    async def run(self, request: RunRequest, tell: Tell) -> Outcome:
        """A run that is not stored, for a fleet that lasts no longer than its caller."""
        deadline = Deadline(request.timeout_s, tell)
        await self._take_turn(request, deadline)
        try:
            return (await self._conduct(request, deadline))[0]
        finally:
            self._turn.release()

    async def stored_run(self, request: RunRequest, tell: Tell) -> int:
        """Returns the run's number. One that is held back has finished, and its record's error says why."""

        def tell_all(event: RunEvent) -> None:
            tell(event)
            self._events.publish(RunProgressed(event))

        if request.live and request.options.period is None:
            raise InputError(
                "{live} labels new windows of time. Add {window}, such as {example}.",
                live=Option("live"),
                window=Option("window"),
                example=Option("window", "5min"),
            )
        deadline = Deadline(request.timeout_s, tell_all)
        await self._take_turn(request, deadline)
        failure: str | None = "The run was cancelled."
        sent_bytes = 0
        try:
            number = await self._host.compute(partial(self._store.begin_run, request.options.method))
            complete = partial(with_known_states, self._store.timeline, request.examples)
            outcome, run = await self._conduct(request, deadline, complete)
            if outcome.options.period:
                await self._live.clocks.refresh()
            left = run.model_id, run.lacking_models, self._live.clocks.latest_ms()
            await self._live.change(partial(takeover.conclude, self._store, number, request, outcome, *left))
            failure = None
            sent_bytes = outcome.traffic.total_bytes if outcome.traffic else 0
            log.info("Run %d finished with %s in %.1f s.", number, counted(len(outcome.nodes), "node"), outcome.seconds)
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
                self._events.publish(RunEnded("failed" if failure else "finished", sent_bytes))
            finally:
                self._turn.release()

    async def _take_turn(self, request: RunRequest, deadline: Deadline) -> None:
        if self.n_waiting >= _MAX_WAITING_RUNS:
            raise RunError(f"{_MAX_WAITING_RUNS} runs are already waiting. Try again later.")
        self.n_waiting += 1
        try:
            await deadline.on(self._gather(request.wait_for), partial(self._missing, request.wait_for))
            await deadline.on(self._turn.acquire(), lambda: "an earlier run to finish" if self._turn.locked() else "")
        finally:
            self.n_waiting -= 1

    async def _conduct(
        self, request: RunRequest, deadline: Deadline, complete: Callable[[Options], Options] | None = None
    ) -> tuple[Outcome, Run]:
        run = Run(self._host, self._roster, self._server, request.options, request.topology, deadline.tell)
        self.tree = lambda: run.tree
        try:
            return await deadline.on(run.conduct(request.min_nodes, complete), run.waiting_for), run
        finally:
            tree = run.tree
            self.tree = lambda: tree

    async def _gather(self, wait_for: int) -> None:
        loop = asyncio.get_running_loop()
        if wait_for:
            await self._roster.refresh()
        while self._missing(wait_for):
            self._roster.changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._settled_at if loop.time() < self._settled_at else None):
                    await self._roster.changed.wait()
            # Each look goes over every member, so a large fleet is not looked at for each node that joins.
            await asyncio.sleep(_PAUSE_PER_MEMBER_S * len(self._roster.members))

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
