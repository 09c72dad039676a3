"""The node daemon: find the coordinator, join it, do as it says, and find it again whenever it is lost."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial

from treevote.errors import BadMessageError, RunError
from treevote.node.dialler import Dialler, heed
from treevote.node.live import KeepsWindows
from treevote.node.ports import Addresses, Ports
from treevote.node.session import ControlSession
from treevote.node.sources.source import Source
from treevote.node.state import NodeState, NoTokenYetError
from treevote.runtime.host import Host
from treevote.runtime.state_folder import BEAT_S
from treevote.wire.address import Address
from treevote.wire.codec import decode
from treevote.wire.frames import OtherVersionError
from treevote.wire.keys import Token
from treevote.wire.limits import FIRST_RETRY_S, PULSE_S, RETRY_S
from treevote.wire.link import Link, LinkError, SilenceError
from treevote.wire.messages import Command, Refused
from treevote.wire.tasks import start_task

log = logging.getLogger(__name__)


class NodeDaemon:
    def __init__(
        self, host: Host, state: NodeState, name: str, source: Source, addresses: Addresses | None = None
    ) -> None:
        self._host, self._state, self._name, self._source = host, state, name, source
        self._addresses = addresses or Addresses()
        self._complaints: set[str] = set()
        self.joined = asyncio.Event()

    async def serve(self) -> None:
        """Run until cancelled. Raises `InputError` or `RunError` if the node can never join as it is set up."""
        if isinstance(self._source, KeepsWindows) and self._state.folder:
            self._source.attach(self._state.folder / "log", self._host.clock)
        retry_s = FIRST_RETRY_S
        with closing(Ports(self._host.transport, self._state.keys, self._addresses)) as ports:
            ports.claim()
            while True:
                try:
                    token = await self._host.compute(self._state.token)
                except NoTokenYetError as error:
                    self._complain(str(error))
                else:
                    ways = self._addresses.coordinators or token.addresses
                    for address in ways:
                        if await self._try(address, ways, token, ports):
                            retry_s = FIRST_RETRY_S
                            break
                await asyncio.sleep(retry_s)
                retry_s = min(2 * retry_s, RETRY_S)

    async def _try(self, address: Address, ways: Sequence[Address], token: Token, ports: Ports) -> bool:
        """Serve the coordinator, reached first by `address`, while that lasts. False if it was never joined."""
        try:
            route = await self._host.transport.reach(address)
            if route.is_mute:
                raise OSError("it accepts connections, but says nothing")
        except OSError as error:
            self._complain(f"Waiting for the coordinator at {address}: {error.strerror or error}.")
            return False
        dialler = Dialler(self._host, self._state.keys, token, ports, ways, address, route)
        try:
            await dialler.join(self._name)
            self._complaints.clear()
            self.joined.set()
            log.info("%s joined the coordinator at %s, and listens on %s.", self._name, address, ports.server.address)
            await self._work(ControlSession(self._host, self._state, self._source, dialler), dialler.control, token)
        except OtherVersionError as error:
            raise RunError(error.advice("The coordinator", "this node")) from None
        except (LinkError, BadMessageError) as error:
            if isinstance(error, SilenceError) and not dialler.control.was_heard:
                self._complain(
                    f"Something listens at {address}, but it does not answer to the key in the join token. "
                    "Is the token from another coordinator, or from before its state folder was replaced?"
                )
            else:
                self._complain(f"Lost the coordinator at {dialler.address}: {error}. Trying again.")
        finally:
            had_joined = self.joined.is_set()
            self.joined.clear()
            dialler.close()
        return had_joined

    async def _work(self, session: ControlSession, control: Link, token: Token) -> None:
        chores = [start_task(each) for each in (self._keep_state(control, token), _pulse(session, control))]
        try:
            while True:
                command = decode(await control.receive(), Command | Refused)
                heed(command)
                session.obey(command)
        finally:
            for chore in chores:
                chore.cancel()
            control.close()
            await session.close()

    async def _keep_state(self, control: Link, token: Token) -> None:
        try:
            await self._host.compute(partial(self._state.joined, token))
        except RunError as error:
            log.warning("%s", error)
        while True:
            if control.unanswered_s < self._host.silence_s:
                with suppress(OSError):
                    await self._host.compute(self._state.beat)
            await asyncio.sleep(BEAT_S)

    def _complain(self, problem: str) -> None:
        if problem not in self._complaints:
            self._complaints.add(problem)
            log.warning("%s", problem)


async def _pulse(session: ControlSession, control: Link) -> None:
    """A pulse that is due goes with other traffic if it can, and never cuts a stretch of quiet short."""
    while True:
        await asyncio.sleep(PULSE_S)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(control.heard_at + PULSE_S):
                await control.next_heard()
        session.live.pulse()
