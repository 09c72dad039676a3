"""A table of measurements, one row per object, for a node to cluster. No message repeats a measurement."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.files.inputs import column_roles
from treevote.files.inputs.objects import objects_of, without_empty_rows
from treevote.files.tables import column_names
from treevote.files.tables.cells import MISSING_MARKS
from treevote.files.tables.formats import is_array, read_array, read_table
from treevote.files.tables.numbers import read_numbers
from treevote.files.tables.options import ReadOptions
from treevote.files.tables.table import Column, Table, titles


@dataclass(frozen=True, eq=False)
class Features:
    """`values` has shape (n_objects, n_features), in the order of `ids`, with NaN for an empty cell."""

    values: Array
    ids: Ids | None
    notes: list[str]
    columns: list[str]
    used: list[str]
    id_name: str | None = None
    order: Array | None = None


def read_features(path: Path, reading: ReadOptions) -> Features:
    if is_array(path):
        return _of_array(path)
    table = read_table(path, reading)
    wanted = table.find_all(reading.columns or ())
    for entry in (entry for entry, found in wanted.items() if not found):
        raise table.error(f"--columns names {entry}, and its columns are {titles(table.columns)}.")
    chosen = table.chosen(wanted)
    if reading.id_column is not None:
        ids = column_roles.named_id_column(table, reading.id_column)
    else:
        ids = _id_column(table, [found[0] for found in wanted.values() if len(found) == 1])
    rest = [column for column in chosen or table.columns if column is not ids]
    columns = rest if chosen else [column for column in rest if not _is_no_feature(table, column)]
    if text := [column for column in columns if column.sample and not column.is_numeric]:
        raise table.error(f"column {titles(text)} holds text, not numbers. Name the columns to use with --columns.")
    if not columns:
        raise table.error(f"it has no column of measurements, only {titles(table.columns)}. Labels go in --labels.")
    if left_out := [column for column in rest if column not in columns]:
        table = table.noting(f"left out column {titles(left_out)}, as holding no measurement.")
    missing = MISSING_MARKS if reading.missing is None else {"", *",".join(reading.missing).split(",")}
    names = [column.name or f"column {column.place}" for column in columns]
    if ids is None:
        return Features(read_numbers(table, columns, missing), None, list(table.notes), names, names)
    table, [ids, *columns] = without_empty_rows(table, [ids, *columns])
    objects = objects_of(table, ids)
    return Features(
        objects.gather(read_numbers(table, columns, missing), "measurement"),
        objects.ids,
        list(table.notes),
        names,
        names,
        ids.name,
        np.argsort(objects.rows),
    )


def _id_column(table: Table, features: list[Column]) -> Column | None:
    """Whole numbers that differ in every row may as well be a measurement, so they need more to go on."""

    def is_plain(column: Column) -> bool:
        nameless = table.has_header and not column.name
        return not column.is_numeric or column_names.may_say_id(column.name) or nameless or _counts(table, column)

    others = [column for column in table.columns if column not in features]
    ids = column_roles.id_column(table, [column for column in others if is_plain(column)])
    first = table.columns[0]
    if ids is None and first in others and not features and table.n_rows > 20:
        all_differ = len(first.texts) == table.n_rows and not first.is_fractional
        if all_differ and not column_names.says_measurement(first.name):
            raise table.error(
                f"column {first.title} could hold ids or a measurement. "
                f"Pass --id-column {first.place} or --id-column none."
            )
    return ids


def _counts(table: Table, column: Column) -> bool:
    return column is table.columns[0] and len(column.texts) == table.n_rows and column_roles.counts_rows(column)


def _is_no_feature(table: Table, column: Column) -> bool:
    """Labels, a second id, an index or a remark."""
    if column.is_fractional:
        return False
    if (
        column_names.says_id(column.name)
        or column_names.says_reference(column.name)
        or column_names.says_the_labels(column.name)
    ):
        return True
    if column.is_numeric:
        return (table.has_header and not column.name) or (
            column_names.may_say_id(column.name) and len(column.texts) == table.n_rows
        )
    is_name = len(column.texts) in (1, table.n_rows) and bool(column.name)
    return column_names.says_aside(column.name) or column_names.is_familiar(column.name) or is_name


def _of_array(path: Path) -> Features:
    array = read_array(path)
    if array.dtype.kind in "SU" or np.isinf(array).any():
        raise InputError(f"{path}: it holds text or infinite numbers, and not measurements.")
    values = array.reshape(len(array), -1).astype(np.float64)
    names = [f"column {place + 1}" for place in range(values.shape[1])]
    return Features(values, None, [], names, names)
