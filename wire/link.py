"""Whole messages, once each and in order, over frames that may be lost, repeated or reordered.

Acks ride on whatever goes the other way. A sender that stays unacknowledged probes, and resends only what the
answer proves lost, so a slow peer never costs a second copy. A link that is owed nothing sends nothing, and sets no
timer but that of its next ping.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from typing import Any

from treevote.errors import BadMessageError
from treevote.wire.frames import Frame, FrameKind
from treevote.wire.limits import CHUNK_BYTES, MAX_REPORT_BYTES, PING_S, REDIAL_S, TICK_S, WINDOW_CHUNKS

# What a chunk costs to hold besides its bytes, so that empty messages cannot pile up without bound.
_HOLDING_BYTES = 64


class LinkError(Exception):
    """The link has ended. The message is a clause about the peer."""


class ClosedError(LinkError):
    """One side closed the link on purpose, or restarted."""


class SilenceError(LinkError):
    """The peer stopped answering."""


class NotAdmittedError(LinkError):
    """The listener does not know this end's key, or has revoked it."""

    def __init__(self, *, is_revoked: bool) -> None:
        super().__init__("it does not admit this key")
        self.is_revoked = is_revoked


class Link:
    """One end of a link. `carry` sends a frame, and is None until there is a way to the peer.

    The link fails after `silence_s` without an answer that it is owed. A `keepalive` link is always owed one,
    except while it rests.
    """

    def __init__(self, session: int, silence_s: float, *, keepalive: bool = False, opens: bool = False) -> None:
        self.session, self.opens = session, opens
        self.silence_s = silence_s
        self.carry: Callable[[bytes], None] | None = None
        self.on_quiet: Callable[[], Any] | None = None  # called at doubling intervals while the peer is quiet
        self.on_end: Callable[[], Any] | None = None
        self.max_bytes = MAX_REPORT_BYTES  # that may wait here to be received
        self.sent_bytes = self.received_bytes = 0
        self.heard_at = -math.inf  # on the loop's clock
        self.error: Exception | None = None

        self._keepalive, self._is_opening = keepalive, opens
        self._rest_s: float | None = None
        self._is_checking = False
        self._side_ways: dict[bool, Callable[[bytes], None]] = {}
        self._listeners: list[asyncio.Future[bool]] = []
        self._unsent: deque[tuple[FrameKind, memoryview]] = deque()
        self._unacked: list[tuple[FrameKind, memoryview]] = []
        self._n_acked = self._n_sent_by_last_tick = 0
        self._may_resend = True
        self._early: dict[int, Frame] = {}
        self._parts: list[bytes | memoryview] = []
        self._inbox: deque[list[bytes | memoryview]] = deque()
        self._n_received = self._n_told = self._held_bytes = 0
        self._quiet_s, self._redial_s = 0.0, REDIAL_S
        self._stirred = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = self._loop.call_later(TICK_S, self._tick)
        self._is_ticking = True

    @property
    def was_heard(self) -> bool:
        return self.heard_at > -math.inf

    @property
    def unanswered_s(self) -> float:
        """How long the peer has owed an answer."""
        return self._quiet_s

    def rest(self, rest_s: float | None) -> None:
        """Let a `keepalive` link be quiet for so long between pings. None makes it alert again."""
        self._rest_s = rest_s
        self._wake()

    def check(self) -> None:
        """Find out now whether the peer is there: the link fails unless it answers."""
        if not self._is_checking:
            self._is_checking = True
            self.probe()
            self._wake()

    def acknowledge(self) -> None:
        """For a message that gets no answer. One frame now spares the peer a probe, and this end the reply to it."""
        if self._n_told < self._n_received:
            self._emit(FrameKind.ACK)

    def next_heard(self) -> asyncio.Future[bool]:
        """True once the peer is next heard, and False if the link ends first."""
        future: asyncio.Future[bool] = self._loop.create_future()
        self._listeners.append(future)
        if self.error is not None:
            self._tell_listeners(False)
        return future

    def send(self, message: bytes) -> None:
        """Queue a message. A link that has ended drops it, and `receive` says why."""
        if self.error is None:
            whole = memoryview(message)
            for start in range(0, len(message) or 1, CHUNK_BYTES):
                end = start + CHUNK_BYTES
                self._unsent.append((FrameKind.PART if end < len(message) else FrameKind.LAST, whole[start:end]))
            self._fill_window()
            self._wake()

    async def receive(self) -> bytes:
        """The next message. Raises `LinkError`, or `BadMessageError` if the peer broke the rules."""
        while not self._inbox:
            await self._stir()
        parts = self._inbox.popleft()
        self._held_bytes -= sum(len(part) + _HOLDING_BYTES for part in parts)
        return b"".join(parts)

    async def flush(self) -> None:
        """Wait until the peer has everything."""
        self.probe()
        while self._unsent or self._unacked:
            await self._stir()

    def probe(self) -> None:
        self._emit(FrameKind.PROBE, self._n_sent)
        for is_spare, carry in self._side_ways.items() if self._quiet_s else ():
            carry(Frame(FrameKind.ECHO, False, self.session, is_spare).encode())

    def close(self, *, tell: bool = True) -> None:
        if tell and self.error is None:
            self._emit(FrameKind.RESET)
        self.fail(ClosedError("it was disconnected"))

    def fail(self, error: Exception) -> None:
        if self.error is None:
            self.error = error
            if self._timer:
                self._timer.cancel()
            self._tell_listeners(False)
            for buffer in (self._unsent, self._unacked, self._early, self._parts):
                buffer.clear()
            self._stirred.set()
            if self.on_end:
                self.on_end()
            self.carry = self.on_quiet = self.on_end = None
            self._side_ways.clear()

    def hear_echo(self, frame: Frame, carry: Callable[[bytes], None]) -> None:
        """The peer's process runs and has a second connection, which is tried whenever a probe goes unanswered."""
        if self.error is None:
            self._side_ways[bool(frame.sequence)] = carry
            self._note_life()

    def hear(self, frame: Frame, size_bytes: int) -> None:
        """Take one frame of this session from the peer."""
        if self.error is not None:
            return
        self.received_bytes += size_bytes
        if frame.kind is FrameKind.RESET:
            self.fail(ClosedError("it closed the link"))
            return
        if frame.ack > self._n_sent:
            self.fail(BadMessageError("it acknowledged what was never sent"))
            return
        self._is_opening = False
        self._note_life()
        if frame.ack > self._n_acked:
            del self._unacked[: frame.ack - self._n_acked]
            self._n_acked = frame.ack
            self._stirred.set()
        if frame.kind in (FrameKind.PART, FrameKind.LAST):
            self._take(frame)
        elif frame.kind is FrameKind.PROBE:
            self._emit(FrameKind.ANSWER, frame.sequence)
        elif frame.kind is FrameKind.ANSWER and frame.sequence > self._n_acked and self._may_resend:
            self._may_resend = False
            for sequence, (kind, chunk) in zip(range(self._n_acked, frame.sequence), self._unacked, strict=False):
                self._emit(kind, sequence, chunk)
        self._fill_window()

    @property
    def _n_sent(self) -> int:
        return self._n_acked + len(self._unacked)

    def _note_life(self) -> None:
        self.heard_at, self._quiet_s, self._redial_s, self._is_checking = self._loop.time(), 0.0, REDIAL_S, False
        self._tell_listeners(True)

    def _tell_listeners(self, is_heard: bool) -> None:
        while self._listeners:
            if not (future := self._listeners.pop()).done():
                future.set_result(is_heard)

    def _place(self, sequence: int) -> int | None:
        """Where a chunk belongs in the stream, or None for a repeat or one beyond the window."""
        return sequence if self._n_received <= sequence < self._n_received + WINDOW_CHUNKS else None

    def _take(self, frame: Frame) -> None:
        if (place := self._place(frame.sequence)) is not None:
            self._early[place] = frame
        while (due := self._early.pop(self._n_received, None)) is not None:
            self._n_received += 1
            self._held_bytes += len(due.chunk) + _HOLDING_BYTES
            if self._held_bytes > self.max_bytes:
                self.fail(BadMessageError(f"it sent more than the {self.max_bytes:,} bytes allowed"))
                return
            self._parts.append(due.chunk)
            if due.kind is FrameKind.LAST:
                self._inbox.append(self._parts)
                self._parts = []
                self._stirred.set()
        if self._n_received - self._n_told >= WINDOW_CHUNKS // 2:
            self._emit(FrameKind.ACK)

    def _fill_window(self) -> None:
        while self.carry and self._unsent and len(self._unacked) < WINDOW_CHUNKS:
            kind, chunk = self._unsent.popleft()
            self._unacked.append((kind, chunk))
            self._emit(kind, self._n_sent - 1, chunk)

    def _emit(self, kind: FrameKind, sequence: int = 0, chunk: bytes | memoryview = b"") -> None:
        if self.carry:
            data = Frame(kind, self._is_opening, self.session, sequence, self._n_received, chunk).encode()
            self._n_told = self._n_received
            self.sent_bytes += len(data)
            self.carry(data)

    def _wake(self) -> None:
        if self.error is None and not self._is_ticking:
            if self._timer:
                self._timer.cancel()
            self._timer, self._is_ticking = self._loop.call_later(TICK_S, self._tick), True

    def _sleep(self) -> None:
        """Until there is something to send, or the next ping is due."""
        self._timer, self._is_ticking = None, False
        if self._rest_s is not None:
            due = self.heard_at + self._rest_s
            if self._loop.time() + TICK_S < due:
                self._timer = self._loop.call_at(due, self._sleep)
            else:
                self.check()

    def _tick(self) -> None:
        is_calling = self.carry is not None and not self.was_heard
        is_overdue = self._n_acked < self._n_sent_by_last_tick
        is_alert = self._keepalive and self._rest_s is None
        self._n_sent_by_last_tick, self._may_resend = self._n_sent, True
        is_owed = is_alert or is_calling or self._is_checking or self._unsent or self._unacked
        if not is_owed and self.was_heard:
            self._sleep()
            return
        self._timer = self._loop.call_later(TICK_S, self._tick)
        if not is_owed:
            return
        self._quiet_s += TICK_S
        if self._quiet_s > self.silence_s:
            self.fail(SilenceError("it stopped answering"))
            return
        if self._quiet_s >= self._redial_s and self.on_quiet:
            self._redial_s += min(self._redial_s, 4 * REDIAL_S)
            self.on_quiet()
        if is_overdue or is_calling or self._is_checking or self._quiet_s >= PING_S:
            self.probe()

    async def _stir(self) -> None:
        if self.error is not None:
            raise self.error
        self._stirred.clear()
        await self._stirred.wait()
