"""The coordinator's part in live labelling: tell each node where to go on from, add up its votes, and announce them.

The store holds each node's place beside the sums, and changes both at once. So whatever is lost, repeated or
restarted, each vote counts exactly once.
"""

import asyncio
import logging
from collections import deque
from functools import partial

import msgspec
import numpy as np

from treevote.coordinator.events import Channel, Event, FleetChanged, WindowDecided
from treevote.coordinator.live.announcer import Announcer
from treevote.coordinator.live.clocks import Clocks
from treevote.coordinator.live.decision import decide, votes_of
from treevote.coordinator.roster import Member, MemberNews, Roster
from treevote.coordinator.status import LiveStatus
from treevote.coordinator.store.records import LivePlan
from treevote.coordinator.store.timeline import TimelineStore
from treevote.errors import BadMessageError, RunError
from treevote.phrases import duration
from treevote.protocol.timeline import UNDECIDED, UNFAMILIAR, Window
from treevote.runtime.host import Host
from treevote.wire.codec import encode
from treevote.wire.messages import CannotRate, Current, Follow, Join, LiveCommand, Rated

_RETRY_S = 5.0
_MAX_WAITING_PER_NODE = 16  # messages; what is dropped is asked for again
# It is time to learn again when this share of the latest windows is unfamiliar, and they are no mere blip.
_LATEST_WINDOWS, _STALE_SHARE, _STALE_WINDOWS = 100, 0.2, 5

log = logging.getLogger(__name__)


