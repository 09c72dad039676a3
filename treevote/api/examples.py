"""A Python program's examples, as the objects whose state a run is told."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from treevote.api.tables import own_ids
from treevote.ensemble.labels import is_null
from treevote.errors import InputError
from treevote.files.cells.cells import is_frame, label_of, text_of
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import PathOrTable
from treevote.files.cells.table import Table
from treevote.files.cells.typed import table_of
from treevote.files.logs.options import LogOptions
from treevote.files.truth import read_truth
from treevote.jobs.views import all_ids, as_examples, rows_in_order
from treevote.protocol.job import Numbering
from treevote.views.features import Features

_HEADERS = {2: ["time", "class"], 3: ["start", "end", "name"]}


def examples_of(
    examples: Any,
    tables: Sequence[Any],
    views: list[Features],
    inputs: Sequence[PathOrTable],
    reading: ReadOptions,
    log: LogOptions,
) -> Numbering:
    """`views` are what was read from the user's `tables`. Those with named columns are the `inputs`."""
    if not isinstance(examples, Iterable | os.PathLike) and not is_frame(examples):
        raise InputError(f"examples must be a vector, a mapping, a table or a path, not {examples!r}.")
    ids, window_ms = all_ids(views), views[0].window_ms
    rows = rows_in_order(views, ids)
    if (spec := _file_or_table(examples, window_ms is not None)) is not None:
        order = rows if len(views) == 1 else None
        known = read_truth(
            spec,
            ids,
            len(rows),
            order=order,
            window_ms=window_ms,
            inputs=inputs,
            reading=reading,
            log=log,
            option="examples",
        )
        return as_examples(known, ids)
    if hasattr(examples, "items"):
        by_id, row_ids = {str(key): name for key, name in examples.items()}, own_ids(tables, ids, rows)
        names = [by_id.get(str(key)) for key in (range(len(rows)) if row_ids is None else row_ids)]
    else:
        names = list(examples)
    if len(names) != len(rows):
        raise InputError(f"There are {len(names):,} examples for {len(rows):,} objects. Put None where one is unknown.")
    labels = [label_of(_text(name).strip()) for name in names]
    marks = reading.marks_among(labels)
    numbers = {label: n for n, label in enumerate(dict.fromkeys(label for label in labels if label not in marks))}
    clusters = np.empty(len(rows), np.int64)
    clusters[rows] = [numbers.get(label, -1) for label in labels]
    return Numbering(ids, clusters, dict(enumerate(map(str, numbers))))


def _text(value: Any) -> str:
    return "" if value is np.ma.masked or is_null(value) else text_of(value)


def _file_or_table(examples: Any, has_windows: bool) -> Path | Table | None:
    """With windows, a Series or a mapping is a log of classes, and a list of triples holds stretches."""
    if isinstance(examples, str | os.PathLike):
        return Path(examples)
    if has_windows and not is_frame(examples):
        import pyarrow

        rows = list(examples.items() if hasattr(examples, "items") else examples)
        if rows and all(isinstance(row, list | tuple) and len(row) == len(rows[0]) in _HEADERS for row in rows):
            columns = [list(map(_text, column)) for column in zip(*rows, strict=True)]
            examples = pyarrow.table(columns, _HEADERS[len(columns)])
    return table_of(examples, Path("The examples")) if is_frame(examples) else None
