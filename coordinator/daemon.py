"""The coordinator daemon: it takes each new link, and hands a node to the roster and an operator to the service."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from treevote.coordinator.roster import Roster
from treevote.coordinator.service import OperatorService
from treevote.coordinator.store.store import Store
from treevote.errors import BadMessageError, InputError, RunError
from treevote.runtime.host import Host
from treevote.wire.address import Address
from treevote.wire.codec import decode, encode
from treevote.wire.endpoints import LinkServer
from treevote.wire.keys import KeyPair
from treevote.wire.limits import MAX_LINKS_PER_KEY, MAX_MESSAGE_BYTES, MAX_STRANGERS
from treevote.wire.link import Link, LinkError
from treevote.wire.messages import Introduce, Join, Refused, Request, Welcome
from treevote.wire.tasks import Tasks
from treevote.wire.transport import Admission

log = logging.getLogger(__name__)


class Coordinator:
    """`publish` is given each new join secret, in `compute`. Use it through `serving`."""

    def __init__(
        self,
        host: Host,
        store: Store,
        keys: KeyPair,
        listen: Address,
        operator_key: bytes | None = None,
        publish: Callable[[bytes], None] = lambda _: None,
    ) -> None:
        self._host, self._operator_key = host, operator_key
        self._tasks = Tasks()
        with suppress(RunError):  # on a full disk it must still start, to say so and to be pruned
            store.fail_unfinished_runs("The coordinator stopped during the run.")
        self.store, self.roster = (
            store,
            Roster(host, store, keys, listen, lambda shut_out: self._server.evict(shut_out)),
        )
        try:
            self._server = LinkServer(host.transport, listen, keys, self._admits, self._accept)
        except OSError as error:
            raise InputError(f"Cannot listen on {listen}: {error.strerror}. Choose another with --listen.") from None
        self.address = self._server.address
        self.service = OperatorService(host, store, self.roster, self._server, publish)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator["Coordinator"]:
        self._tasks.start(self.service.live.serve())
        for member in self.roster.members.values():
            self.roster.reachability.recall(member)
        try:
            yield self
        finally:
            self._tasks.cancel()
            self._server.close()
            await self.roster.reachability.close()
            await self._tasks.wait()

    def _admits(self, key: bytes) -> Admission:
        return Admission.ADMITTED if key == self._operator_key else self.roster.admits(key)

    def _accept(self, key: bytes, session: int) -> None:
        """Newcomers cannot crowd out a member, nor members the operator."""
        is_operator = key == self._operator_key
        has_room = self.roster.knows(key) or len(self._tasks) - self.roster.n_online < MAX_STRANGERS
        is_greedy = key != self.roster.newcomer_key and self._server.n_links(key) >= MAX_LINKS_PER_KEY
        if is_operator or (has_room and not is_greedy):
            link = self._server.expect(key, Link(session, self._host.silence_s, keepalive=True))
            if is_operator:
                link.max_bytes = MAX_MESSAGE_BYTES
            self._tasks.start(self._attend(key, link))

    async def _attend(self, key: bytes, link: Link) -> None:
        try:
            with suppress(LinkError, BadMessageError, TimeoutError):
                try:
                    await self._serve(key, link)
                except (InputError, RunError) as error:
                    link.send(encode(Refused(str(error), isinstance(error, InputError))))
                async with asyncio.timeout(self._host.silence_s):
                    await link.flush()
        finally:
            link.close()

    async def _serve(self, key: bytes, link: Link) -> None:
        is_operator = key == self._operator_key
        async with asyncio.timeout(None if is_operator else 2 * self._host.silence_s):
            first = decode(await link.receive(), Introduce | Join | Request)
        if isinstance(first, Introduce):
            self.roster.introduce(key, first.key)
            link.send(encode(Welcome()))
        elif isinstance(first, Join):
            try:
                await self.roster.attend(key, link, first)
            except (InputError, RunError) as error:
                log.warning("Refused %s at %s. %s", first.name, first.address, error)
                raise
        elif is_operator:
            await self.service.serve(link, first)
        else:
            raise InputError("Only the operator's key may make that request.")
