"""The cells of a file that has a time but no measurements, such as a log of known classes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells.arrow import Cells
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import batches, sample_of
from treevote.files.cells.table import Column, Table, stacked
from treevote.files.logs.cursor import Pace, is_pattern, versions_of
from treevote.files.logs.layout import Layout
from treevote.files.logs.options import LogOptions
from treevote.files.logs.readings import carried_on
from treevote.files.logs.time_columns import find_clock, moments_in, time_columns
from treevote.files.logs.times import NO_TIME, read_times, ticks


def timed_cells(
    source: Path | Table, reading: ReadOptions, log: LogOptions, pick: Callable[[Table, list[Column]], list[Column]]
) -> Iterator[tuple[Array, list[Cells]]]:
    """In batches: each row's time or `NO_TIME`, and the cells of the columns that `pick` takes from those with none."""
    sources = list(versions_of(source)) or [source] if isinstance(source, Path) and is_pattern(source) else [source]
    samples = [sample_of(each, reading) for each in sources]
    table = stacked([sample.table for sample in samples])
    clock, pace, n_rows = find_clock(table, log), Pace(), 0
    Layout(clock).refuse_doubt(table.path, None)
    times = time_columns(table)
    keys = [c.key for c in pick(table, [c for c in table.columns if c.key not in clock.keys and c not in times])]
    for each, sample in zip(sources, samples, strict=True):
        for batch in batches(each, sample.start, [*clock.keys, *keys], reading):
            if clock.keys:
                early, late = read_times([batch.columns[key] for key in clock.keys], clock)
            else:
                early = late = ticks(n_rows + np.arange(len(batch.lines)), clock.rate)
            n_rows += len(early)
            if (has_time := early != NO_TIME).any():
                early[has_time] = carried_on(early[has_time], late[has_time], clock.count, pace)[-has_time.sum() :]
            yield early, [batch.columns[key] for key in keys]


def moments_of(table: Table, column: Column, log: LogOptions) -> Array:
    """The times in one column, in microseconds from the Unix epoch, or `NO_TIME`."""
    clock = find_clock(table, replace(log, time_column=column.name or str(column.place), rate=None))
    Layout(clock).refuse_doubt(table.path, None)
    return moments_in(table, clock)
