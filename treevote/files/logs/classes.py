"""A log of known classes, as the truth about windows."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import canonical
from treevote.ensemble.ids import Ids
from treevote.ensemble.windows import window_numbers
from treevote.errors import InputError
from treevote.files.cells import column_names
from treevote.files.cells.cells import MISSING_MARKS, label_of
from treevote.files.cells.options import ReadOptions
from treevote.files.inputs.label_file import Classes
from treevote.files.logs.arrow import factorized
from treevote.files.logs.cursor import Cursor
from treevote.files.logs.follow import all_cells, locate
from treevote.files.logs.options import LogOptions
from treevote.files.logs.series import Series
from treevote.files.logs.times import NO_TIME, read_times
from treevote.phrases import listed, quoted


def read_classes(path: Path, column: str | None, ids: Ids, window_ms: int, log: LogOptions) -> Classes:
    """Each window's commonest class, or none if it has no row. A tie goes to the class that came first."""
    try:
        cursor = _located(path, column, log)
    except InputError:
        # The options were for the logs of measurements, and this one may have been written by something else.
        cursor = _located(path, column, LogOptions(timezone=log.timezone))
    cursor.refuse_doubt(path)
    counts: Counter[tuple[int, int | str]] = Counter()
    series = Series(())
    for layout, cells in all_cells(path, cursor, ReadOptions(), unended=True):
        early, late = read_times([cells.columns[at] for at in layout.time.places], layout.time, layout.decimal_mark)
        has_time = early != NO_TIME
        numbers = series.unfolded(early[has_time], late[has_time]) // (1_000 * window_ms)
        codes, texts = factorized(cells.columns[layout.values[0]])
        labels = [label_of(text.strip()) for text in texts]
        counts.update(zip(numbers.tolist(), map(labels.__getitem__, codes[has_time].tolist()), strict=True))
    commonest: dict[int, int] = {}
    classes: dict[int | str, int] = {}
    for (number, label), _ in counts.most_common():
        if label not in MISSING_MARKS:
            commonest.setdefault(number, classes.setdefault(label, len(classes) + 1))
    found = np.array([commonest.get(number, 0) for number in window_numbers(ids, window_ms).tolist()])
    if not found.any():
        raise InputError(f"{path}: it has no class in any of the windows, which start at {ids.at(0)}. See --timezone.")
    clustering, spellings = canonical(found), list(map(str, classes))
    names = [
        spellings[found[np.argmax(clustering.labels == label)] - 1] for label in range(1, clustering.n_clusters + 1)
    ]
    return Classes(clustering.labels, clustering.n_clusters, names)


def _located(path: Path, column: str | None, log: LogOptions) -> Cursor:
    """A cursor whose one value is the class."""
    cursor = Cursor(None)
    locate(path, ReadOptions(columns=[column or "*"]), log, cursor)
    for names, layout in cursor.layouts.items():
        places = [*layout.values, *([] if column else layout.sensors)]
        named = [place for place in places if column_names.says_reference(names[place])]
        named = named or [place for place in places if column_names.says_the_labels(names[place])] or places
        if len(named) > 1:
            raise InputError(
                f"{path}: the classes could be in column {listed(quoted(layout.name(place)) for place in named)}. "
                f"Name one, as in --truth {path}:{layout.name(named[0])}."
            )
        cursor.layouts[names] = replace(layout, values=(named[0],), sensors=())
    return cursor
