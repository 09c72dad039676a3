"""Known classes, for `--truth`, `--consensus` and `--examples`: from a file or a column, for objects or for windows."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.errors import InputError, Option
from treevote.files.cells.messages import refusal
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import Source, read_table, sample_of
from treevote.files.cells.table import Table, titles
from treevote.files.inputs.joining import aligned
from treevote.files.inputs.label_file import Classes, LabelTable, read_label_table
from treevote.files.logs.options import LogOptions
from treevote.files.roles.ids import id_column
from treevote.files.roles.truth import file_and_column, truth_column
from treevote.phrases import printable

Spec = str | Path | Table

_AS_FOUND, _LOCAL_TIME = ReadOptions(), LogOptions()


def read_truth(
    spec: Spec,
    ids: Ids | None,
    n_objects: int,
    *,
    order: Array | None = None,
    window_ms: int | None = None,
    inputs: Sequence[Source] = (),
    reading: ReadOptions = _AS_FOUND,
    log: LogOptions = _LOCAL_TIME,
    option: str = "truth",
) -> Classes:
    """The class of each object, where the spec gives one. `reading` and `log` are the options for the `inputs`.

    Where the objects are the rows of one table, `order` gives their positions, which classes without ids follow.
    """
    source, reading = _located(spec, inputs, reading, option)
    if window_ms is not None and ids is not None:
        from treevote.files.logs.classes import read_classes

        try:
            return read_classes(source, (reading.columns or [None])[0], ids, window_ms, log)
        except InputError:
            with suppress(InputError):
                return _of_objects(_labels(source, reading), ids, n_objects, None, inputs)
            raise
    if source in inputs and reading.id_column is None:
        source = read_table(source, reading, of_labels=True)
        reading = replace(reading, transpose=False, id_column=_column_of_ids(source, reading, ids))
    return _of_objects(_labels(source, reading), ids, n_objects, order, inputs)


def _located(spec: Spec, inputs: Sequence[Source], reading: ReadOptions, option: str) -> tuple[Source, ReadOptions]:
    """Where the classes are, and how to read them. Options about the inputs' layout are not about another file."""
    is_truth = option != "consensus"
    own = ReadOptions(missing=reading.missing, encoding=reading.encoding, is_truth=is_truth, is_named_by_spec=True)
    if isinstance(spec, Table):
        return spec, own
    tables = []
    for source in inputs:
        if column := truth_column(str(spec), source if isinstance(source, Path) else source.path):
            tables.append(sample_of(source, reading).table)
            if found := tables[-1].find(column):
                return source, replace(reading, columns=[found[0].name or column], truth=None, is_truth=True)
    path, column = file_and_column(spec)
    if tables and not os.path.exists(path):  # noqa: PTH110 (this never raises)
        template = "{option} is neither a file nor a column. {path} has {columns}."
        named = Option(option, printable(str(spec)))
        raise InputError(template, option=named, path=tables[0].path, columns=titles(tables[0].columns))
    return path, replace(own, columns=column and [column])


def _labels(source: Source, reading: ReadOptions) -> LabelTable:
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
    file: LabelTable, ids: Ids | None, n_objects: int, order: Array | None, inputs: Sequence[Source]
) -> Classes:
    try:
        found = aligned(file, ids, n_objects, order)
    except InputError:
        for table in (sample_of(source, _AS_FOUND).table for source in inputs[:1] if file.ids):
            names = Ids.sort([column.key for column in table.columns])[0]
            if file.ids and 2 * (names.positions_in(file.ids) >= 0).sum() > min(len(names), len(file.ids)):
                template = "its ids are the names of the columns of {other}. To cluster those, pass {--transpose}."
                raise refusal(file.path, template, other=table.path) from None
        raise
    if isinstance(found, Classes):
        return found
    return Classes(found.labels, found.n_clusters, list(map(str, range(found.n_clusters))))
