"""A batch of a log's cells as each channel's timed readings."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from treevote.choices import Kind
from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.cells.arrow import Cells, factorized, mapped
from treevote.files.cells.cells import plain
from treevote.files.cells.numbers import is_marked, numbers_in, says_failure
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import Batch
from treevote.files.logs.cursor import Cursor, Memory, Pace
from treevote.files.logs.damage import Loss
from treevote.files.logs.layout import Count, Layout, says_value
from treevote.files.logs.options import LogOptions
from treevote.files.logs.times import NO_TIME, one_text, read_times, ticks
from treevote.windows.failures import sentinels_in
from treevote.windows.kinds import says_angle
from treevote.windows.recipe import ANGLE_PARTS, MAX_CATEGORIES, category_part
from treevote.windows.summaries import Channel, Readings

MAX_SENSORS, MAX_COLUMNS = 1_000, 50_000

_MINUTE_US, _DAY_US = 60_000_000, 86_400_000_000
_FIRST_TEXT_MARK = 2.0**52  # texts are told apart by marks that no reading is likely to equal

Rows = Array | slice


class BatchReader:
    """Reads one batch, and notes in the cursor what cannot be read and what the next batch needs."""

    def __init__(
        self, batch: Batch, layout: Layout, direction: int, reading: ReadOptions, log: LogOptions, cursor: Cursor
    ) -> None:
        self._batch, self._layout, self._log, self._cursor = batch, layout, log, cursor
        self._missing = reading.given_marks
        self.lines = batch.lines
        self.rows = cursor.damage.n_rows + np.arange(len(batch.lines))  # each row's place in the log
        self.written, late = self._written()
        self.times = self.written.copy()
        self.sensors = dict(self._admitted(self._by_sensor(direction)))
        for sensor, rows in self.sensors.items():
            times = carried_on(self.written[rows], late[rows], layout.clock.count, cursor.paces[sensor])
            cursor.damage.note(Loss.BEHIND, batch.lines[rows][np.diff(times[-len(late[rows]) - 1 :]) < 0])
            self.times[rows] = times[-len(late[rows]) :]
            cursor.last_us = int(times[-1])

    def readings(self) -> Iterator[tuple[Channel, Readings]]:
        """Each channel that has a row here. The damage is counted once they have all been taken."""
        batch, layout = self._batch, self._layout
        has_failed, has_reading = np.zeros((2, len(self.rows)), bool)
        is_gone, rules, places = self._gone(), self._cursor.recipe.row_rules, np.arange(len(self.rows))
        for key in (key for key in batch.columns if key not in layout.clock.keys and key not in layout.sensors):
            values, failed, codes, texts = self._cells(key)
            is_filled = failed | ~np.isnan(values) | is_gone
            failed = failed if codes is None else failed & (codes < 0)
            has_failed, has_reading = has_failed | failed, has_reading | (is_filled & ~failed)
            is_full = is_filled.all()
            for sensor, every in self.sensors.items():
                channel = Channel(sensor, key)
                rows = every if is_full else places[every][is_filled[every]]
                if channel not in self._cursor.memories:
                    rows = self._from_first_reading(channel, places[rows], values, codes)
                if len(own := values[rows]):
                    memory = self._cursor.memories[channel]
                    lost = np.isin(own, rules[channel].failed) if channel in rules else np.zeros(len(own), bool)
                    if self._missing is None:
                        sentinels, memory.ordinary = sentinels_in(own, memory.ordinary)
                        lost |= sentinels
                    if lost.any():
                        own, has_failed[rows] = np.where(lost, np.nan, own), has_failed[rows] | lost
                    readings = Readings(self.times[rows], own, self.rows[rows])
                    yield from self._parts(channel, readings, None if codes is None else codes[rows], texts)
        self._count_damage(has_failed, has_reading)

    def _count_damage(self, has_failed: Array, has_reading: Array) -> None:
        batch, damage, has_time = self._batch, self._cursor.damage, self.written != NO_TIME
        is_lost = ~has_time & (has_failed | has_reading)
        damage.note(Loss.NULS, batch.nuls)
        damage.note(Loss.TORN, sorted({*batch.torn} - {*batch.nuls}))
        damage.note(Loss.NO_TIME, sorted({*batch.lines[is_lost].tolist()} - {*batch.nuls}))
        damage.note(Loss.FAILED, batch.lines[has_failed & has_time])
        if not self._layout.sensors:  # among several, one that is unavailable is no fault of the file
            is_lost |= has_failed & ~has_reading
        damage.n_rows += len(batch.lines) + len(batch.torn)
        damage.n_unreadable += len(batch.torn) + int(is_lost.sum())

    def objects(self, known: dict[str, int]) -> Array:
        """Each row's place among the `known` times, which new ones join. A time is known by how the log writes it.

        Where the clock has gone back that text would repeat, so there it is the time in UTC.
        """
        texts = one_text([self._batch.columns[key] for key in self._layout.clock.keys]).to_pylist()
        for row in np.flatnonzero(self.times != self.written).tolist():
            texts[row] = f"{np.datetime64(int(self.times[row]), 'us')}Z"
        places = np.zeros(len(texts), np.int64)
        for rows in self.sensors.values():
            own = np.arange(len(texts))[rows]
            places[own] = [known.setdefault(texts[row], len(known)) for row in own.tolist()]
        return places

    def _written(self) -> tuple[Array, Array]:
        clock = self._layout.clock
        if clock.keys:
            return read_times([self._batch.columns[key] for key in clock.keys], clock)
        # A torn line took its time too.
        torn = np.searchsorted(np.array(sorted(self._batch.torn), np.int64), self._batch.lines)
        times = ticks(self.rows + torn, clock.rate)
        return times, times

    def _by_sensor(self, direction: int) -> Mapping[str, Rows]:
        """Each sensor's rows that have a time, oldest first."""
        rows = np.flatnonzero(self.written != NO_TIME)
        if direction != 1:
            rows = rows[::-1] if direction else rows[np.argsort(self.written[rows], kind="stable")]
        if not len(rows):
            return {}
        if not self._layout.sensors:
            return {"": slice(None) if direction == 1 and len(rows) == len(self.rows) else rows}
        codes, texts = factorized(one_text([self._batch.columns[key] for key in self._layout.sensors]))
        names, of_text = np.unique([" ".join(plain(text).split()).rstrip(".") for text in texts], return_inverse=True)
        codes = of_text[codes]
        rows = rows[np.argsort(codes[rows], kind="stable")]
        return {str(names[codes[own[0]]]): own for own in np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1)}

    def _admitted(self, sensors: Mapping[str, Rows]) -> Iterator[tuple[str, Rows]]:
        """Too many sensors stop the learning. After it, passers-by such as a radio picks up do not stop the votes."""
        paces, learnt = self._cursor.paces, {use.sensor for use in self._cursor.recipe.uses}
        for sensor, rows in sensors.items():
            if sensor in paces or sensor in learnt or len(paces) < MAX_SENSORS:
                paces.setdefault(sensor, Pace())
                yield sensor, rows
            elif not learnt:
                raise InputError("The log names more than {n} sensors. Give each node fewer of them.", n=MAX_SENSORS)

    def _gone(self) -> Array:
        """The rows that say that a sensor is unavailable, which ends the values of all its columns."""
        is_gone = np.zeros(len(self.rows), bool)
        for key, cells in self._batch.columns.items():
            if self._layout.sensors and len(self._batch.columns) > len(self._layout.sensors) + 2 and says_value(key):
                is_gone |= mapped(cells, "unavailable".__eq__, bool)
        return is_gone

    def _cells(self, key: str) -> tuple[Array, Array, Array | None, Sequence[str]]:
        """Each cell's number, whether it holds something else, and which of the texts that is, or -1."""
        cells: Cells = self._batch.columns[key]
        layout, missing, mark = self._layout, self._missing, self._layout.clock.decimal_mark
        values, failed = numbers_in(cells, mark, missing, layout.units.get(key, ()))
        if key in layout.numeric or not failed.any():
            return values, failed, None, ()
        codes, texts = factorized(cells)
        texts = [category_of(text, missing, mark) for text in texts]
        is_category = np.array(list(map(bool, texts)))
        return values, failed, np.where(failed & is_category[codes], codes, -1), texts

    def _from_first_reading(self, channel: Channel, rows: Array, values: Array, codes: Array | None) -> Array:
        """A channel begins with its first reading, so a sensor has none for the columns of other sensors."""
        is_reading = ~np.isnan(values[rows]) if codes is None else ~np.isnan(values[rows]) | (codes[rows] >= 0)
        if not is_reading.any():
            return rows[:0]
        if len(self._cursor.memories) == MAX_COLUMNS:
            raise InputError("The log's sensors have more than {n} columns. Give each node fewer.", n=MAX_COLUMNS)
        self._cursor.memories[channel] = Memory()
        return rows[np.argmax(is_reading) :]

    def _parts(
        self, channel: Channel, readings: Readings, codes: Array | None, texts: Sequence[str]
    ) -> Iterator[tuple[Channel, Readings]]:
        """A column's numbers, their sine and cosine if it may be an angle, and where it holds each of its texts."""
        memory, name = self._cursor.memories[channel], f"{channel.sensor} {channel.column}".strip()
        told = self._log.kind_of(name, *channel[:2])
        if told is Kind.CATEGORY:
            numbers, places = np.unique(readings.values, return_inverse=True)
            codes = np.where(np.isnan(readings.values), -1 if codes is None else codes, len(texts) + places)
            texts = [*texts, *(f"{number:.15g}" for number in numbers)]
            readings = Readings(readings.times, np.full(len(codes), np.nan), readings.rows)
        elif told is Kind.ANGLE or says_angle(name):
            for part, function in ANGLE_PARTS.items():
                values = function(np.radians(readings.values))
                yield channel._replace(part=part), Readings(readings.times, values, readings.rows)
        if codes is None and memory.category < 0:
            yield channel, readings
            return
        own = np.full(len(readings.rows), -1) if codes is None else _categories(codes, texts, memory.categories)
        marks = np.where(own < 0, readings.values, _FIRST_TEXT_MARK + own)
        yield channel, Readings(readings.times, readings.values, readings.rows, marks)
        before, memory.category = np.append(memory.category, own[:-1]), int(own[-1])
        for code in sorted({before[0], *np.unique(own).tolist()} - {-1}):
            # A text has the rows that hold it, and the row that ends each run of those.
            rows = np.flatnonzero((own == code) | (before == code))
            part = category_part([*memory.categories, ""][code])
            values = np.where(own[rows] == code, 1, np.nan)
            yield channel._replace(part=part), Readings(readings.times[rows], values, readings.rows[rows])


