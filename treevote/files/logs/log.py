"""A log as far as it has been read, and the features of its windows. It needs only NumPy, so a daemon can keep it."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import window_id
from treevote.errors import Message, Public
from treevote.files.cells.messages import said
from treevote.files.logs.cursor import Advance, Cursor
from treevote.files.logs.naming import log_notes, plain_uses, told_kinds
from treevote.files.logs.options import LogOptions
from treevote.phrases import duration
from treevote.protocol.job import Period
from treevote.views.features import Features
from treevote.windows import kinds
from treevote.windows.figures import features_of
from treevote.windows.history import EVER_US, History
from treevote.windows.length import proposed_length
from treevote.windows.recipe import Recipe
from treevote.windows.summaries import Channel

# The length of window that a log is summed up by until a run asks for one.
SURVEY_MS = 3_600_000

_KEPT_BYTES = 16 << 20  # a run has all that the files hold, so this limits only what outlasts them
HELD_STEP_MS = 300_000
_SLACK_US = 60_000_000  # that a logger's clock or its buffer may be off by


class Log:
    def __init__(self, path: Path, options: LogOptions, cursor: Cursor, earlier: History | None = None) -> None:
        """`earlier` is what another reading found, and gives the windows whose files are gone."""
        self.path, self.options, self.cursor = path, options, cursor
        self.history, self.earlier = History(cursor.window_ms), earlier

    @staticmethod
    def key_of(window_ms: int, recipe: Recipe) -> str:
        """The same for readings of a log that give the same summaries."""
        return f"{window_ms} {recipe.digest}"

    @property
    def key(self) -> str:
        return self.key_of(self.cursor.window_ms, self.cursor.recipe)

    def resume(self, cursor: Cursor) -> None:
        """Go on from where this cursor stands. It holds the summaries that are still open."""
        self.cursor, self.history.open = cursor, {channel: each.open for channel, each in cursor.summarisers.items()}

    def take(self, advance: Advance, now_us: int) -> None:
        if advance.is_fresh and self.history.channels:
            if self.earlier:
                self.history.inherit(self.earlier, now_us)
            self.history, self.earlier = History(self.cursor.window_ms), self.history
        self.history.extend(advance.completed)
        self.resume(advance.cursor)
        if advance.is_done and self.earlier:
            self.history.inherit(self.earlier, now_us)
            self.earlier = None

    def trim(self, needed_us: int = EVER_US) -> bool:
        """Keep to a size that a small machine can hold for ever. Whether any window was forgotten."""
        cut_us = None if self.earlier else self.history.trim(_KEPT_BYTES, needed_us)
        if cut_us is not None:
            self.cursor.whole_since_us = cut_us
        return cut_us is not None

    @property
    def size_bytes(self) -> int:
        runs = (run for excerpts in self.cursor.excerpts.values() for run in excerpts.runs.values())
        return sum(map(len, self.history.completed.values())) + sum(
            rows.nbytes for run in runs for rows in run.values()
        )

    def refuse_doubt(self) -> None:
        self.cursor.damage.refuse_if_mostly_unreadable(self.path)
        for layout in self.cursor.layouts:
            layout.refuse_doubt(self.path, self.cursor.window_ms)

    def plain(self) -> Recipe:
        """Every column as a level."""
        return Recipe(tuple(plain_uses(self.history.columns, self.cursor)))

    def decide(self, period: Period, now_us: int, *, finds_codes: bool = False) -> Recipe:
        """The recipe, from the rows within the period alone. With `finds_codes`, repeated far values have failed."""
        history, layout, uses = self.history, self.cursor.layout, self.plain().uses
        spans = _clipped(spans_of(period), *history.believed(now_us)[:2], history.window_us)

        def within(channel: Channel) -> Array:
            own = [history.of(channel, first * history.window_us, stop * history.window_us) for first, stop in spans]
            return own[0] if len(own) == 1 else np.concatenate([np.zeros(0, channel.dtype), *own])

        # Home Assistant's exports, which have a row for each change, call their time this.
        is_on_change = layout.time_name == "last_changed"
        recipe = kinds.decide(history, uses, within, told_kinds(uses, self.options), self.cursor.excerpts, is_on_change)
        uses = tuple(use if finds_codes else msgspec.structs.replace(use, failed=()) for use in recipe.uses)
        return msgspec.structs.replace(recipe, uses=uses, layout=msgspec.msgpack.encode(layout))

    def stop(self, recipe: Recipe, until_us: int, clock_us: int | None) -> int | None:
        """The first open window, going by the rows before `until_us`. The clock closes those of a held log."""
        stop = self.history.stop(until_us, {use.channel() for use in recipe.uses if use.is_held})
        newest_us = self.history.newest_us(until_us)
        if stop is None or newest_us is None or clock_us is None or not 0 < clock_us - newest_us <= recipe.silence_us:
            return stop
        return clock_us // self.history.window_us

    def features(self, period: Period, now_us: int, clock_us: int | None = None) -> Features:
        """The closed windows within the period. Held values last until `clock_us`, or else the period's end."""
        history, recipe = self.history, self.cursor.recipe
        since_us, until_us, n_strays = history.believed(now_us)
        if clock_us is None and period.until_ms is not None:
            clock_us = min(1_000 * period.until_ms, now_us)
        if clock_us is not None:
            clock_us = min(clock_us, (history.newest_us(until_us) or 0) + recipe.silence_us)
        stop_us = (self.stop(recipe, until_us, clock_us) or 0) * history.window_us
        features = features_of(history, recipe, _clipped(spans_of(period), since_us, stop_us, history.window_us))
        notes = log_notes(self.path, self.cursor, recipe, self.options, n_strays)
        return replace(features, notes=notes, id_name=self.cursor.layout.time_name)

    def since(self, first: int, recipe: Recipe, now_us: int, seen_us: int) -> tuple[Features, int]:
        """For a live vote: the closed windows from `first` on, and the first that is open.

        Every row that was written by `seen_us` has been read. A note says why the window that is due has no vote.
        """
        latest_us = now_us + max(self.history.window_us, _SLACK_US)  # a later row closes nothing
        stop = self.stop(recipe, latest_us, seen_us)
        features = features_of(self.history, recipe, [] if stop is None else [(first, stop)])
        cause = self._lapse(recipe, latest_us, now_us, stop)
        return replace(features, notes=[cause] if cause else []), first if stop is None else stop

    def _lapse(self, recipe: Recipe, latest_us: int, now_us: int, stop: int | None) -> Message | None:
        window_us, last_us = self.history.window_us, self.cursor.last_us
        if last_us is not None and last_us > latest_us:
            ahead = Public(duration(float(f"{(last_us - now_us) / 1e6:.2g}")))
            return said("its log is dated {ahead} ahead of its clock. For another zone, pass {--timezone}", ahead=ahead)
        if stop is None:
            return said("its log has no reading yet")
        if (stop + 2) * window_us + _SLACK_US < now_us:
            last = Public(window_id(stop, self.history.window_ms))
            return said("its log has no row after the window of {last}. Check its logger, or {--timezone}", last=last)
        if len(features_of(self.history, recipe, [(stop - 1, stop)]).values):
            return None
        if any(len(self.history.of(use.channel(), (stop - 1) * window_us)) for use in recipe.uses):
            return said("its log has no reading in the last window")
        return said("its log no longer has the columns that it learnt from. Mend it, or learn again")

    def proposal(self, period: Period, now_us: int) -> int:
        """The length of window that suits the log's rows within the period."""
        since_us, until_us, _ = self.history.believed(now_us)
        since_us = max(since_us, -EVER_US if period.since_ms is None else 1_000 * period.since_ms)
        until_us = min(until_us, EVER_US if period.until_ms is None else 1_000 * period.until_ms)
        firsts = (self.history.of(channel, since_us, until_us, lead=1)[:1] for channel in self.history.columns)
        first_us = max(since_us, min((int(each["start"][0]) for each in firsts if len(each)), default=since_us))
        last_us, step_ms = self.history.newest_us(until_us) or first_us, self.cursor.step_us / 1_000
        # The rest of that hour counts too, so that shorter windows than the survey's give the same answer.
        hour_end_us = (last_us // (1_000 * SURVEY_MS) + 1) * 1_000 * SURVEY_MS
        last_us = min(until_us, self.history.newest_us(hour_end_us) or first_us)
        own = msgspec.structs.replace(period, window_ms=self.cursor.window_ms)
        if step_ms > HELD_STEP_MS and self.decide(own, now_us).hold_us:
            step_ms = HELD_STEP_MS
        return proposed_length(max(last_us - first_us, 0) / 1_000, step_ms)


def spans_of(period: Period) -> list[tuple[int, int]]:
    """The ranges of the numbers of the windows that lie wholly within the period, in order and apart."""
    ever_ms, length = EVER_US // 1_000, period.window_ms
    own = (
        -ever_ms if period.since_ms is None else period.since_ms,
        ever_ms if period.until_ms is None else period.until_ms,
    )
    spans: list[tuple[int, int]] = []
    for first, stop in sorted((-(-since // length), until // length) for since, until in [own, *period.also]):
        if spans and first <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(stop, spans[-1][1])
        elif first < stop:
            spans.append((first, stop))
    return spans


def _clipped(spans: list[tuple[int, int]], since_us: int, until_us: int, window_us: int) -> list[tuple[int, int]]:
    return [(max(first, since_us // window_us), min(stop, until_us // window_us)) for first, stop in spans]
