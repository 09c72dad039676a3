"""A node's part in one attempt: take each query from its parent, ask its children, answer, merge and reply."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import treevote.protocol.run  # noqa: F401  (fills QUERIES)
from treevote.errors import BadMessageError, InputError, TreevoteError
from treevote.node.sources.discretion import Discretion
from treevote.node.state import NodeState
from treevote.protocol.query import QUERIES, NodeContext, Query
from treevote.runtime.branches import Audience, Branch, BranchError, BranchRound, branch_rounds
from treevote.runtime.host import Host
from treevote.wire.codec import decode, encode, unwrap, wrap
from treevote.wire.endpoints import LinkClient, LinkServer
from treevote.wire.limits import MAX_MESSAGE_BYTES, MAX_QUERY_CELLS, max_body_bytes
from treevote.wire.link import Link, LinkError
from treevote.wire.messages import Ask, Assign, Busy, Counted, Fault, Reply, Report, as_text

_SLOW_S = 2.0


class _Step(NamedTuple):
    """One round as this node sees it."""

    number: int
    query: Query[Any]
    is_asked: bool
    branch_rounds: list[BranchRound]


class Relay:
    """Its children are admitted from the moment that it is made."""

    def __init__(
        self,
        host: Host,
        state: NodeState,
        server: LinkServer,
        place: Assign,
        context: NodeContext,
        report: Callable[[Report], None],
    ) -> None:
        self._host, self._state, self._context, self._report = host, state, context, report
        self.attempt = place.attempt
        starts = list(accumulate((child.n_nodes for child in place.children), initial=place.index + 1))
        self._subtree = range(place.index, starts[-1])
        self._branches = [
            Branch(range(start, start + child.n_nodes), server.expect(child.key, Link(place.attempt, host.silence_s)))
            for start, child in zip(starts, place.children, strict=False)
        ]
        self._up = Link(place.attempt, host.silence_s)
        self._up.max_bytes = MAX_MESSAGE_BYTES
        self._last_round, self._phase = 0, "connect"
        self._down_bytes, self._up_bytes = Counter[str](), Counter[str]()
        self._warning, self._lacks_model = "", False
        self._started_at = asyncio.get_running_loop().time()

    async def serve(self, line_to_parent: Callable[[], Awaitable[LinkClient]]) -> None:
        """Run until cancelled, or until a fault, which goes to the coordinator."""
        try:
            await self._connect(line_to_parent)
            while True:
                await self._round()
        except BranchError as error:
            self._blame(error.index, "malformed" if error.is_malformed else "silent", error)
        except LinkError as error:
            self._blame(None, "silent", error)
        except BadMessageError as error:
            self._blame(None, "malformed", error)
        except Exception as error:
            kind = "bad input" if isinstance(error, InputError) else "failed"
            self._blame(self._context.index, kind, Discretion().words(error))

    def close(self) -> Counted:
        for link in (self._up, *(branch.link for branch in self._branches)):
            link.close(tell=False)
        self._enter(self._phase)
        waited_s = asyncio.get_running_loop().time() - self._started_at
        is_cut_off = not self._up.was_heard and waited_s > self._host.silence_s / 2
        counts = +self._down_bytes, +self._up_bytes
        return Counted(self.attempt, is_cut_off, *counts, as_text(self._warning), self._lacks_model)

    async def _connect(self, line_to_parent: Callable[[], Awaitable[LinkClient]]) -> None:
        try:
            line = await line_to_parent()
        except OSError as error:
            raise LinkError(str(error)) from None
        # Once the parent has answered, a new connection would only throw away what a slow network has queued.
        self._up.on_quiet = lambda: None if self._up.was_heard else line.redial()
        line.attach(self._up).probe()

    async def _round(self) -> None:
        data = await self._up.receive()
        if not self._branches:
            # Most nodes are leaves, and a trip to a thread costs more than most of their steps.
            step, reply = await self._work(partial(self._answer_alone, data))
            self._begin(step)
        else:
            step = await self._work(partial(self._read, data))
            self._begin(step)
            own = await self._work(partial(self._answer, step))
            arrived = [await branch_round.wait() for branch_round in step.branch_rounds]
            reply = await self._work(partial(self._merge, step, own, arrived))
        self._up.send(reply)

    def _read(self, data: bytes) -> _Step:
        ask: Ask = decode(data, Ask)
        if ask.round <= self._last_round:
            raise BadMessageError(f"it asked round {ask.round} after round {self._last_round}")
        if ask.query not in QUERIES:
            raise BadMessageError(f"there is no query {ask.query[:50]!r} in this version of treevote")
        query = unwrap(ask.parcel, QUERIES[ask.query], MAX_QUERY_CELLS, max_body_bytes(len(self._subtree)))
        audience = Audience.read(ask.to, self._subtree)
        is_asked = audience.edges[0] == self._context.index
        return _Step(ask.round, query, is_asked, branch_rounds(ask.round, query, ask.parcel, audience, self._branches))

    def _begin(self, step: _Step) -> None:
        if self._last_round == 0:
            self._phase = step.query.phase
        self._last_round = step.number
        self._enter(step.query.phase)
        for branch_round in step.branch_rounds:
            branch_round.send()

    def _answer_alone(self, data: bytes) -> tuple[_Step, bytes]:
        step = self._read(data)
        return step, self._merge(step, self._answer(step), [])

    def _answer(self, step: _Step) -> list[Any]:
        context = self._context
        own = [step.query.answer(context)] if step.is_asked else []
        if context.delivered is not None and context.holding is not None:
            try:
                self._state.deliver(context.holding.ids, context.delivered)
            except (TreevoteError, OSError) as error:
                self._warning = f"could not store the consensus: {error}"
            context.delivered = None
        if context.model is not None:
            try:
                self._state.keep_model(self.attempt, context.model.to_bytes())
            except (TreevoteError, OSError) as error:
                self._warning, self._lacks_model = f"could not store its model: {error}", True
            context.model = None
        return own

    def _merge(self, step: _Step, own: list[Any], arrived: list[bytes]) -> bytes:
        merged = step.query.merge(
            own + [each.check(data) for each, data in zip(step.branch_rounds, arrived, strict=True)]
        )
        return min((encode(Reply(step.number, wrap(form))) for form in step.query.forms(merged)), key=len)

    async def _work(self, work: Callable[[], Any]) -> Any:
        """Compute, and tell the coordinator if it takes long, so that it can say whom a run is waiting for."""
        loop = asyncio.get_running_loop()
        notice = loop.call_later(_SLOW_S, self._report, Busy(self.attempt, True))
        try:
            return await self._host.compute(work)
        finally:
            notice.cancel()
            if loop.time() >= notice.when():
                self._report(Busy(self.attempt, False))

    def _enter(self, phase: str) -> None:
        """What went up so far belongs to the last phase, and what came down since then to this one."""
        self._up_bytes[self._phase] += self._up.sent_bytes - self._up_bytes.total()
        self._down_bytes[phase] += self._up.received_bytes - self._down_bytes.total()
        self._phase = phase

    def _blame(self, culprit: int | None, kind: Any, error: Exception | str) -> None:
        self._report(Fault(self.attempt, culprit, kind, as_text(error) or type(error).__name__))
