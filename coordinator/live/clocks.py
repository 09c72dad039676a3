"""How far each node's clock is from the coordinator's, and how fresh its log is."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from treevote.coordinator.roster import Gone, Member, MemberNews, Roster
from treevote.runtime.host import Host
from treevote.wire.codec import encode
from treevote.wire.messages import AskTime, Join, Pulse

# A pulse that came unasked may have been delayed, so one that is this far out only prompts a measurement.
_DOUBT_S = 0.2
_ANSWER_S = 2.0


class Clocks:
    """`on_measured` hears of each new measurement, with the node's own time in milliseconds."""

    def __init__(self, host: Host, roster: Roster, on_measured: Callable[[Member, int], None]) -> None:
        self._host, self._roster, self._on_measured = host, roster, on_measured
        self._awaited: set[Member] = set()
        self._all_answered = asyncio.Event()
        roster.news.subscribe(self._hear)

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

    def _hear(self, heard: MemberNews) -> None:
        member, news = heard
        if isinstance(news, Join):
            self.ask(member)
        elif isinstance(news, Gone):
            self._answered(member)
        elif isinstance(news, Pulse):
            member.newest_ms = news.newest_ms
            least_s = (news.clock_ms - self._host.now_ms()) / 1000
            if news.asked_ms is not None:
                # The node read its clock between the question and now. It gets the benefit of that doubt.
                member.clock_offset_s = min(max(least_s, 0), (news.clock_ms - news.asked_ms) / 1000)
                self._answered(member)
                self._on_measured(member, news.clock_ms)
            elif abs(least_s - (member.clock_offset_s or 0)) > _DOUBT_S:
                self.ask(member)

    def _answered(self, member: Member) -> None:
        self._awaited.discard(member)
        if not self._awaited:
            self._all_answered.set()
