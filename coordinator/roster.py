"""Who belongs to the fleet, and who of them is in touch. A name belongs to the key that first joined under it."""

import asyncio
import hmac
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial

from treevote.coordinator.events import Channel
from treevote.coordinator.reachability import Reachability
from treevote.coordinator.store.store import Enrolment, Store
from treevote.errors import BadMessageError, InputError, RunError
from treevote.limits import MAX_NODES
from treevote.runtime.host import Host
from treevote.wire.address import Address
from treevote.wire.codec import decode, encode
from treevote.wire.keys import SECRET_BYTES, KeyPair, newcomer_keys
from treevote.wire.limits import REST_GRACE_S, REST_S, ROLL_S, TICK_S
from treevote.wire.link import ClosedError, Link, LinkError, SilenceError
from treevote.wire.messages import (
    BAD_TOKEN,
    REMOVED,
    Busy,
    Counted,
    Data,
    Fault,
    Holds,
    Join,
    Moved,
    Prepared,
    Refused,
    Report,
    Seated,
    Tried,
    Via,
    Welcome,
    check_name,
)
from treevote.wire.transport import Admission

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Member:
    name: str
    key: bytes
    address: Address
    data: Data | None  # as last known
    left_at: float  # the last contact before the present link, on the loop's clock
    link: Link | None = None
    via: Via | None = None
    is_open: bool | None = None  # whether the coordinator can connect to it, once that is known
    n_moves: int = 0  # joins and changes of route; what was learnt of an earlier one no longer counts
    tried: dict["Member", tuple[int, bool]] = field(default_factory=dict)  # parents: their `n_moves`, and if reached
    newest_ms: int | None = None  # the time of its log's newest row
    clock_offset_s: float | None = None  # how far its clock is ahead of the coordinator's

    @property
    def quiet_s(self) -> float:
        return asyncio.get_running_loop().time() - (self.link.heard_at if self.link else self.left_at)

    @property
    def is_answering(self) -> bool:
        return self.link is not None and self.link.unanswered_s < ROLL_S

    @property
    def is_relay(self) -> bool:
        return self.data is not None and self.data.is_relay

    @property
    def unreached(self) -> list["Member"]:
        """The nodes in touch that this one has failed to reach as its parent."""
        return [parent for parent in self.tried if parent.link and self.reaches(parent) is False]

    @property
    def problem(self) -> str:
        return "; ".join(map(self.cannot_reach, self.unreached))

    def cannot_reach(self, parent: "Member") -> str:
        return f"could not reach {parent.name} at {self.address_of(parent)}"

    def address_of(self, parent: "Member") -> Address:
        return self.via.address if self.via and self.via.key == parent.key else parent.address

    def reaches(self, parent: "Member") -> bool | None:
        """None if it has not been tried."""
        n_moves, is_reached = self.tried.get(parent, (None, None))
        return is_reached if n_moves == parent.n_moves else None

    def alert(self) -> None:
        if self.link:
            self.link.rest(None)

    def rest(self) -> None:
        if self.link:
            self.link.rest(REST_S + REST_GRACE_S)


@dataclass(frozen=True)
class Gone:
    """`how` is a verb phrase about the member, such as "stopped answering"."""

    how: str


News = Join | Report | Gone
MemberNews = tuple[Member, News]


def check_names(names: Iterable[str]) -> None:
    """Refuse the name of a column or a file that could not join as a node."""
    for name in names:
        check_name(name)