def category_of(cell: str, missing: frozenset[int | str] | None, mark: str) -> str:
    """The text in one spelling, whatever its case and spaces, or "" if it stands for no reading."""
    text = " ".join(plain(cell).split())
    return "" if says_failure(text) or (missing and is_marked(text, missing, mark)) else text.casefold().rstrip(".")


def _categories(codes: Array, texts: Sequence[str], known: list[str]) -> Array:
    """Each row's place among the `known` texts, which new ones join in the order of the rows while there is room."""
    places = np.full(len(texts) + 1, -1)
    distinct, firsts = np.unique(codes, return_index=True)
    for code in distinct[np.argsort(firsts)].tolist():
        if code >= 0:
            if texts[code] not in known and len(known) < MAX_CATEGORIES:
                known.append(texts[code])
            places[code] = known.index(texts[code]) if texts[code] in known else MAX_CATEGORIES
    return places[codes]


def carried_on(early: Array, late: Array, count: Count, pace: Pace) -> Array:
    """One sensor's times, after those of its last rows before them, with a clock that starts again carried on."""
    start = len(pace.recent) or 1
    times = np.concatenate([pace.recent or early[:1], early + pace.offset_us])
    if count in (Count.START, Count.MIDNIGHT):
        written = times - pace.offset_us
        added = np.zeros(len(times), np.int64)
        for row in (np.flatnonzero(2 * written[start:] < written[start - 1 : -1]) + start).tolist():
            step_us = max(written[row - 1] - written[max(row - 2, 0)], 0) if row > 1 else 0
            added[row] = _DAY_US if count is Count.MIDNIGHT else written[row - 1] + step_us - written[row]
        times += np.cumsum(added)
        pace.offset_us += int(added.sum())
    for row in (np.flatnonzero(early != late) + start).tolist():
        # A time in autumn's repeated hour is the later one once the wall clock has been seen to go back.
        back_us = pace.repeated_us - int(times[row])
        is_slow = row > 1 and times[row - 1] - times[row - 2] >= 30 * _MINUTE_US
        if 5 * _MINUTE_US < back_us < 180 * _MINUTE_US or (back_us == 0 and is_slow):
            times[row] = late[row - start]
        pace.repeated_us = int(times[row])
    pace.recent = tuple(times[-2:].tolist())
    return times
