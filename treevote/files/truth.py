"""Known classes, for `--truth`, `--consensus` and `--examples`: from a file or a column, for objects or for windows."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.ids import Ids
from treevote.errors import InputError, Option
from treevote.files.cells import column_names
from treevote.files.cells.messages import refusal
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import PathOrTable, parsing_once, path_of, read_table, sample_of
from treevote.files.cells.suffixes import is_array
from treevote.files.cells.table import Table, titles
from treevote.files.inputs.joining import aligned, moved
from treevote.files.inputs.label_file import Classes, LabelTable, read_label_table
from treevote.files.logs.classes import known_stretches, known_windows
from treevote.files.logs.options import LogOptions
from treevote.files.roles.ids import id_column
from treevote.files.roles.truth import file_and_column, truth_column
from treevote.phrases import printable
from treevote.protocol.job import Numbering
from treevote.protocol.timeline import Example

Spec = str | Path | Table

_AS_FOUND, _LOCAL_TIME = ReadOptions(), LogOptions()


@parsing_once()
def read_truth(
    spec: Spec,
    ids: Ids | None,
    n_objects: int,
    *,
    order: Array | None = None,
    window_ms: int | None = None,
    inputs: Sequence[PathOrTable] = (),
    reading: ReadOptions = _AS_FOUND,
    log: LogOptions = _LOCAL_TIME,
    option: str = "truth",
) -> Classes:
    """The class of each object, where the spec gives one. `reading` and `log` are the options for the `inputs`.

    Where the objects are the rows of one table, `order` gives their positions, which classes without ids follow.
    """
    if window_ms is not None and ids is not None:
        return read_timed_truth(spec, window_ms, inputs, reading, log, option)(ids)
    source, reading = _located(spec, inputs, reading, option)
    if source in inputs and reading.id_column is None:
        source = read_table(source, reading, of_labels=True)
        reading = replace(reading, id_column=_column_of_ids(source, reading, ids))
    return _of_objects(_labels(source, reading), ids, n_objects, order, inputs)


@parsing_once()
def read_timed_truth(
    spec: Spec, window_ms: int, inputs: Sequence[PathOrTable], reading: ReadOptions, log: LogOptions, option: str
) -> Callable[[Ids], Classes]:
    """What gives the classes of any windows of this length, with no more reading."""
    source, reading = _located(spec, inputs, reading, option)
    known = known_windows(source, reading, log, window_ms, are_examples=option == "examples")

    def classes_of(ids: Ids) -> Classes:
        positions = known.ids.positions_in(ids) if known.ids else np.zeros(0, int)
        if not (positions >= 0).any():
            template = "it has no class in any of the windows, which start at {start}. See {--timezone}."
            raise refusal(path_of(source), template, start=ids.at(0))
        classes = Classes(known.clusters + 1, len(known.names), list(known.names.values()))
        return _named(moved(classes, positions, len(ids)))

    return classes_of


@parsing_once()
def read_examples(
    spec: Spec, has_windows: bool, log: LogOptions, inputs: Sequence[PathOrTable] = (), reading: ReadOptions = _AS_FOUND
) -> list[Example] | Numbering:
    """Objects whose state is known, before the objects of a run are: stretches of time, or classes by their own ids."""
    source, reading = _located(spec, inputs, reading, "examples")
    if has_windows:
        return known_stretches(source, reading, log)
    file = _labels(source, reading)
    classes = _named(file.clusterings[0])
    return Numbering(file.ids, classes.labels.astype(np.int64) - 1, dict(enumerate(classes.names)))


def _located(
    spec: Spec, inputs: Sequence[PathOrTable], reading: ReadOptions, option: str
) -> tuple[PathOrTable, ReadOptions]:
    """Where the classes are, and how to read them. Options about the inputs' layout are not about another file."""
    is_truth = option != "consensus"
    own = ReadOptions(missing=reading.missing, encoding=reading.encoding, is_truth=is_truth, is_named_by_spec=True)
    if isinstance(spec, Table):
        return spec, _with_names(spec, own, option)
    tables = []
    for source in inputs:
        if column := truth_column(str(spec), path_of(source)):
            tables.append(sample_of(source, reading).table)
            if found := tables[-1].find(column):
                return source, replace(
                    reading, columns=[found[0].name or column], truth=None, examples=None, is_truth=True
                )
    path, column = file_and_column(spec)
    if tables and not os.path.exists(path):  # noqa: PTH110 (this never raises)
        template = "{option} is neither a file nor a column. {path} has {columns}."
        named = Option(option, printable(str(spec)))
        raise InputError(template, option=named, path=tables[0].path, columns=titles(tables[0].columns))
    return path, replace(own, columns=[column]) if column else _with_names(path, own, option)


def _with_names(source: PathOrTable, reading: ReadOptions, option: str) -> ReadOptions:
    """Examples are named in a column `name`, as in an earlier result, unless that names the objects themselves."""
    if option == "examples" and not (isinstance(source, Path) and is_array(source)):
        columns = sample_of(source, reading).table.columns
        has_ids = any(column_names.says_id(column.name) or not column.name for column in columns)
        if has_ids and any(
            c.name.casefold() == "name" and (c.distinct_share < 0.9 or len(columns) == 2) for c in columns
        ):
            return replace(reading, columns=["name"])
    return reading


def _labels(source: PathOrTable, reading: ReadOptions) -> LabelTable:
    file = read_label_table(source, reading)
    if len(file.clusterings) > 1:
        template = "it has the labels {names}. Choose one, as in {file}:{first}."
        raise refusal(file.path, template, names=file.titles, file=file.path, first=file.names[0])
    return file


def _column_of_ids(table: Table, reading: ReadOptions, ids: Ids | None) -> str:
    """The column of an input from which the objects have their ids, as the value of `--id-column`."""
    if ids is None:
        return "none"
    with suppress(InputError):
        for column in filter(None, [id_column(table, reading), *table.columns]):
            if column.distinct_share > 0.5 and (Ids.sort(column.sample)[0].positions_in(ids) >= 0).all():
                return column.name or str(column.place)
    return "none"


def _of_objects(
    file: LabelTable, ids: Ids | None, n_objects: int, order: Array | None, inputs: Sequence[PathOrTable]
) -> Classes:
    try:
        return _named(aligned(file, ids, n_objects, order))
    except InputError:
        for table in (sample_of(source, _AS_FOUND).table for source in inputs[:1] if file.ids):
            names = Ids.sort([column.key for column in table.columns])[0]
            if file.ids and 2 * (names.positions_in(file.ids) >= 0).sum() > min(len(names), len(file.ids)):
                template = "its ids are the names of the columns of {other}. To cluster those, pass {--transpose}."
                raise refusal(file.path, template, other=table.path) from None
        raise


def _named(clustering: Clustering) -> Classes:
    """An array's classes have only their numbers for names."""
    if isinstance(clustering, Classes):
        return clustering
    return Classes(clustering.labels, clustering.n_clusters, list(map(str, range(clustering.n_clusters))))
