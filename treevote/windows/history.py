"""The summaries of a log's channels, in order of time whatever the order of its rows."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import is_elapsed
from treevote.windows.summaries import NO_SUMMARIES, SHAPE_PART, Channel

EVER_US = 2**61

_DAY_US = 86_400_000_000
_FEW_ROWS, _MOST_STRAY_GROUPS = 100, 8
# A sensor that has missed so many readings no longer holds a window open.
_MISSED_READINGS = 3
_ISLAND = np.dtype([(name, np.int64) for name in ("start", "end", "first_row", "last_row", "rows", "channel")])


class History:
    """Adding to it or looking up recent windows takes no longer as it grows."""

    def __init__(self, window_ms: int) -> None:
        self.window_ms, self.window_us = window_ms, 1_000 * window_ms
        self.completed: dict[Channel, bytearray] = {}
        self.open: Mapping[Channel, Array] = {}

    @property
    def columns(self) -> list[Channel]:
        """The channels that are no part of another."""
        return [channel for channel in self.channels if not channel.part]

    @property
    def channels(self) -> list[Channel]:
        return list(dict.fromkeys([*self.completed, *self.open]))

    def extend(self, completed: Iterable[tuple[Channel, Array]]) -> None:
        for channel, more in completed:
            if len(more):
                kept = self.completed.setdefault(channel, bytearray())
                at = more.itemsize * int(np.searchsorted(self._kept(channel)["start"], more["start"].min(), "right"))
                kept[at:] = _in_order(np.frombuffer(kept[at:], more.dtype), more).tobytes()

    def of(self, channel: Channel, since_us: int = -EVER_US, until_us: int = EVER_US, *, lead: int = 0) -> Array:
        """The summaries that start in this range, after the `lead` summaries before it."""
        kept = self._kept(channel)
        last = self.open.get(channel, kept[:0])
        start, stop = np.searchsorted(kept["start"], [since_us, until_us])
        found = kept[max(start - lead, 0) : stop]
        if len(last) and last["start"][0] < until_us:
            found = _in_order(found, last)
        return found[max(int(np.searchsorted(found["start"], since_us)) - lead, 0) :]

    def newest_us(self, until_us: int = EVER_US) -> int | None:
        """The time of the newest row, leaving out windows that start from `until_us` on."""
        return max((int(last["end"]) for _, last in self._latest(until_us)), default=None)

    def stop(self, until_us: int = EVER_US, held: Collection[Channel] = ()) -> int | None:
        """The first window that a row may still come for. A polled sensor that is due keeps one window open."""
        if (newest_us := self.newest_us(until_us)) is None:
            return None
        due_us = [
            int(last["end"] + step - min(step / 2, self.window_us / 10))
            for channel, last in self._latest(until_us)
            for step in [float(last["step"])]
            if channel.sensor and channel not in held and last["end"] >= newest_us - _MISSED_READINGS * step
        ]
        return max(min([newest_us, *due_us]), newest_us - self.window_us) // self.window_us

    def believed(self, now_us: int) -> tuple[int, int, int]:
        """The times between which the rows lie, and the number of stray rows outside them.

        Rows are stray if a day or more parts them from the rest, and they were dated by a clock that was not set, or
        lie in the future, or are few and either out of order or a year away.
        """
        gap_us = max(_DAY_US, 10 * self.window_us)
        parts = [
            _islands(own, gap_us, number)
            for number, channel in enumerate(self.columns)
            for own in (self._kept(channel), self.open.get(channel, NO_SUMMARIES))
            if len(own)
        ]
        places = _in_order(np.zeros(0, _ISLAND), *parts)
        gaps_us = places["start"][1:] - np.maximum.accumulate(places["end"])[:-1]
        cuts = (np.flatnonzero(gaps_us > gap_us) + 1).tolist()
        start, stop = 0, len(places)
        for _ in range(_MOST_STRAY_GROUPS):
            if cuts and _is_stray(places[start : cuts[0]], places[cuts[0] : stop], now_us):
                start = cuts.pop(0)
            if cuts and _is_stray(places[cuts[-1] : stop], places[start : cuts[-1]], now_us):
                stop = cuts.pop()
        strays = np.concatenate([places[:start], places[stop:]])
        n_strays = int(np.bincount(strays["channel"], strays["rows"], 1).max())
        since_us = int(places["start"][start]) if start else -EVER_US
        return since_us, int(places["start"][stop]) if stop < len(places) else EVER_US, n_strays

    def inherit(self, earlier: "History", now_us: int) -> None:
        """Take what an earlier reading of the log has from before this one's first row: its files may be gone."""
        since_us = self.believed(now_us)[0]
        firsts = (self.of(channel, since_us)["start"][:1].tolist() for channel in self.columns)
        begin_us = min((first[0] for first in firsts if first), default=EVER_US)
        for channel in (channel for channel in earlier.channels if channel.part != SHAPE_PART):
            older, kept = earlier.of(channel, until_us=begin_us), self._kept(channel)
            if not len(older):
                continue
            # Of a window that the files now hold only the end of, the earlier reading has the whole.
            reach_us = max(older["end"].max(), begin_us - 1)
            is_own = (kept["start"] >= since_us) & (kept["end"] > reach_us)
            self.completed[channel] = bytearray(_in_order(older, kept[is_own]).tobytes())

    def trim(self, most_bytes: int, needed_us: int) -> int | None:
        """If it has outgrown this size, forget its oldest windows, unless those from `needed_us` on are among them.

        Returns the time from which it is then whole.
        """
        if (size_bytes := sum(map(len, self.completed.values()))) <= most_bytes:
            return None
        starts = np.concatenate([self._kept(channel)["start"] for channel in self.completed])
        cut_us = int(np.quantile(starts, 1 - 0.75 * most_bytes / size_bytes)) // self.window_us * self.window_us
        if cut_us > needed_us:
            return None
        for channel in self.completed:
            # A held value may have last changed long before.
            start = max(int(np.searchsorted(self._kept(channel)["start"], cut_us)) - 1, 0)
            self.completed[channel] = self.completed[channel][start * channel.dtype.itemsize :]
        return cut_us

    def _kept(self, channel: Channel) -> Array:
        return np.frombuffer(self.completed.get(channel, b""), channel.dtype)

    def _latest(self, until_us: int) -> list[tuple[Channel, np.void]]:
        return [(channel, last) for channel in self.columns for last in self.of(channel, until_us, until_us, lead=1)]


