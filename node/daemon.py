"""The node daemon: find the coordinator, join it, do as it says, and find it again whenever it is lost."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from treevote.choices import NODE_PORT
from treevote.errors import BadMessageError, InputError, RunError
from treevote.node.session import ControlSession
from treevote.node.sources.source import Source
from treevote.node.state import NodeState, NoTokenYetError
from treevote.runtime.host import Host
from treevote.runtime.state_folder import BEAT_S
from treevote.wire.address import ANY_PORT, EVERYWHERE, Address
from treevote.wire.codec import decode, encode
from treevote.wire.endpoints import LinkClient, LinkServer
from treevote.wire.frames import OtherVersionError
from treevote.wire.keys import Token
from treevote.wire.limits import MAX_MESSAGE_BYTES
from treevote.wire.link import ClosedError, Link, LinkError, SilenceError
from treevote.wire.messages import Command, Join, Refused, Welcome
from treevote.wire.transport import Route

_RETRY_S = 1.0
# A node outwaits a coordinator that is only held up. One that is gone or has moved is noticed sooner.
_PATIENCE = 6

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Addresses:
    """What the user said, if anything. In `advertise`, `ANY_PORT` means the port listened on."""

    listen: Address | None = None
    advertise: Address | None = None
    coordinator: Address | None = None


class NodeDaemon:
    def __init__(
        self, host: Host, state: NodeState, name: str, source: Source, addresses: Addresses | None = None
    ) -> None:
        self._host, self._state, self._name, self._source = host, state, name, source
        self._addresses = addresses or Addresses()
        self._server: LinkServer | None = None
        self._complaints: set[str] = set()
        self.joined = asyncio.Event()

    async def serve(self) -> None:
        """Run until cancelled. Raises `InputError` or `RunError` if the node can never join as it is set up."""
        try:
            if self._addresses.listen:
                self._listen(EVERYWHERE)
            while True:
                try:
                    token = await self._host.compute(self._state.token)
                except NoTokenYetError as error:
                    self._complain(str(error))
                else:
                    for address in [self._addresses.coordinator] if self._addresses.coordinator else token.addresses:
                        if await self._try(address, token):
                            break
                await asyncio.sleep(_RETRY_S)
        finally:
            if self._server:
                self._server.close()

    async def _try(self, address: Address, token: Token) -> bool:
        """Serve the coordinator at `address` for as long as that lasts. False if it was never joined."""
        try:
            route = await self._host.transport.reach(address)
        except OSError as error:
            self._complain(f"Waiting for the coordinator at {address}: {error.strerror or error}.")
            return False
        server = self._listen(route.here)
        line = LinkClient(self._host.transport, route.there, token.key, self._state.keys)
        control = line.attach(Link(self._host.new_session(), self._host.silence_s, keepalive=True, opens=True))
        control.max_bytes = MAX_MESSAGE_BYTES
        minding = asyncio.create_task(self._mind(line, control, address, route))
        try:
            await self._join(control, token, self._advertised(server, route))
            log.info("%s joined the coordinator at %s, and listens on %s.", self._name, address, server.address)
            await self._work(
                ControlSession(self._host, self._state, self._source, server, control, line), control, token
            )
        except OtherVersionError as error:
            raise RunError(error.advice("The coordinator", "this node")) from None
        except (LinkError, BadMessageError) as error:
            if isinstance(error, SilenceError) and not control.was_heard:
                self._complain(
                    f"Something listens at {address}, but it does not answer to the key in the join token. "
                    "Is the token from another coordinator, or from before its state folder was replaced?"
                )
            else:
                self._complain(f"Lost the coordinator at {address}: {error}. Trying again.")
        finally:
            had_joined = self.joined.is_set()
            self.joined.clear()
            minding.cancel()
            line.close()
        return had_joined

    async def _join(self, control: Link, token: Token, advertised: Address) -> None:
        control.send(encode(Join(self._name, token.secret, advertised)))
        _heed(decode(await control.receive(), Welcome | Refused))
        control.silence_s *= _PATIENCE
        self._complaints.clear()
        self.joined.set()

    async def _work(self, session: ControlSession, control: Link, token: Token) -> None:
        keeping = asyncio.create_task(self._keep_state(control, token))
        try:
            while True:
                command = decode(await control.receive(), Command | Refused)
                _heed(command)
                session.obey(command)
        finally:
            keeping.cancel()
            control.close()
            await session.close()

    async def _keep_state(self, control: Link, token: Token) -> None:
        try:
            await self._host.compute(partial(self._state.joined, token))
        except RunError as error:
            log.warning("%s", error)
        while True:
            if asyncio.get_running_loop().time() - control.heard_at < self._host.silence_s:
                with suppress(OSError):
                    await self._host.compute(self._state.beat)
            await asyncio.sleep(BEAT_S)

    async def _mind(self, line: LinkClient, control: Link, address: Address, route: Route) -> None:
        """While the coordinator is quiet, connect anew, and start over if either side has a new address."""
        quiet = asyncio.Event()
        control.on_quiet = quiet.set
        while await quiet.wait():
            heard_at = control.heard_at
            try:
                found = await self._host.transport.reach(address)
            except OSError as error:
                if asyncio.get_running_loop().time() - control.heard_at > self._host.silence_s:
                    control.fail(ClosedError(error.strerror or error))
                # Look again even if the link comes back, since it may do so from a new address.
                await asyncio.sleep(_RETRY_S)
                continue
            quiet.clear()
            if found != route:
                control.fail(ClosedError("an address has changed"))
            elif control.heard_at == heard_at:
                line.redial()

    def _listen(self, here: str) -> LinkServer:
        """By default, on the address from which the coordinator is reached, and on the usual port if it is free."""
        listen, advertise = self._addresses.listen, self._addresses.advertise
        if listen:
            choices = [listen]
        elif advertise and advertise.port != ANY_PORT:
            choices = [Address(EVERYWHERE, advertise.port)]
        else:
            choices = [Address(EVERYWHERE if advertise else here, port) for port in (NODE_PORT, ANY_PORT)]
        if self._server and (listen or advertise or self._server.address.host == here):
            return self._server
        if self._server:
            self._server.close()
        for address in choices:
            try:
                self._server = LinkServer(self._host.transport, address, self._state.keys)
                return self._server
            except OSError as error:
                problem = f"Cannot listen on {address}: {error.strerror}. Choose another address with --listen."
        raise InputError(problem)

    def _advertised(self, server: LinkServer, route: Route) -> Address:
        said = self._addresses.advertise or server.address
        return Address(route.here if said.is_everywhere else said.host, said.port or server.address.port)

    def _complain(self, problem: str) -> None:
        if problem not in self._complaints:
            self._complaints.add(problem)
            log.warning("%s", problem)


def _heed(message: object) -> None:
    if isinstance(message, Refused):
        if message.is_bad_input:
            raise InputError(f"The coordinator refused this node. {message.reason}")
        raise ClosedError(message.reason.rstrip("."))