class Roster:
    def __init__(
        self, host: Host, store: Store, keys: KeyPair, listen: Address, evict: Callable[[list[bytes]], None]
    ) -> None:
        self._host, self._store, self._evict = host, store, evict
        now = asyncio.get_running_loop().time()
        self.members = {each.name: Member(*each[:4], now - each.quiet_s) for each in store.members()}
        self._names = {member.key: name for name, member in self.members.items()}
        self._revoked = store.revoked()
        self.secret = store.secret()
        if not self.secret:
            self.secret = host.entropy(SECRET_BYTES)
            store.set_secret(self.secret)
        self.newcomer_key = newcomer_keys(self.secret).public
        self._introduced: dict[bytes, None] = {}
        self.reachability = Reachability(host, keys, listen, self.members)
        self.news = Channel[MemberNews]()
        self.n_online = 0
        self.changed = asyncio.Event()
        self._editing = asyncio.Lock()

    @property
    def online(self) -> list[Member]:
        return [member for member in self.members.values() if member.link]

    @property
    def voters(self) -> list[str]:
        """The names of the members, other than relays."""
        return [name for name, member in self.members.items() if not member.is_relay]

    def knows(self, key: bytes) -> bool:
        return key in self._names

    def admits(self, key: bytes) -> Admission:
        """Only a member, or a holder of the current token, gets as far as sending a message."""
        if key in self._revoked:
            return Admission.REVOKED
        is_known = key in self._names or key == self.newcomer_key or key in self._introduced
        return Admission.ADMITTED if is_known else Admission.UNKNOWN

    def introduce(self, by: bytes, key: bytes) -> None:
        if by != self.newcomer_key:
            raise InputError(BAD_TOKEN)
        self._introduced[key] = None
        if len(self._introduced) > MAX_NODES:
            del self._introduced[next(iter(self._introduced))]

    def gateway_of(self, member: Member) -> str | None:
        return self._names.get(member.via.key) if member.via else None

    async def refresh(self, *, ports: bool = False) -> None:
        """Links at rest are quiet, so ask: afterwards `is_answering` is true of those who answered.

        With `ports`, closed ports and broken links are tried again as well.
        """
        asked = [(member, member.link.next_heard()) for member in self.online if member.link]
        for member, _ in asked:
            assert member.link is not None
            member.link.check()
        if ports:
            await self.reachability.recheck()
        while waiting := [heard for member, heard in asked if not heard.done() and member.is_answering]:
            await asyncio.wait(waiting, timeout=TICK_S)
        for _, heard in asked:
            heard.add_done_callback(lambda _: self.changed.set())

    async def attend(self, key: bytes, link: Link, join: Join) -> None:
        """Let a node in, and hear it until its link ends. Raises `InputError` or `RunError` to refuse it."""
        member = await self._enrol(key, join)
        if member.link and await _answers(member.link):
            raise InputError(
                f'"{join.name}" is already running at {member.address} with a copy of this state folder. '
                "Stop one of them, or give this one another --name."
            )
        self._check_not_revoked(key)
        if earlier := member.link:
            earlier.close()
        self.n_online += earlier is None
        has_moved = member.address != join.address
        member.link, member.address, member.via = link, join.address, join.via
        member.rest()
        link.send(encode(Welcome()))
        self.reachability.follow(member)
        log.info("%s joined from %s.", member.name, member.address)
        self._announce(member, join)
        try:
            if has_moved:
                await self._save(member)
            while True:
                await self._hear(member, link, decode(await link.receive(), Report))
        except (LinkError, BadMessageError) as error:
            if member.link is link:
                self.disconnect(member, _how(error))
                if not isinstance(error, ClosedError):
                    self.reachability.recall(member)
                await self._save(member)

    def disconnect(self, member: Member, how: str) -> None:
        if link := self._part_with(member, how):
            link.close()

    async def rotate(self) -> None:
        self._evict(await self._replace_secret(None))

    async def remove(self, name: str) -> None:
        """Revoke a node's key, and with it the join secret, which that node knows."""
        if name not in self.members:
            near = get_close_matches(name, self.members, 1)
            raise InputError(f'There is no node "{name}".' + (f' Did you mean "{near[0]}"?' if near else ""))
        member = self.members[name]
        shut_out = await self._replace_secret(member)
        if link := self._part_with(member, "was removed"):
            link.send(encode(Refused(REMOVED, True)))
            link.close()
        self._evict([*shut_out, member.key])

    async def _replace_secret(self, removing: Member | None) -> list[bytes]:
        """Returns the keys that only the old secret let in."""
        secret = self._host.entropy(SECRET_BYTES)
        async with self._editing:
            await self._host.compute(partial(self._store.set_secret, secret, removing.key if removing else None))
            shut_out = [self.newcomer_key, *(self._introduced.keys() - self._names.keys())]
            self.secret, self.newcomer_key = secret, newcomer_keys(secret).public
            self._introduced.clear()
            if removing and self._names.pop(removing.key, None):
                del self.members[removing.name]
                self._revoked.add(removing.key)
                self.reachability.forget(removing)
        return shut_out

    async def _enrol(self, key: bytes, join: Join) -> Member:
        if self._names.get(key) == join.name:
            return self.members[join.name]
        async with self._editing:
            if self._names.get(key) != join.name:
                self._check_newcomer(key, join)
                enrolment = Enrolment(join.name, key, join.address, None, 0)
                await self._host.compute(partial(self._store.save_member, enrolment))
                self.members[join.name] = Member(*enrolment[:4], asyncio.get_running_loop().time())
                self._names[key] = join.name
                self._introduced.pop(key, None)
            return self.members[join.name]

    def _check_newcomer(self, key: bytes, join: Join) -> None:
        self._check_not_revoked(key)
        if not hmac.compare_digest(join.secret, self.secret):
            raise InputError(BAD_TOKEN)
        if key in self._names:
            raise InputError(f'Its key belongs to "{self._names[key]}". Give it a state folder of its own.')
        if join.name in self.members:
            raise InputError(
                f'The name "{join.name}" is in use by another node. Choose another --name, '
                "or free this one with `treevote remove` on the coordinator."
            )
        if len(self.members) >= MAX_NODES:
            raise InputError(f"The fleet already has {MAX_NODES:,} nodes, which is the limit.")

    def _check_not_revoked(self, key: bytes) -> None:
        if key in self._revoked:
            raise InputError(REMOVED)

    async def _hear(self, member: Member, link: Link, report: Report) -> None:
        if member.link is not link:
            return
        is_changed = False
        if isinstance(report, Holds | Prepared):
            is_changed, member.data = member.data != report.data, report.data
        elif isinstance(report, Moved):
            is_changed, member.address, member.via = True, report.address, report.via
            log.info("%s now comes from %s.", member.name, member.address)
            self.reachability.follow(member)
        elif isinstance(report, Tried):
            self.reachability.hear(member, report)
        self._announce(member, report)
        # In a run, the coordinator's next command or ping does as well.
        if not isinstance(report, Prepared | Seated | Busy | Fault | Counted):
            link.acknowledge()
        if is_changed:
            await self._save(member)

    def _part_with(self, member: Member, how: str) -> Link | None:
        link, member.link = member.link, None
        if link:
            self.n_online -= 1
            member.left_at = link.heard_at
            self.reachability.forget(member)
            log.warning("%s %s.", member.name, how)
            self._announce(member, Gone(how))
        return link

    def _announce(self, member: Member, news: News) -> None:
        self.changed.set()
        self.news.publish((member, news))

    async def _save(self, member: Member) -> None:
        """A full disk must not cost a member its place."""
        async with self._editing:
            if member.key in self._names:
                enrolment = Enrolment(member.name, member.key, member.address, member.data, member.quiet_s)
                with suppress(RunError):
                    await self._host.compute(partial(self._store.save_member, enrolment))


async def _answers(link: Link) -> bool:
    """Whether a process is still at the far end. The first wait lets a dead one's last frames land."""
    for _ in range(3):
        heard_at = link.heard_at
        link.probe()
        await asyncio.sleep(TICK_S)
    return link.error is None and link.heard_at > heard_at


def _how(error: Exception) -> str:
    if isinstance(error, BadMessageError):
        return f"sent a bad message ({error})"
    return "stopped answering" if isinstance(error, SilenceError) else "disconnected"
