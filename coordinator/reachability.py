"""Who can be a parent, and whose. It is learnt when a node joins or a link is first planned, and then rechecked.

The coordinator knocks on a node's port, and asks a child to knock on its parent's. A knock also wakes a node that is
at rest on a link which the coordinator has lost.
"""

import asyncio
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from treevote.coordinator.topology.plan import Edge, Obstacles
from treevote.runtime.host import Host
from treevote.wire.address import Address
from treevote.wire.codec import encode
from treevote.wire.keys import KeyPair
from treevote.wire.limits import FIRST_RECHECK_S, RECALL_S, RECHECK_S, REST_S, RETRY_S
from treevote.wire.messages import Tried, TryParent
from treevote.wire.tasks import Tasks

if TYPE_CHECKING:
    from treevote.coordinator.roster import Member


class Reachability:
    def __init__(self, host: Host, keys: KeyPair, listen: Address, members: Mapping[str, "Member"]) -> None:
        self._host, self._keys, self._members = host, keys, members
        self._listen = listen
        self._watches: dict[Member, asyncio.Task[None]] = {}
        self._tasks = Tasks()
        self._knocks: dict[Member, asyncio.Task[None]] = {}
        self._tries: dict[Member, dict[bytes, asyncio.Future[bool | None]]] = {}

    def obstacles(self, also_broken: Collection[Edge] = ()) -> Obstacles:
        """As far as they are known now."""
        online = [member for member in self._members.values() if member.link]
        names = {member.key: member.name for member in online}
        return Obstacles(
            broken={*also_broken, *((child.name, parent.name) for child in online for parent in child.unreached)},
            closed={member.name for member in online if member.is_open is False},
            gateways={member.name: names.get(member.via.key) for member in online if member.via},
        )

    def follow(self, member: "Member") -> None:
        """Start afresh with a member that has joined or moved."""
        self.forget(member)
        member.n_moves, member.is_open = member.n_moves + 1, None
        member.tried.clear()
        self._knock(member)
        self._watches[member] = self._tasks.start(self._watch(member))

    def recall(self, member: "Member") -> None:
        """Knock until the member is back, or must have noticed by its own next ping that it is lost."""
        self.forget(member)
        if member.via is None and member.address.port:
            self._watches[member] = self._tasks.start(self._recall(member))

    def forget(self, member: "Member") -> None:
        for tasks in (self._watches, self._knocks):
            if task := tasks.pop(member, None):
                task.cancel()
        for answer in self._tries.pop(member, {}).values():
            answer.set_result(None)

    def hear(self, member: "Member", tried: Tried) -> None:
        if answer := self._tries.get(member, {}).pop(tried.key, None):
            answer.set_result(tried.is_reached)

    def broke(self, child: "Member", parent: "Member") -> None:
        """A link has failed in a run. Perhaps the parent's port has been closed."""
        child.tried[parent] = parent.n_moves, False
        self._knock(parent)
        self._watch_closely(child)
        self._watch_closely(parent)

    async def settle(self, members: Iterable["Member"]) -> None:
        """Wait for the knocks on these members that are under way."""
        if knocks := [self._knocks[member] for member in members if member in self._knocks]:
            await asyncio.wait(knocks)

    async def verify(self, links: Collection[tuple["Member", "Member"]]) -> list[tuple["Member", "Member"]]:
        """Try the (child, parent) links that are new, and give those that cannot be used."""
        new = [(child, parent) for child, parent in links if child.reaches(parent) is None]
        await asyncio.gather(*(self._try(*link) for link in new))
        failed = [(child, parent) for child, parent in links if child.reaches(parent) is False]
        for child, _ in failed:
            self._watch_closely(child)
        return failed

    async def recheck(self) -> None:
        """Try every closed port and broken link now. A node that has stopped answering is not waited for."""
        online = [member for member in self._members.values() if member.link]
        doubts = [self._tasks.start(self._look(member)) for member in online if not member.is_open or member.unreached]
        if doubts:
            await asyncio.wait(doubts, timeout=2 * RETRY_S)

    async def close(self) -> None:
        await self._tasks.close()

    def _watch_closely(self, member: "Member") -> None:
        if member.link:
            self._watches.pop(member).cancel()
            self._watches[member] = self._tasks.start(self._watch(member))

    async def _watch(self, member: "Member") -> None:
        wait_s = FIRST_RECHECK_S
        await self.settle([member])
        if member.via:
            for gateway in [each for each in self._members.values() if each.key == member.via.key]:
                if member.reaches(gateway) is None:
                    await self._try(member, gateway)
        while member.link:
            is_doubted = member.is_open is False or member.unreached
            await asyncio.sleep(wait_s if is_doubted else RECHECK_S)
            wait_s = min(2 * wait_s, RECHECK_S)
            # Along with the node's own pulse, so that no stretch of quiet is cut short.
            if member.link and await member.link.next_heard():
                await self._look(member)

    async def _look(self, member: "Member") -> None:
        self._knock(member)
        await asyncio.gather(self.settle([member]), *(self._try(member, parent) for parent in member.unreached))

    def _knock(self, member: "Member") -> None:
        async def knock() -> None:
            member.is_open = await self._is_open(member)
            del self._knocks[member]

        if member.link and member.via is None and member not in self._knocks:
            self._knocks[member] = self._tasks.start(knock())

    async def _is_open(self, member: "Member") -> bool:
        address = member.address.seen_from(self._listen.host)
        return await self._host.transport.knock(address, member.key, self._keys, self._host.silence_s / 2)

    async def _try(self, child: "Member", parent: "Member") -> None:
        if child.link is None or parent.link is None:
            return
        n_moves, tries = parent.n_moves, self._tries.setdefault(child, {})
        if parent.key not in tries:
            tries[parent.key] = asyncio.get_running_loop().create_future()
            child.link.send(encode(TryParent(child.address_of(parent), parent.key)))
        if (is_reached := await asyncio.shield(tries[parent.key])) is not None:
            child.tried[parent] = n_moves, is_reached

    async def _recall(self, member: "Member") -> None:
        wait_s = RETRY_S
        with suppress(TimeoutError):
            async with asyncio.timeout(REST_S):
                while True:
                    await self._is_open(member)
                    await asyncio.sleep(wait_s)
                    wait_s = min(2 * wait_s, RECALL_S)
