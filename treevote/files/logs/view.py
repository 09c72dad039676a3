"""One node's view, read in one go: a table's rows, a log's rows, or a log's windows."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.ensemble.windows import window_ids
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Table
from treevote.files.inputs.features import features_of, read_features
from treevote.files.logs.arrow import taken
from treevote.files.logs.cursor import Cursor, History, NoTimeError, Progress, is_pattern, versions_of
from treevote.files.logs.damage import Fault
from treevote.files.logs.follow import advance, all_cells, cells_of_table, locate, summed
from treevote.files.logs.layout import Layout
from treevote.files.logs.lines import Cells
from treevote.files.logs.options import LogOptions
from treevote.files.logs.readings import readings_in
from treevote.files.logs.roles import find_layout
from treevote.files.logs.sample import sample_of_table, table_of_rows
from treevote.files.logs.times import joined, read_times
from treevote.limits import check_memory, check_size
from treevote.phrases import counted, listed, quoted
from treevote.protocol.job import Period
from treevote.views.features import Feature, Features


def read_view(
    path: Path | Table,
    reading: ReadOptions,
    log: LogOptions,
    period: Period | None,
    recipe: bytes = b"",
    *,
    is_growing: bool = False,
) -> Features:
    """`path` may be a pattern. Unless the file `is_growing`, a last line with no end is a row like any other."""
    if isinstance(path, Table):
        return view_of_table(path, reading, log, period)
    if period is not None:
        history = History(period.window_ms)
        while True:
            history.extend(progress := advance(path, reading, log, history.cursor))
            if progress.is_done:
                return _of_windows(path, history, period)
    cursor = Cursor(None)
    try:
        locate(path, reading, log, cursor)
    except NoTimeError:
        pass
    else:
        if cursor.layout.times_are_ids:
            return _of_rows(path, all_cells(path, cursor, reading, unended=not is_growing), reading, cursor)
    paths = list(versions_of(path)) if is_pattern(path) else [path]
    if len(paths) > 1:
        raise InputError(
            f"{path}: it matches {len(paths):,} files, and only a log's files are read as one. "
            "Name one file, or pass --window."
        )
    return read_features(paths[0], reading)


def view_of_table(table: Table, reading: ReadOptions, log: LogOptions, period: Period | None) -> Features:
    """The same, of a table in memory."""
    sample = sample_of_table(table)
    layout = find_layout(table_of_rows(table.path, sample.dialect, sample.rows), reading, log) if sample.rows else None
    if period is None and (layout is None or not layout.times_are_ids):
        return features_of(table, reading)
    if layout is None:
        raise NoTimeError.of(table.path)
    cells = cells_of_table(table, layout)
    cursor = Cursor(None if period is None else period.window_ms, layouts={layout.names: layout})
    if period is None:
        return _of_rows(table.path, [(layout, cells)], reading, cursor)
    history = History(period.window_ms)
    history.extend(Progress(cursor, summed(cells, layout, reading, cursor), is_fresh=True, is_done=True))
    return _of_windows(table.path, history, period)


def _of_windows(path: Path, history: History, period: Period) -> Features:
    cursor = history.cursor
    cursor.damage.refuse_if_mostly_unreadable(path)
    numbers, values, columns = history.within(period, path)
    ids = window_ids(numbers, period.window_ms)
    return Features(values, ids, columns, _notes(path, cursor), cursor.layout.time_name, window_ms=period.window_ms)


def _of_rows(path: Path, batches: Iterable[tuple[Layout, Cells]], reading: ReadOptions, cursor: Cursor) -> Features:
    """Each time is an object, whose id is the time as the log writes it. Of rows with one time, the first counts."""
    objects: dict[str, int] = {}
    seen: dict[tuple[str, ...], set[int]] = {}
    pieces = []
    for layout, cells in batches:
        for series, rows, places in readings_in(cells, layout, reading, cursor):
            texts = _time_texts(cells, layout, places, rows.times)
            at = np.array([objects.setdefault(text, len(objects)) for text in texts])
            own = seen.setdefault(series.columns, set())
            is_first = np.zeros(len(at), bool)
            is_first[np.unique(at, return_index=True)[1]] = True
            is_first &= [each not in own for each in at.tolist()]
            own.update(at.tolist())
            cursor.damage.note(Fault.REPEATED, rows.lines[~is_first])
            series.n_readings += np.count_nonzero(~np.isnan(rows.values[is_first]), axis=0)
            pieces.append((series.columns, at[is_first], rows.values[is_first]))
        check_size(len(objects), 1)
        n_columns = sum(map(len, seen))
        check_memory((300 + 24 * n_columns) * len(objects), f"Reading {path}", "Use --window.")
    cursor.damage.refuse_if_mostly_unreadable(path)
    if not (features := cursor.features):
        raise InputError(f"{path}: none of its readings is a number.")
    values = np.full((len(objects), len(features)), np.nan)
    for columns, at, readings in pieces:
        for name, column in zip(columns, readings.T, strict=True):
            if name in features:
                values[at, features.index(name)] = column
    ids, order = Ids.sort(list(objects))
    levels = [Feature(name, name) for name in features]
    return Features(values[order], ids, levels, _notes(path, cursor), cursor.layout.time_name, np.argsort(order))


def _time_texts(cells: Cells, layout: Layout, rows: Array, times: Array) -> Iterator[str]:
    """In the second round of autumn's repeated hour the text would repeat, so there the id is the time in UTC."""
    columns = [taken(cells.columns[place], rows) for place in layout.time.places]
    is_second = (read_times(columns, layout.time, layout.decimal_mark)[0] != times).tolist()
    for text, time, second in zip(joined(columns).to_pylist(), times.tolist(), is_second, strict=True):
        yield f"{np.datetime64(time, 'us')}Z" if second else text


def _notes(path: Path, cursor: Cursor) -> list[str]:
    layout, notes = cursor.layout, []
    if unused := [name for place, name in enumerate(layout.names) if name and place not in layout.places]:
        notes.append(f"left out column {listed(map(quoted, unused))}, as holding no measurement.")
    if phrases := cursor.damage.phrases():
        notes.append(f"of {counted(cursor.damage.n_rows, 'row')}, it has {listed(phrases)}. The rest is read.")
    return [f"{path}: {note}" for note in notes]
