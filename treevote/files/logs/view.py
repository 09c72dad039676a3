"""One node's view, read in one go: a table's rows, a log's rows, or a log's windows."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.files.cells.messages import refusal
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import parsing_once, path_of
from treevote.files.cells.table import Table
from treevote.files.logs.cursor import Cursor, is_pattern, versions_of
from treevote.files.logs.damage import Loss
from treevote.files.logs.follow import readers
from treevote.files.logs.layout import NoTimeError
from treevote.files.logs.locate import locate
from treevote.files.logs.log import SURVEY_MS, Log, spans_of
from treevote.files.logs.log_files import LogFiles
from treevote.files.logs.naming import log_notes, plain_uses, told_kinds
from treevote.files.logs.options import LogOptions
from treevote.files.logs.tables import read_table_view
from treevote.limits import check_memory, check_size
from treevote.protocol.job import Period
from treevote.views.features import Features
from treevote.windows import rows
from treevote.windows.history import History
from treevote.windows.kinds import without_housekeeping
from treevote.windows.recipe import Recipe
from treevote.windows.summaries import Channel


@parsing_once()
def read_view(
    source: Path | Table,
    reading: ReadOptions,
    log: LogOptions,
    period: Period | None,
    recipe: bytes = b"",
    *,
    is_growing: bool = False,
) -> Features:
    """A path may be a pattern. Unless the file `is_growing`, a last line with no end is a row like any other.

    Given the `recipe` of an earlier reading, nothing is decided anew.
    """
    if period is not None:
        return read_views([(source, reading, recipe)], log, period)[0]
    cursor = Cursor(SURVEY_MS, Recipe.from_bytes(recipe))
    if not reading.transpose and (not recipe or cursor.recipe.layout):
        with suppress(NoTimeError):
            locate(source, reading, log, cursor)
    if cursor.are_times_ids or (cursor.layouts and cursor.recipe.layout):
        return _of_rows(source, reading, log, cursor, is_growing)
    if isinstance(source, Path) and is_pattern(source):
        first, *others = versions_of(source) or [source]
        if others:
            template = "{n} files match, and only a log's files are read as one. Name one file, or pass {--window}."
            raise refusal(source, template, n=1 + len(others))
        source = first
    return read_table_view(source, reading, log, cursor.recipe if recipe else None)


def read_views(
    sources: Sequence[tuple[Path | Table, ReadOptions, bytes]], log: LogOptions, period: Period
) -> list[Features]:
    """The windows of several logs, each with its recipe or b"", when nothing else is to be read of them."""
    return windows_of([(LogFiles(source, reading, log), recipe) for source, reading, recipe in sources], period)


@parsing_once()
def windows_of(logs: Sequence[tuple[LogFiles, bytes]], period: Period, *, keeps: bool = False) -> list[Features]:
    """The windows of several logs, each with its recipe or b"". If it `keeps`, what is learnt from is read only once.

    Read with its recipe, a log that is written on change holds its values until the newest row of any of the logs, as
    a live node's clock would have it. It may then have no window at all.
    """
    now_us, newest_us = time.time_ns() // 1_000, []
    found: list[Features | Log] = []
    for files, recipe in logs:
        cursor = Cursor(period.window_ms, Recipe.from_bytes(recipe))
        if not recipe:
            features, files.kept = learn(files, cursor, period, now_us)
            files.kept = files.kept if keeps else None
            found.append(features)
            continue
        own = files.read(cursor, now_us)
        own.refuse_doubt()
        newest_us.append(own.history.newest_us(own.history.believed(now_us)[1]) or 0)
        found.append(own if cursor.recipe.silence_us else own.features(period, now_us))
    return [each if isinstance(each, Features) else each.features(period, now_us, max(newest_us)) for each in found]


@parsing_once()
def learn(
    files: LogFiles, cursor: Cursor, period: Period, now_us: int, earlier: History | None = None
) -> tuple[Features, Log]:
    """Decide the recipe, and give the period's windows and the log to read on from. `earlier` is as for a `Log`."""

    def read(cursor: Cursor) -> Log:
        own = files.read(cursor.afresh(), now_us)
        if earlier:
            own.history.inherit(earlier, now_us)
        return own

    cursor.survey = spans_of(period)
    own = read(cursor)
    own.refuse_doubt()
    recipe = own.decide(period, now_us, finds_codes=files.reading.missing is None)
    own.cursor.recipe, own.cursor.survey, own.cursor.excerpts = recipe, [], {}
    if recipe.row_rules:
        cursor = own.cursor.afresh()
        del own
        own = read(cursor)
    if len((features := own.features(period, now_us)).values):
        return features, own
    if period.since_ms is None and period.until_ms is None:
        if not recipe.uses:
            raise refusal(own.path, "none of its columns holds numbers, or a few texts that differ.")
        raise refusal(own.path, "no window has closed yet. Wait for more rows, or use a shorter {--window}.")
    raise refusal(own.path, "it has no closed window within {--since} and {--until}.")


def _of_rows(source: Path | Table, reading: ReadOptions, log: LogOptions, cursor: Cursor, is_growing: bool) -> Features:
    """Each time is an object, whose id is the time as the log writes it. Of rows with one time, the first counts."""
    path = path_of(source)
    objects: dict[str, int] = {}
    pieces: dict[Channel, list[tuple[Array, Array, Array]]] = {}
    for reader in readers(source, reading, log, cursor, is_growing):
        of_row = reader.objects(objects)
        for channel, readings in reader.readings():
            own = readings.rows - reader.rows[0]
            pieces.setdefault(channel, []).append((of_row[own], readings.values, reader.lines[own]))
        check_size(len(objects), 1)
        check_memory((300 + 48 * len(pieces)) * len(objects), f"Reading {path}", "Give it windows of time.")
    cursor.damage.refuse_if_mostly_unreadable(path)
    columns, repeated = {}, set()
    for channel in list(pieces):
        at, values, lines = map(np.concatenate, zip(*pieces.pop(channel), strict=True))
        firsts = np.unique(at, return_index=True)[1]
        columns[channel] = np.full(len(objects), np.nan)
        columns[channel][at[firsts]] = values[firsts]
        repeated.update(np.delete(lines, firsts).tolist())
    cursor.damage.note(Loss.REPEATED, sorted(repeated))
    if not (recipe := cursor.recipe).uses:
        uses = plain_uses((channel for channel in columns if not channel.part), cursor)
        told = told_kinds(uses, log)
        uses = without_housekeeping(list(rows.decide(columns, uses, told, reading.missing is None).uses), told)
        recipe = Recipe(tuple(uses), msgspec.msgpack.encode(cursor.layout))
    features = rows.features_of(columns, recipe, len(objects))
    if not features.columns:
        raise refusal(path, "none of its readings is a number.")
    ids, order = Ids.sort(list(objects))
    notes, name = log_notes(path, cursor, recipe, log), cursor.layout.time_name
    return replace(features, values=features.values[order], ids=ids, notes=notes, id_name=name, order=np.argsort(order))
