"""The coordinator's part in live labelling: tell each node where to go on from, store its votes, and announce them."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np

from treevote.coordinator.events import Channel, Event, FleetChanged, WindowDecided
from treevote.coordinator.live.announcer import Announcer
from treevote.coordinator.live.clocks import Clocks
from treevote.coordinator.roster import Member, MemberNews, Roster
from treevote.coordinator.store.records import LivePlan
from treevote.coordinator.store.store import Store
from treevote.ensemble.windows import Windows
from treevote.errors import RunError, TreevoteError
from treevote.protocol.job import Period, SnapshotRequest
from treevote.protocol.timeline import Window
from treevote.runtime.host import Host
from treevote.wire.codec import encode, wrap
from treevote.wire.messages import CannotRate, Current, Follow, Join, Lesson, LiveCommand, NeedsModel, Rated
from treevote.wire.tasks import Tasks, report

Result = TypeVar("Result")

_RETRY_S = 5.0
_MAX_WAITING_PER_NODE = 16  # messages; what is dropped is asked for again
_LESSON_WINDOWS = 20_000

log = logging.getLogger(__name__)


class LiveLabelling:
    def __init__(self, host: Host, store: Store, roster: Roster, events: Channel[Event]) -> None:
        self._host, self._store, self._roster, self._events = host, store, roster, events
        self.clocks = Clocks(host, roster, self._tolerance_s, self._heed_clock)
        self.plan, self._places, current = self._read(roster.voters, host.now_ms())
        self._announcer = Announcer(current, self._tell)
        self.complaints: dict[str, CannotRate] = {}  # by node, what it has said against voting
        self.store_problem = ""  # why the last votes could not be stored
        self._following: set[str] = set()  # nodes that have heard the plan on their present link
        self._mistimed: set[str] = set()
        self._inbox: deque[tuple[Member, Rated | NeedsModel]] = deque()
        self._has_mail = asyncio.Event()
        self._storing = asyncio.Lock()  # so that `plan` and the places are never older than the store's
        self._changes = Tasks()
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
                    await self._attend(*self._inbox.popleft())
        finally:
            self._announcer.close()
            self._changes.cancel()

    async def change(self, work: Callable[[], Result]) -> Result:
        """Do something to the store that may change the plan, the timeline or the names, and go by what it leaves.

        The plan also loses any node that was removed. Like its thread, this outlasts a caller that is cancelled.
        """
        return await asyncio.shield(self._changes.start(self._change(work), TreevoteError))

    async def _change(self, work: Callable[[], Result]) -> Result:
        async with self._storing:
            result = await self._host.compute(work)
            self._go_by(*await self._host.compute(partial(self._read, self._roster.voters, self.clocks.latest_ms())))
        return result

    def _read(self, voters: list[str], now_ms: int) -> tuple[LivePlan | None, dict[str, int], Window | None]:
        with suppress(RunError):
            self._store.live.keep_nodes(voters)
        return self._store.live.plan(), self._store.live.places(), self._store.timeline.current(now_ms)

    def _go_by(self, plan: LivePlan | None, places: dict[str, int], current: Window | None) -> None:
        is_new = (plan and plan.run) != (self.plan and self.plan.run)
        self.plan, self._places = plan, places
        if is_new:
            self._following.clear()
            self.complaints.clear()
            self.store_problem = ""
            self._announcer.close()
            self._announcer = Announcer(self.current, self._tell)
            for member in self._roster.online:
                _send(member, Follow(None, 0, 0))
                self.clocks.ask(member)
        self._events.publish(FleetChanged())
        if current and current != self.current:
            self._announcer.current = current
            self._tell(current, True)

    def _tolerance_s(self) -> float:
        """A clock may be off by half a window."""
        return self.plan.window_ms / 2000 if self.plan else float("inf")

    def _hear(self, heard: MemberNews) -> None:
        member, news = heard
        if isinstance(news, Join):
            self._following.discard(member.name)
            self.complaints.pop(member.name, None)
        elif isinstance(news, CannotRate):
            self.complaints.pop(member.name, None)
            if news.reason:
                self.complaints[member.name] = news
        elif isinstance(news, Rated | NeedsModel) and len(self._inbox) < _MAX_WAITING_PER_NODE * self._roster.n_online:
            self._inbox.append((member, news))
            self._has_mail.set()

    def _heed_clock(self, member: Member) -> None:
        name = member.name
        if name in self.clocks.wrong_from_ms:
            self._mistimed.add(name)
        elif name in self._mistimed:
            self._mistimed.discard(name)
            self._following.discard(name)
        if self.plan and name not in self._following:
            self._following.add(name)
            self._follow(member)
            if self.current:
                self._deliver(member, self.current)

    def _follow(self, member: Member) -> None:
        if plan := self.plan:
            model_id = None if member.is_relay or member.name in plan.unwanted else plan.model_id
            _send(member, Follow(model_id, plan.window_ms, self._places.get(member.name, plan.first_to_rate)))

    async def _attend(self, member: Member, news: Rated | NeedsModel) -> None:
        try:
            async with self._storing:
                plan = self.plan
                if plan is None or news.model != plan.model_id or member.name in plan.unwanted:
                    return
                if self._roster.members.get(member.name) is not member:
                    return
                await (self._take(member, news, plan) if isinstance(news, Rated) else self._teach(member, news, plan))
        except RunError as error:
            log.warning("Live votes could not be stored, and will be asked for again. %s", error)
            self.store_problem = str(error)
        except Exception as error:
            report("Taking live votes", error)
            self.store_problem = (
                f"Taking live votes raised {type(error).__name__}; the coordinator's log has the cause."
            )
        else:
            return
        self._events.publish(FleetChanged())
        await asyncio.sleep(_RETRY_S)
        self._follow(member)

    async def _teach(self, member: Member, need: NeedsModel, plan: LivePlan) -> None:
        """A node of the run gets its model back from the run's own windows. Any other learns from the live ones too."""
        is_learnt_only = member.name in plan.rule.weights and not need.is_retry
        numbers, states = await self._host.compute(
            partial(self._store.live.labelled, plan, is_learnt_only, _LESSON_WINDOWS)
        )
        if len(numbers):
            window_ms, clusters = plan.window_ms, plan.rule.clusters
            period = Period(window_ms, int(numbers[0]) * window_ms, int(numbers[-1] + 1) * window_ms)
            request = SnapshotRequest(len(clusters), plan.seed, period)
            _send(member, Lesson(plan.model_id, request, clusters, wrap((Windows.of(numbers), states))))

    async def _take(self, member: Member, rated: Rated, plan: LivePlan) -> None:
        name, width = member.name, 1 + len(plan.rule.clusters)
        if len(rated.rows) % width or len(rated.rows) // width > rated.stop - rated.first:
            self._roster.disconnect(member, "sent a bad message (its ratings do not fit their windows)")
            return
        first, stop, ratings = rated.first, rated.stop, np.frombuffer(rated.rows, np.uint8).reshape(-1, width)
        if name in self.clocks.wrong_from_ms:
            # What it logged before then still counts. It is passed over only as far as its clock is proven wrong.
            place = self._places.get(name, plan.first_to_rate)
            sound, spoilt = (each // plan.window_ms for each in self.clocks.spoilt_ms(member, place * plan.window_ms))
            first, stop = first if place < sound else place, min(stop, spoilt)
            self.clocks.ask(member)
            ratings = ratings[: max(sound - first, 0)]
        elif stop > self.clocks.now_ms() // plan.window_ms + 1:
            self._following.discard(name)
            self.clocks.ask(member)
            return
        self.plan, place, windows = await self._host.compute(
            partial(self._store.live.add_votes, name, first, stop, ratings)
        )
        self._places[name], self.store_problem = place, ""
        # A window is closed by a later row, so the log has come this far. The next pulse is exact.
        member.newest_ms = max(member.newest_ms or 0, (first + len(ratings)) * plan.window_ms)
        self._announce(windows, plan)
        if first > place or (rated.has_more and place >= rated.stop):
            self._follow(member)

    def _announce(self, windows: list[tuple[Window, bool]], plan: LivePlan) -> None:
        for window, is_news in windows:
            self._announcer.offer(window, is_news)
        able = {member.name for member in self._roster.online} - self.complaints.keys() - self._mistimed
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
