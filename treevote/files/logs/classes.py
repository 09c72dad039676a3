"""A log of known classes, as the truth about windows."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import canonical
from treevote.ensemble.ids import Ids
from treevote.ensemble.windows import window_numbers
from treevote.errors import InputError
from treevote.files.cells import column_names
from treevote.files.cells.arrow import factorized
from treevote.files.cells.cells import MISSING_MARKS, label_of
from treevote.files.cells.messages import refusal
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Column, Table
from treevote.files.inputs.label_file import Classes
from treevote.files.logs.options import LogOptions
from treevote.files.logs.roles import chosen_columns
from treevote.files.logs.timed import timed_cells
from treevote.files.logs.times import NO_TIME


def read_classes(source: Path | Table, column: str | None, ids: Ids, window_ms: int, log: LogOptions) -> Classes:
    """Each window's commonest class, or none if it has no row. A tie goes to the class that came first."""
    try:
        counts = _counts(source, column, window_ms, log)
    except InputError:
        # The options were for the logs of measurements, and this one may have been written by something else.
        counts = _counts(source, column, window_ms, LogOptions(timezone=log.timezone))
    commonest: dict[int, int] = {}
    classes: dict[int | str, int] = {}
    for (number, label), _ in counts.most_common():
        if label not in MISSING_MARKS:
            commonest.setdefault(number, classes.setdefault(label, len(classes) + 1))
    found = np.array([commonest.get(number, 0) for number in window_numbers(ids, window_ms).tolist()])
    if not found.any():
        template = "it has no class in any of the windows, which start at {start}. See {--timezone}."
        raise refusal(source if isinstance(source, Path) else source.path, template, start=ids.at(0))
    clustering, spellings = canonical(found), list(map(str, classes))
    names = [
        spellings[found[np.argmax(clustering.labels == label)] - 1] for label in range(1, clustering.n_clusters + 1)
    ]
    return Classes(clustering.labels, clustering.n_clusters, names)


def _counts(
    source: Path | Table, column: str | None, window_ms: int, log: LogOptions
) -> Counter[tuple[int, int | str]]:
    counts: Counter[tuple[int, int | str]] = Counter()
    for times, [cells] in timed_cells(source, ReadOptions(), log, partial(_column_of_classes, column)):
        has_time = times != NO_TIME
        codes, texts = factorized(cells)
        labels, numbers = [label_of(text.strip()) for text in texts], times[has_time] // (1_000 * window_ms)
        counts.update(zip(numbers.tolist(), map(labels.__getitem__, codes[has_time].tolist()), strict=True))
    return counts


def _column_of_classes(wanted: str | None, table: Table, columns: list[Column]) -> list[Column]:
    columns = chosen_columns(table, [wanted]) if wanted else columns
    named = [column for column in columns if column_names.says_reference(column.name)]
    named = named or [column for column in columns if column_names.says_the_labels(column.name)] or columns
    if len(named) != 1:
        template = "the classes could be in column {columns}. Name one after the file, as in {file}:COLUMN."
        raise table.error(template, columns=named or table.columns, file=table.path)
    return named
