"""A table of measurements with a row for each object. No message repeats a measurement."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from treevote.choices import Kind
from treevote.ensemble.clustering import Array
from treevote.errors import InputError, Public, Reader
from treevote.files.cells import column_names
from treevote.files.cells.formats import read_array
from treevote.files.cells.numbers import decimal_mark, read_numbers
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import read_table
from treevote.files.cells.suffixes import is_array
from treevote.files.cells.table import Column, Table
from treevote.files.inputs.objects import objects_of, without_empty_rows
from treevote.files.logs import roles
from treevote.files.logs.naming import recipe_notes, told_kinds
from treevote.files.logs.options import LogOptions
from treevote.files.logs.readings import category_of
from treevote.files.logs.time_columns import time_columns
from treevote.files.roles.ids import id_column
from treevote.phrases import counted
from treevote.views.features import Features
from treevote.windows import rows
from treevote.windows.failures import sentinels_in
from treevote.windows.recipe import MAX_CATEGORIES, Recipe, Use, category_part
from treevote.windows.summaries import Channel


def read_table_view(source: Path | Table, reading: ReadOptions, log: LogOptions, recipe: Recipe | None) -> Features:
    if isinstance(source, Path) and is_array(source):
        return _of_array(source, reading)
    table = read_table(source, reading)
    if not table.n_rows:
        raise table.error("it has no rows.")
    times = time_columns(table)
    ids = id_column(table, reading, times)
    if recipe is None:
        table, numeric, texts = _measurements(table, ids, times, reading, log)
    else:
        kinds = {use.column: use.kind for use in recipe.uses if use.kind is not Kind.IGNORE}
        texts = [column for column in table.columns if kinds.get(column.key) is Kind.CATEGORY]
        numeric = [column for column in table.columns if column.key in kinds and column not in texts]
    if ids is not None:
        table, [ids, *kept] = without_empty_rows(table, [ids, *numeric, *texts])
        numeric, texts = kept[: len(numeric)], kept[len(numeric) :]
    table, columns = _numbers(table, numeric, reading)
    for column in texts:
        columns[Channel("", column.key)] = np.full(table.n_rows, np.nan)
        mark = decimal_mark(column.sample, table.separator) or "."
        own = np.array([category_of(text, reading.given_marks, mark) for text in column.texts])
        for text in filter(None, np.unique(own)[: MAX_CATEGORIES**2].tolist()):
            columns[Channel("", column.key, category_part(text))] = np.where(own == text, 1, np.nan)[column.codes]
    if recipe is None:
        uses = [_plain(column) for column in sorted([*numeric, *texts], key=lambda column: column.place)]
        recipe = rows.decide(columns, uses, told_kinds(uses, log), reading.missing is None)
    notes = [*table.notes, *recipe_notes(table.path, recipe, log)]
    features = replace(rows.features_of(columns, recipe, table.n_rows), notes=notes)
    if ids is None:
        return features
    objects = objects_of(table, ids)
    values = objects.gather(features.values, "measurement")
    name = _plain(ids).public_name
    return replace(features, values=values, ids=objects.ids, id_name=name, order=np.argsort(objects.rows))


def _plain(column: Column) -> Use:
    is_public = column.title.worded(Reader.COORDINATOR) == str(column.title)
    return Use("", column.key, column.key, "" if is_public else f"column {column.place}")


def _measurements(
    table: Table, ids: Column | None, times: Sequence[Column], reading: ReadOptions, log: LogOptions
) -> tuple[Table, list[Column], list[Column]]:
    """The columns of numbers and those of categories. The table may have gained a note."""
    chosen, known = roles.chosen_columns(table, reading.columns), roles.withheld_columns(table, reading)
    rest = [column for column in chosen or table.columns if column is not ids and column not in known]
    told = {column: kind for column in rest if (kind := log.kind_of(column.key))}
    columns = [c for c in rest if chosen or c in told or (c not in times and not _is_no_feature(table, c))]
    if left_out := sorted({*rest} - {*columns}, key=lambda column: column.place):
        table = table.noting("left out column {columns}, as holding no measurement.", columns=left_out)
    texts = [
        column
        for column in columns
        if told.get(column) in (Kind.CATEGORY, Kind.IGNORE) or not roles.holds_readings(column)
    ]
    if unfit := [column for column in texts if column not in told and not roles.holds_categories(column)]:
        template = "column {unfit} holds text, and more than a few categories. Name the ones to use with {--columns}."
        raise table.error(template, unfit=unfit)
    if len(texts) == len(columns) and not (chosen or told):
        template = "it has no column of numbers, only {all}. Labels go in {--labels}, and {--columns} names any other."
        raise table.error(template, all=table.columns)
    return table, [column for column in columns if column not in texts], texts


def _numbers(table: Table, columns: Sequence[Column], reading: ReadOptions) -> tuple[Table, dict[Channel, Array]]:
    """The table may have gained a note."""
    values = read_numbers(table, columns, reading.given_marks).T
    if reading.missing is None and (found := np.array([sentinels_in(own)[0] for own in values])).any():
        values[found] = np.nan
        template = "took {cells} for a sensor's mark of a failed reading (first on {where}). {--missing} sets others."
        cells, row = Public(counted(int(found.sum()), "cell")), int(np.argmax(found.any(axis=0)))
        table = table.noting(template, cells=cells, where=table.where(row))
    return table, {Channel("", column.key): own for column, own in zip(columns, values, strict=True)}


def _is_no_feature(table: Table, column: Column) -> bool:
    """Whether it holds labels, a second id, an index, a counter or a remark."""
    if roles.is_no_measurement(table, column):
        return True
    if roles.holds_readings(column):
        return table.has_header and not column.name and not column.is_fractional
    is_name = len(column.texts) in (1, table.n_rows) and bool(column.name)
    return column_names.says_aside(column.name) or column_names.is_familiar(column.name) or is_name


def _of_array(path: Path, reading: ReadOptions) -> Features:
    array = read_array(path)
    if array.dtype.kind in "SU" or np.isinf(array).any():
        raise InputError("{path}: it holds text or infinite numbers, and not measurements.", path=path)
    values = array.reshape(len(array), -1).astype(np.float64)
    return Features.of_array(values.T if reading.transpose else values)
