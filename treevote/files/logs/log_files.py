"""A log's files, or a frame, read to the end as often as a job needs. What one reading found spares the next."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import msgspec

from treevote.files.cells.opening import is_compressed
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import PathOrTable, path_of
from treevote.files.logs.cursor import Cursor, Version, versions_of
from treevote.files.logs.follow import advance
from treevote.files.logs.locate import locate
from treevote.files.logs.log import HELD_STEP_MS, SURVEY_MS, Log, spans_of
from treevote.files.logs.options import LogOptions
from treevote.protocol.job import Period
from treevote.windows.history import EVER_US
from treevote.windows.length import proposed_length


class LogFiles:
    """`kept` is a reading that serves the next `read`, if that asks for the same."""

    is_growing = False  # so a last line with no end is a row like any other

    def __init__(self, source: PathOrTable, reading: ReadOptions, options: LogOptions) -> None:
        self.source, self.path, self.reading, self.options = source, path_of(source), reading, options
        self.kept: Log | None = None
        self._found: tuple[dict[Path, Version], Cursor] | None = None

    def read(self, cursor: Cursor, now_us: int) -> Log:
        """All the rows, summed up as this unused cursor says."""
        kept, self.kept = self.kept, None
        if kept and (kept.key, kept.cursor.survey) == (Log.key_of(cursor.window_ms, cursor.recipe), cursor.survey):
            kept.cursor.recipe = cursor.recipe
            return kept
        del kept
        return self._read_on(Log(self.path, self.options, self._located(cursor)), now_us)

    def likely_length(self, period: Period) -> int:
        """What `proposal` will give, unless the sample misleads; or the survey's length, if that shows no span."""
        cursor = self._located(Cursor(SURVEY_MS))
        since_us = -EVER_US if period.since_ms is None else 1_000 * period.since_ms
        until_us = EVER_US if period.until_ms is None else 1_000 * period.until_ms
        first_us = max(since_us, min(place.first_us for place in cursor.places))
        last_us = min(until_us, max(place.sampled_us for place in cursor.places))
        if last_us <= first_us or not cursor.layout.clock.keys or is_compressed(cursor.places[-1].path):
            return SURVEY_MS
        return proposed_length((last_us - first_us) / 1_000, cursor.step_us / 1_000)

    def proposal(self, period: Period, likely_ms: int, now_us: int) -> int:
        """The length of window that suits this log. The reading is `kept` for a run with the length that is likely."""
        cursor = Cursor(likely_ms, survey=spans_of(msgspec.structs.replace(period, window_ms=likely_ms)))
        # Whether a slow log is held depends on the length, and a node judges that by the survey's.
        if SURVEY_MS % likely_ms or self._located(Cursor(SURVEY_MS)).step_us > 1_000 * HELD_STEP_MS:
            cursor = Cursor(SURVEY_MS)
        self.kept = self.read(cursor, now_us)
        return self.kept.proposal(period, now_us)

    def _located(self, cursor: Cursor) -> Cursor:
        """The cursor with its files and their layouts, which are worked out only once while the files stand still."""
        versions = versions_of(self.source) if isinstance(self.source, Path) else {}
        if self._found and self._found[0] == versions:
            found = self._found[1]
            if not cursor.recipe.layout or list(map(msgspec.msgpack.encode, found.layouts)) == [cursor.recipe.layout]:
                return replace(deepcopy(found), window_ms=cursor.window_ms, recipe=cursor.recipe, survey=cursor.survey)
        locate(self.source, self.reading, self.options, cursor)
        # Those that the path does not name must not seem to have been lost since.
        cursor.rotated = [place.path for place in cursor.places]
        if not cursor.recipe.layout:
            self._found = versions, deepcopy(cursor)
        return cursor

    def _read_on(self, log: Log, now_us: int) -> Log:
        while True:  # each step reads on, and the last reaches the end
            step = advance(self.source, self.reading, self.options, log.cursor, is_growing=self.is_growing)
            log.take(step, now_us)
            if step.is_done:
                return log
