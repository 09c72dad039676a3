"""A node's way to its coordinator: it opens the control link, and keeps it on whichever route works."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from treevote.errors import InputError
from treevote.node.ports import Ports
from treevote.runtime.host import Host
from treevote.wire.address import Address
from treevote.wire.codec import decode, encode
from treevote.wire.endpoints import LinkClient
from treevote.wire.frames import Frame, FrameKind
from treevote.wire.keys import KeyPair, Token, newcomer_keys
from treevote.wire.limits import (
    FIRST_RETRY_S,
    MAX_MESSAGE_BYTES,
    NODE_PATIENCE,
    REST_S,
    RETRY_S,
    ROUTE_CHECK_S,
    SPARE_S,
)
from treevote.wire.link import ClosedError, Link, NotAdmittedError
from treevote.wire.messages import BAD_TOKEN, REMOVED, Introduce, Join, Message, Moved, Refused, Via, Welcome
from treevote.wire.tasks import start_task
from treevote.wire.transport import Closable, Route

log = logging.getLogger(__name__)


class Dialler:
    """It lasts as long as one control link. `ways` are the addresses to try, and `address` the one in use."""

    control: Link

    def __init__(
        self,
        host: Host,
        keys: KeyPair,
        token: Token,
        ports: Ports,
        ways: Sequence[Address],
        address: Address,
        route: Route,
    ) -> None:
        self._host, self._keys, self._token, self._ways = host, keys, token, list(ways)
        self.ports, self.address, self.route = ports, address, route
        self._line: LinkClient | None = None
        self._stand_in: Closable | None = None
        self._minding: asyncio.Task[None] | None = None
        self._keeping_spare: asyncio.Task[None] | None = None
        self._doubt = asyncio.Event()
        self._is_quiet = False

    @property
    def leads_to(self) -> tuple[Address, bytes]:
        return self.route.there, self._token.key

    async def join(self, name: str) -> None:
        """Raises `InputError` if the node is refused."""
        self.ports.listen(self.route.here)
        join = Join(name, self._token.secret, self.ports.advertised(self.route), self._via())
        if not await self._open(self._keys, join):
            is_introduced = await self._open(newcomer_keys(self._token.secret), Introduce(self._keys.public))
            if not is_introduced:
                heed(Refused(BAD_TOKEN, True))
            if not await self._open(self._keys, join):
                raise ClosedError("it has forgotten this node's key")
        assert self._line is not None
        self.control.silence_s *= NODE_PATIENCE
        self.control.on_quiet, self._line.on_break = self._hear_quiet, self._doubt.set
        self.ports.on_knock = self._hear_knock
        self.ports.open_gateway(self.route)
        self.rest()
        self._minding = start_task(self._mind(self._line))
        self._choose_spare()

    def alert(self, *, may_stall: bool) -> None:
        """For a run. Where the user's own code may hold the interpreter, a stand-in answers the coordinator's pings."""
        self.control.rest(None)
        if may_stall and not self._stand_in:
            greeting = Frame(FrameKind.ECHO, False, self.control.session).encode()
            self._stand_in = self._host.transport.stand_in(*self.leads_to, self._keys, greeting)

    def rest(self) -> None:
        self.control.rest(REST_S)
        self._dismiss_stand_in()

    def close(self) -> None:
        self.ports.on_knock = None
        self.ports.close_gateway()
        self._dismiss_stand_in()
        for task in filter(None, (self._minding, self._keeping_spare)):
            task.cancel()
        if self._line:
            self._line.close()

    async def _open(self, keys: KeyPair, first: Message) -> bool:
        """Open a link under these keys, and wait to be welcomed. False if the coordinator does not know them."""
        if self._line:
            self._line.close()
        self._line = line = LinkClient(self._host.transport, *self.leads_to, keys)
        self.control = link = Link(self._host.new_session(), self._host.silence_s, keepalive=True, opens=True)
        link.max_bytes, link.on_quiet = MAX_MESSAGE_BYTES, line.redial
        line.attach(link).send(encode(first))
        try:
            heed(decode(await link.receive(), Welcome | Refused))
        except NotAdmittedError as error:
            if error.is_revoked:
                heed(Refused(REMOVED, True))
            return False
        return True

    def _hear_quiet(self) -> None:
        self._is_quiet = True
        self._doubt.set()

    def _hear_knock(self, key: bytes) -> None:
        """The coordinator knocks on a member that it has lost, and may have come back at another address."""
        if key == self._token.key:
            self.control.check()

    def _dismiss_stand_in(self) -> None:
        if self._stand_in:
            self._stand_in.close()
        self._stand_in = None

    async def _mind(self, line: LinkClient) -> None:
        """Look for the way again whenever the connection drops, the link is quiet or this machine's address changes."""
        source, doubted_at = self._source(), None
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(ROUTE_CHECK_S):
                        await self._doubt.wait()
                if self._doubt.is_set() or self._source() != source:
                    self._doubt.clear()
                    self.control.check()
                    is_quiet, self._is_quiet = self._is_quiet, False
                    await self._find(line, is_quiet, is_quiet and doubted_at == self.control.heard_at)
                    source, doubted_at = self._source(), self.control.heard_at if is_quiet else doubted_at
        except (ClosedError, InputError) as error:
            self.control.fail(error)

    async def _find(self, line: LinkClient, should_redial: bool, has_redialled: bool) -> None:
        # A gateway that answers may itself have been cut off, so the next one gets a turn.
        first = self._ways.index(self.address) + (has_redialled and self.route.gateway is not None)
        heard_at, retry_s = self.control.heard_at, FIRST_RETRY_S
        while (found := await self._first_open(self._ways[first:] + self._ways[:first])) is None:
            self.ports.close_gateway()
            await asyncio.sleep(retry_s)
            should_redial, retry_s = True, min(2 * retry_s, RETRY_S)
        self.address, route = found
        if route != self.route:
            self._move(line, route)
        elif should_redial and self.control.heard_at == heard_at:
            line.redial()
        self.control.check()
        self.control.probe()
        self.control.next_heard().add_done_callback(self._reopen_gateway)

    async def _first_open(self, ways: Sequence[Address]) -> tuple[Address, Route] | None:
        """A coordinator that is only frozen is outwaited. One that is gone is given up sooner."""
        problem = None
        for address in ways:
            try:
                route = await self._host.transport.reach(address)
            except OSError as error:
                problem = (error.strerror or str(error)) if address == self.address else problem
            else:
                if not route.is_mute:
                    return address, route
        if problem and self.control.unanswered_s > self._host.silence_s:
            raise ClosedError(problem)
        return None

    def _move(self, line: LinkClient, route: Route) -> None:
        log.info("Now reaching the coordinator at %s, from %s.", self.address, route.here)
        self.route = route
        self.ports.close_gateway()
        self.ports.listen(route.here)
        line.redial(route.there)
        self.control.send(encode(Moved(self.ports.advertised(route), self._via())))
        self._choose_spare()
        if self._stand_in:
            self._dismiss_stand_in()
            self.alert(may_stall=True)

    def _choose_spare(self) -> None:
        if self._keeping_spare:
            self._keeping_spare.cancel()
        if self.route.gateway and (others := [way for way in self._ways if way != self.address]):
            self._keeping_spare = start_task(self._keep_spare(others))

    async def _keep_spare(self, others: Sequence[Address]) -> None:
        """A gateway that loses its power says nothing, so the coordinator needs another way to call."""
        await asyncio.sleep(ROUTE_CHECK_S)  # the others may be joining too
        while True:
            for address in others:
                with suppress(OSError):
                    await self._hold_spare(await self._host.transport.reach(address))
            await self._next_pulse()

    async def _hold_spare(self, route: Route) -> None:
        """Until its connection breaks."""
        has_broken = asyncio.Event()
        spare = self._host.transport.connect(
            route.there, self._token.key, self._keys, lambda _: self._hear_call(), lambda _: has_broken.set()
        )

        async def greet() -> None:
            while True:
                spare.send(Frame(FrameKind.ECHO, False, self.control.session, 1).encode())
                await self._next_pulse()

        greeting = start_task(greet())
        try:
            await has_broken.wait()
        finally:
            greeting.cancel()
            spare.close()

    async def _next_pulse(self) -> None:
        await asyncio.sleep(SPARE_S)
        await self.control.next_heard()

    def _hear_call(self) -> None:
        """The coordinator calls twice a second until it is answered, and one look for the way is enough."""
        if not self.control.unanswered_s:
            self._doubt.set()

    def _reopen_gateway(self, heard: asyncio.Future[bool]) -> None:
        if heard.result() and self.control.error is None:
            try:
                self.ports.open_gateway(self.route)
            except InputError as error:
                self.control.fail(error)

    def _source(self) -> str | None:
        try:
            return self._host.transport.source_for(self.route.there)
        except OSError:
            return None

    def _via(self) -> Via | None:
        if (gateway := self.route.gateway) is None:
            return None
        host = self.route.there.host if gateway.tree.is_everywhere else gateway.tree.host
        return Via(gateway.key, Address(host, gateway.tree.port))


def heed(message: object) -> None:
    if isinstance(message, Refused):
        if message.is_bad_input:
            raise InputError(f"The coordinator refused this node. {message.reason}")
        raise ClosedError(message.reason.rstrip("."))