class LiveLabelling:
    def __init__(self, host: Host, store: TimelineStore, roster: Roster, events: Channel[Event]) -> None:
        self._host, self._store, self._roster, self._events = host, store, roster, events
        self.plan, self._places = store.live_plan(), store.places()
        self._announcer = Announcer(store.current(), self._tell)
        self.clocks = Clocks(host, roster, self._judge_clock)
        self._following: set[str] = set()  # nodes that have heard the plan on their present link
        self._off_clock_from_ms: dict[str, int] = {}  # on the node's own clock
        self._inbox: deque[tuple[Member, Rated]] = deque()
        self._has_mail = asyncio.Event()
        self._is_delivery_due = False
        roster.news.subscribe(self._hear)

    @property
    def current(self) -> Window | None:
        return self._announcer.current

    async def serve(self) -> None:
        try:
            while await self._has_mail.wait():
                self._has_mail.clear()
                while self._inbox:
                    await self._take(*self._inbox.popleft())
        finally:
            self._announcer.close()

    async def reload(self) -> None:
        """Go by the store, after a run, a new name or a stop has changed it."""
        store = self._store
        plan, places, current = await self._host.compute(lambda: (store.live_plan(), store.places(), store.current()))
        if plan != self.plan:
            self.plan, self._places = plan, places
            self._following.clear()
            self._announcer.close()
            self._announcer = Announcer(self.current, self._tell)
            for member in self._roster.members.values():
                member.live_problem = ""
                _send(member, Follow(None, 0, 0))
                self.clocks.ask(member)
            self._events.publish(FleetChanged())
        if current and current != self.current:
            self._announcer.current = current
            self._tell(current, True)

    async def status(self) -> LiveStatus | None:
        if (plan := self.plan) is None:
            return None
        since_ms = plan.first * plan.window_ms
        latest = (await self._host.compute(partial(self._store.between, since_ms, None, _LATEST_WINDOWS))).clusters
        n_unfamiliar = int(np.count_nonzero(latest == UNFAMILIAR))
        share = n_unfamiliar / max(int(np.count_nonzero(latest != UNDECIDED)), 1)
        is_stale = share >= _STALE_SHARE and n_unfamiliar >= _STALE_WINDOWS
        return LiveStatus(plan.run, plan.window_ms, self.current, share, is_stale)

    def _hear(self, heard: MemberNews) -> None:
        member, news = heard
        if isinstance(news, Join):
            self._following.discard(member.name)
        elif isinstance(news, CannotRate) and member.name not in self._off_clock_from_ms:
            member.live_problem = news.reason
        elif isinstance(news, Rated) and len(self._inbox) < _MAX_WAITING_PER_NODE * len(self._places):
            self._inbox.append((member, news))
            self._has_mail.set()

    def _judge_clock(self, member: Member, clock_ms: int) -> None:
        if (plan := self.plan) is None:
            return
        name, offset_s = member.name, member.clock_offset_s or 0
        if name not in plan.weights:
            member.live_problem = f"it took no part in run {plan.run}, so it has no model"
        elif 2000 * abs(offset_s) > plan.window_ms:
            self._off_clock_from_ms.setdefault(name, clock_ms)
            way = "ahead" if offset_s > 0 else "behind"
            member.live_problem = f"its clock is {duration(abs(offset_s))} {way}, which is over half a window"
        elif self._off_clock_from_ms.pop(name, None) is not None:
            member.live_problem = ""
            self._following.discard(name)
        if name not in self._following:
            self._following.add(name)
            self._follow(member)
            if self.current:
                self._deliver(member, self.current)

    def _follow(self, member: Member) -> None:
        if plan := self.plan:
            model_id = plan.model_id if member.name in plan.weights else None
            _send(member, Follow(model_id, plan.window_ms, self._places.get(member.name, 0)))

    async def _take(self, member: Member, rated: Rated) -> None:
        plan, name = self.plan, member.name
        if plan is None or rated.model != plan.model_id or name not in plan.weights:
            return
        if name in self._off_clock_from_ms:
            rated = self._without_mistimed(name, rated, plan)
        if rated.first > self._places[name]:
            self._follow(member)
            return
        try:
            votes = votes_of(rated, plan, plan.weights[name])
            adding = partial(self._store.add_votes, plan, name, rated.stop, votes, partial(decide, plan))
            windows = await self._host.compute(adding)
        except BadMessageError as error:
            self._roster.disconnect(member, f"sent a bad message ({error})")
        except RunError as error:
            log.warning("Live votes could not be stored, and will be asked for again. %s", error)
            await asyncio.sleep(_RETRY_S)
            self._follow(member)
        else:
            if plan is self.plan:
                self._places[name] = max(self._places[name], rated.stop)
                # A window is closed by a later row, so the log has come this far. The next pulse is exact.
                member.newest_ms = max(member.newest_ms or 0, rated.stop * plan.window_ms)
                self._announce(windows, plan)
                if rated.has_more:
                    self._follow(member)

    def _without_mistimed(self, name: str, rated: Rated, plan: LivePlan) -> Rated:
        """What the node logged before its clock was found wrong still counts. Its place never passes the true time."""
        n_sound = max(self._off_clock_from_ms[name] // plan.window_ms - rated.first, 0)
        rows = rated.rows[: n_sound * (1 + len(plan.clusters))]
        if len(rows) == len(rated.rows) > 0:
            return rated
        stop = max(min(rated.stop, self._host.now_ms() // plan.window_ms), rated.first + n_sound if rows else 0)
        first = rated.first if rows else min(self._places[name], stop)
        return msgspec.structs.replace(rated, first=first, stop=stop, rows=rows, has_more=False)

    def _announce(self, windows: list[tuple[Window, bool]], plan: LivePlan) -> None:
        for window, is_news in windows:
            self._announcer.offer(window, is_news)
        able = [member.name for member in self._roster.online if not member.live_problem]
        places = [self._places[name] for name in able if name in self._places]
        self._announcer.release(min(places, default=float("inf")) * plan.window_ms)

    def _tell(self, window: Window, is_current: bool) -> None:
        self._events.publish(WindowDecided(window, is_current))
        if is_current and self.plan and self.plan.deliver and not self._is_delivery_due:
            # Of many windows that are told at once, the nodes need only the last.
            self._is_delivery_due = True
            asyncio.get_running_loop().call_soon(self._deliver_to_all)

    def _deliver_to_all(self) -> None:
        self._is_delivery_due = False
        for member in self._roster.online:
            if self.current and member.name in self._following:
                self._deliver(member, self.current)

    def _deliver(self, member: Member, window: Window) -> None:
        if self.plan and self.plan.deliver and window.length_ms == self.plan.window_ms:
            confidence = None if window.confidence is None else round(10_000 * window.confidence)
            number = window.start_ms // window.length_ms
            _send(member, Current(number, window.cluster, window.name, confidence, window.voters))


def _send(member: Member, command: LiveCommand) -> None:
    if member.link:
        member.link.send(encode(command))
