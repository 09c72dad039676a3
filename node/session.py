"""What a node does on the coordinator's commands, for as long as one control link lasts."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from treevote.ensemble.holdings import Holding
from treevote.node.dialler import Dialler
from treevote.node.live import LiveVoter, ProposesLength
from treevote.node.relay import Relay
from treevote.node.sources.discretion import Discretion
from treevote.node.sources.function import Function
from treevote.node.sources.source import NoData, Source
from treevote.node.state import NodeState
from treevote.protocol.query import NodeContext
from treevote.runtime.host import Host
from treevote.wire.address import Address
from treevote.wire.codec import encode
from treevote.wire.endpoints import LinkClient
from treevote.wire.messages import (
    Assign,
    Command,
    Counted,
    Data,
    EndAttempt,
    EndRun,
    Holds,
    LiveCommand,
    Prepare,
    Prepared,
    Report,
    Seated,
    Tried,
    TryParent,
    as_text,
)
from treevote.wire.tasks import Tasks

_CHECK_S = 5.0

log = logging.getLogger(__name__)


class ControlSession:
    """It does one thing at a time: watch its source while idle, take a snapshot, or relay in an attempt."""

    def __init__(self, host: Host, state: NodeState, source: Source, dialler: Dialler) -> None:
        self._host, self._state, self._source, self._dialler = host, state, source, dialler
        self._control = dialler.control
        self._data: Data | None = None
        self._holding: Holding | None = None
        self._relay: Relay | None = None
        self._line: LinkClient | None = None  # to the parent, which is most often the next attempt's too
        self._tries, self._turns = Tasks(), Tasks()
        self._turn: asyncio.Task[None] | None = None
        self._discretion = Discretion()
        self.live = LiveVoter(host, state, source, self._report)
        self._turn_to(self._watch)

    def obey(self, command: Command) -> None:
        if isinstance(command, LiveCommand):
            self.live.obey(command)
            self._control.acknowledge()
            return
        if isinstance(command, TryParent):
            self._tries.start(self._try_parent(command))
            return
        counted = self._leave_tree()
        match command:
            case Prepare():
                self._dialler.alert(may_stall=isinstance(self._source, Function))
                self._holding = None
                self._turn_to(partial(self._prepare, command))
            case Assign():
                self._take_place(command)
            case EndAttempt(attempt):
                self._report(counted or Counted(attempt, False, {}, {}, ""))
            case EndRun():
                self._dialler.rest()
                self._control.acknowledge()
                self._hang_up()
                self._holding = None
                self._turn_to(self._watch)

    async def close(self) -> None:
        self._leave_tree()
        self._hang_up()
        self._turn_to(None)
        self._tries.cancel()
        await self.live.close()
        await self._tries.wait()
        await self._turns.wait()

    def _turn_to(self, work: Callable[[], Coroutine[Any, Any, None]] | None) -> None:
        """A cancelled task is kept until it ends, since it may have a child process to kill."""
        if self._turn:
            self._turn.cancel()
        self._turn = self._turns.start(work()) if work else None

    def _report(self, report: Report) -> None:
        self._control.send(encode(report))

    async def _try_parent(self, parent: TryParent) -> None:
        address = parent.address.seen_from(self._dialler.route.here)
        is_reached = await self._host.transport.knock(address, parent.key, self._state.keys, self._host.silence_s / 2)
        self._report(Tried(parent.key, is_reached))

    async def _watch(self) -> None:
        if self._data is not None:
            await asyncio.sleep(_CHECK_S)
        while True:
            try:
                data = Data(True, as_text(await self._source.check()))
            except Exception as error:
                data = self._unable(error)
            if self._note(data):
                self._report(Holds(data))
            await asyncio.sleep(_CHECK_S)

    async def _prepare(self, run: Prepare) -> None:
        period, window_ms = run.request.period, 0
        try:
            if period is None or period.window_ms:
                self._holding = await self._source.snapshot(run.request)
            elif isinstance(self._source, ProposesLength):
                window_ms = await self._source.proposal(period)
            else:
                await self._source.check()
        except Exception as error:
            data = self._unable(error)
        else:
            data = self._data if self._data and self._data.can_vote else Data(True, as_text(self._source.describe()))
            if self._holding and self._holding.clustering.n_clusters == 0:
                data = Data(False, "labels no object")
        self._note(data)
        self._report(Prepared(run.run, data, window_ms))

    def _note(self, data: Data) -> bool:
        """Remember the state of the data, and say whether it changed."""
        if data == self._data:
            return False
        self._data = data
        if data.is_relay:
            log.info("Ready to relay.")
        elif data.can_vote:
            log.info("Ready to vote with %s.", data.words)
        else:
            log.warning("Cannot vote, but will still relay: %s", data.words)
        return True

    def _take_place(self, place: Assign) -> None:
        reason = "" if self._holding or not self._data else self._data.words
        context = NodeContext(place.index, self._holding, reason)
        server = self._dialler.ports.server
        self._relay = relay = Relay(self._host, self._state, server, place, context, self._report)
        if place.children:
            self._report(Seated(place.attempt))
        line: Callable[[], Awaitable[LinkClient]] = partial(self._line_to, *(place.parent or self._dialler.leads_to))
        self._turn_to(partial(relay.serve, line))

    def _leave_tree(self) -> Counted | None:
        if self._relay is None:
            return None
        self._turn_to(None)
        relay, self._relay = self._relay, None
        return relay.close()

    async def _line_to(self, address: Address, key: bytes) -> LinkClient:
        address = await self._host.transport.resolve(address.seen_from(self._dialler.route.here))
        if self._line is None or self._line.leads_to != (address, key):
            self._hang_up()
            self._line = LinkClient(self._host.transport, address, key, self._state.keys)
        return self._line

    def _hang_up(self) -> None:
        if self._line:
            self._line.close()
        self._line = None

    def _unable(self, error: Exception) -> Data:
        return Data(False, as_text(self._discretion.words(error)), isinstance(self._source, NoData))
