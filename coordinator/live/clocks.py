"""How far each node's clock is from the coordinator's, whose clock is wrong, and how fresh each log is."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from statistics import median_low

from treevote.coordinator.roster import Gone, Member, MemberNews, Roster
from treevote.runtime.host import Host
from treevote.wire.codec import encode
from treevote.wire.messages import AskTime, Join, Pulse

# A pulse that came unasked may have been delayed, so one that is this far out only prompts a measurement.
_DOUBT_S = 0.2
_ANSWER_S = 2.0
# The nodes are not followed further into the future, since a stored window holds up all that come before it.
_MOST_AHEAD_S = 3_600


class Clocks:
    """`on_judged` hears of a node after each measurement of it, and whenever its clock turns out right after all.

    The coordinator's own clock is the wrong one if most nodes share an offset from it, and none agrees with it.
    """

    def __init__(
        self, host: Host, roster: Roster, tolerance_s: Callable[[], float], on_judged: Callable[[Member], None]
    ) -> None:
        self._host, self._roster, self._on_judged = host, roster, on_judged
        self._tolerance_s = tolerance_s
        self.shared_offset_s = 0.0  # how far the nodes are ahead, if the coordinator's clock is the wrong one
        self.wrong_from_ms: dict[str, int] = {}  # for each node whose clock is wrong, when that was found
        self.wrong_until_ms: dict[str, int] = {}  # when each was last measured wrong beside a node that is right
        self._awaited: set[Member] = set()
        self._doubted: set[Member] = set()  # those whose last measurement may be from before a clock jumped
        self._all_answered = asyncio.Event()
        roster.news.subscribe(self._hear)

    def now_ms(self) -> int:
        """The fleet's time of day."""
        return self._host.now_ms() + round(1000 * self._followed_offset_s)

    def latest_ms(self) -> int:
        """The time of day by the coordinator's clock or by the nodes' median one, whichever is later."""
        return self._host.now_ms() + round(1000 * max(median_low(self._offsets_s() or [0]), 0))

    def spoilt_ms(self, member: Member, place_ms: int) -> tuple[int, int]:
        """The stretch in which a node's wrong clock may have misdated rows, from `place_ms` on, as far as is proven."""
        found_ms = self.wrong_from_ms[member.name]
        until_ms = self.wrong_until_ms.get(member.name, found_ms)
        behind_ms = max(round(1000 * (self._followed_offset_s - (member.clock_offset_s or 0))), 0)
        # A clock that is far behind, as after a power cut, dates its rows among windows that have their votes.
        from_ms = found_ms - (behind_ms if until_ms - behind_ms >= place_ms else 0)
        return from_ms, until_ms if member.name in self.wrong_until_ms else from_ms

    async def refresh(self) -> None:
        """Ask every node in touch, and wait a moment for the answers."""
        for member in self._roster.online:
            self.ask(member)
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_S):
                while self._awaited:
                    self._all_answered.clear()
                    await self._all_answered.wait()

    def ask(self, member: Member) -> None:
        if member.link:
            self._awaited.add(member)
            member.link.send(encode(AskTime(self._host.now_ms())))

    @property
    def _followed_offset_s(self) -> float:
        return self.shared_offset_s if self.shared_offset_s < _MOST_AHEAD_S else 0

    def _offsets_s(self) -> list[float]:
        fresh = (each for each in self._roster.online if each not in self._doubted and not each.is_relay)
        return [each.clock_offset_s for each in fresh if each.clock_offset_s is not None]

    def _is_wrong(self, offset_s: float) -> bool:
        return abs(offset_s - self._followed_offset_s) > self._tolerance_s()

    def _hear(self, heard: MemberNews) -> None:
        member, news = heard
        if isinstance(news, Join):
            member.clock_offset_s = None
            self.ask(member)
        elif isinstance(news, Gone):
            self._answered(member)
        elif isinstance(news, Pulse):
            member.newest_ms = news.newest_ms
            least_s = (news.clock_ms - self._host.now_ms()) / 1000
            if news.asked_ms is not None:
                # The node read its clock between the question and now. It gets the benefit of that doubt.
                member.clock_offset_s = min(max(least_s, 0), (news.clock_ms - news.asked_ms) / 1000)
                self._judge(member, member.clock_offset_s)
            elif abs(least_s - (member.clock_offset_s or 0)) > _DOUBT_S:
                self.ask(member)

    def _judge(self, member: Member, offset_s: float) -> None:
        is_wrong = self._is_wrong(offset_s) and not member.is_relay
        if is_wrong and member.name not in self.wrong_from_ms and member not in self._doubted:
            for other in self._roster.online:
                if other is not member and other not in self._doubted:
                    self._doubted.add(other)
                    self.ask(other)
        self._answered(member)
        if is_wrong:
            self.wrong_from_ms.setdefault(member.name, self.now_ms())
        if is_wrong or member.name in self.wrong_from_ms:
            self._compare(member)
        elif not member.is_relay:
            for name in sorted(self.wrong_from_ms.keys() - self.wrong_until_ms.keys()):
                if (suspect := self._roster.members.get(name)) and suspect not in self._awaited:
                    self.ask(suspect)
        self._on_judged(member)

    def _compare(self, measured: Member) -> None:
        offsets_s = self._offsets_s()
        middle_s = median_low(offsets_s or [0])
        n_sharing = sum(abs(each - middle_s) <= self._tolerance_s() for each in offsets_s)
        is_shared = 2 * n_sharing > max(len(self._roster.voters), 2) and min(map(abs, offsets_s)) > self._tolerance_s()
        self.shared_offset_s = middle_s if is_shared else 0
        if not all(map(self._is_wrong, offsets_s)):
            self.wrong_until_ms[measured.name] = self.now_ms()
        for member in self._roster.online:
            offset_s = member.clock_offset_s
            if member.name in self.wrong_from_ms and offset_s is not None and not self._is_wrong(offset_s):
                del self.wrong_from_ms[member.name]
                self._on_judged(member)
        self.wrong_until_ms = {name: at for name, at in self.wrong_until_ms.items() if name in self.wrong_from_ms}

    def _answered(self, member: Member) -> None:
        self._doubted.discard(member)
        self._awaited.discard(member)
        if not self._awaited:
            self._all_answered.set()