def _in_order(*parts: Array) -> Array:
    # NumPy copies records field by field, and plain bytes at once.
    joined = np.concatenate([part.view(f"V{part.itemsize}") for part in parts]).view(parts[0].dtype)
    starts = joined["start"]
    return joined if (starts[1:] >= starts[:-1]).all() else joined[np.argsort(starts, kind="stable")]


def _islands(own: Array, gap_us: int, channel: int) -> Array:
    """A channel's summaries, joined wherever no more than this gap parts them."""
    at = np.append(0, np.flatnonzero(own["start"][1:] - own["end"][:-1] > gap_us) + 1)
    joins = [(np.minimum, "start"), (np.maximum, "end"), (np.minimum, "row"), (np.maximum, "row"), (np.add, "rows")]
    return np.rec.fromarrays(
        [*(join.reduceat(own[name], at) for join, name in joins), np.full(len(at), channel)], _ISLAND
    )


def _is_stray(group: Array, rest: Array, now_us: int) -> bool:
    is_after = group["start"][0] > rest["start"][0]
    if not is_after and is_elapsed(group["end"].max() / 1000) and not is_elapsed(rest["start"][0] / 1000):
        return True
    n_rows, n_others = (np.bincount(each["channel"], each["rows"]).max() for each in (group, rest))
    if is_after and group["start"][0] > now_us and n_rows < n_others:
        return True
    if n_rows > max(_FEW_ROWS, n_others / 100) or n_rows >= n_others:
        return False
    gap_us = group["start"][0] - rest["end"].max() if is_after else rest["start"][0] - group["end"].max()
    # Each of its channels has rows of the rest on the wrong side of it: further down the log if it is dated later.
    field, sign = ("last_row", 1) if is_after else ("first_row", -1)
    is_out_of_order = all(
        (sign * rest[field][rest["channel"] == island["channel"]] > sign * island[field]).any() for island in group
    )
    return is_out_of_order or bool(gap_us > max(365 * _DAY_US, rest["end"].max() - rest["start"][0]))
