"""Classes that are known by time: from stretches as `start,end,name`, or from a log with a class in each row."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import window_ids
from treevote.errors import InputError
from treevote.files.cells import column_names
from treevote.files.cells.arrow import mapped
from treevote.files.cells.cells import label_of
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import PathOrTable, read_table, sample_of
from treevote.files.cells.table import Column, Table
from treevote.files.logs.cursor import is_pattern
from treevote.files.logs.options import LogOptions
from treevote.files.logs.timed import moments_of, timed_cells
from treevote.files.logs.times import NO_TIME
from treevote.phrases import words
from treevote.protocol.job import Numbering
from treevote.protocol.timeline import Example, example_windows

_STARTS, _ENDS = {"start", "begin", "since", "from"}, {"end", "stop", "until", "to"}
_FILLERS = {"time", "timestamp", "date", "at", "utc", "s", "ms"}
_LONGEST_STEPS = 5  # a polled log that is silent for more of its usual steps says nothing of that time
_NO_STATE = "unfamiliar"  # the name that `--out` gives a window which fits no state

_Names = dict[int | str, int]


def known_windows(
    source: PathOrTable, reading: ReadOptions, log: LogOptions, window_ms: int, *, are_examples: bool
) -> Numbering:
    """A window's true class is its commonest, and a tie goes to the first. Examples become windows as in a fleet."""
    if are_examples or _edges(source, reading):
        return example_windows(known_stretches(source, reading, log), window_ms)
    names: _Names = {}
    counts: Counter[tuple[int, int]] = Counter()
    for times_ms, classes in _timed_classes(source, reading, log, names):
        counts.update(zip((times_ms // window_ms)[classes >= 0].tolist(), classes[classes >= 0].tolist(), strict=True))
    marks, labels = reading.marks_among(names), list(names)
    commonest = dict(pair for pair, _ in reversed(counts.most_common()) if labels[pair[1]] not in marks)
    numbers = sorted(commonest)
    classes = np.array([commonest[number] for number in numbers], np.int64)
    return Numbering(window_ids(np.array(numbers), window_ms), classes, dict(enumerate(map(str, names))))


def known_stretches(source: PathOrTable, reading: ReadOptions, log: LogOptions) -> list[Example]:
    """In a log, each row holds until the next, but not across a long silence unless rows come only on a change."""
    if edges := _edges(source, reading):
        return _listed(read_table(source, reading), edges, reading, log)
    names: _Names = {}
    times, classes = map(np.concatenate, zip(*_timed_classes(source, reading, log, names), strict=True))
    times, rows = np.unique(times, return_index=True)
    classes, steps, labels = classes[rows], np.diff(times), list(names)
    usual = int(np.median(steps)) if len(steps) else 1
    is_on_change = np.count_nonzero(np.diff(classes)) >= 0.9 * len(steps)
    ends = times + np.append(steps if is_on_change else np.where(steps > _LONGEST_STEPS * usual, usual, steps), usual)
    firsts = np.flatnonzero(np.r_[True, (np.diff(classes) != 0) | (ends[:-1] < times[1:])])
    stretches = zip(classes[firsts], times[firsts].tolist(), ends[np.r_[firsts[1:], 0] - 1].tolist(), strict=True)
    marks = {*reading.marks_among(labels), _NO_STATE}
    return [Example(str(labels[n]), since, until) for n, since, until in stretches if n >= 0 and labels[n] not in marks]


def _edges(source: PathOrTable, reading: ReadOptions) -> list[str]:
    """The columns of a table of stretches in which each starts and ends. A log has none."""
    columns = [] if not isinstance(source, Table) and is_pattern(source) else sample_of(source, reading).table.columns
    named = (
        [c.name for c in columns if set(words(c.name)) - _FILLERS in [{word} for word in wanted]]
        for wanted in (_STARTS, _ENDS)
    )
    edges = [names[0] for names in named if names]
    return edges if len(set(edges)) == 2 else []


def _listed(table: Table, edges: list[str], reading: ReadOptions, log: LogOptions) -> list[Example]:
    table = table.without(table.empty_rows())
    [names] = _column_of_classes(reading, table, [column for column in table.columns if column.name not in edges])
    starts, ends = (
        moments_of(table, table.find(name)[0], LogOptions(timezone=log.timezone, time_format=log.time_format))
        for name in edges
    )
    if len(wrong := np.flatnonzero((starts == NO_TIME) | (ends <= starts))):
        raise table.error("a stretch needs a start and a later end, written as the other rows' are.", int(wrong[0]))
    stretches = zip(
        map(names.cell, range(table.n_rows)), (starts // 1_000).tolist(), (ends // 1_000).tolist(), strict=True
    )
    marks = reading.marks_among(list(map(label_of, names.texts)))
    return [Example(str(label_of(name)), *edges) for name, *edges in stretches if label_of(name) not in marks]


def _timed_classes(
    source: PathOrTable, reading: ReadOptions, log: LogOptions, names: _Names
) -> Iterator[tuple[Array, Array]]:
    """In batches: times in milliseconds, and each row's class as its number in `names`, which grows, or -1."""

    def number(text: str) -> int:
        label = label_of(text.strip())
        return -1 if label in reading.marks else names.setdefault(label, len(names))

    pick = partial(_column_of_classes, reading)
    try:
        first = list(islice(rest := timed_cells(source, reading, log, pick), 1))
    except InputError:
        # The options were for the logs of measurements, and this one may have been written by something else.
        first, rest = [], timed_cells(source, reading, LogOptions(timezone=log.timezone), pick)
    for times, [cells] in chain(first, rest):
        yield times[times != NO_TIME] // 1_000, mapped(cells, number, np.int64)[times != NO_TIME]


def _column_of_classes(reading: ReadOptions, table: Table, columns: list[Column]) -> list[Column]:
    if reading.columns:
        named = table.chosen(table.find_all(reading.columns))
    else:
        tests = column_names.says_reference, column_names.says_the_labels, {"name", "state"}.__contains__
        named = next(filter(None, ([c for c in columns if says(c.name.casefold())] for says in tests)), columns)
    if len(named) != 1:
        template = "the classes could be in column {columns}. Name one after the file, as in {file}:COLUMN."
        raise table.error(template, columns=named or table.columns, file=table.path)
    return named
