"""A table of measurements, one row per object, for a node to cluster. No message repeats a measurement."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.cells import column_names
from treevote.files.cells.cells import is_number
from treevote.files.cells.formats import is_array, read_array, read_table
from treevote.files.cells.numbers import read_numbers
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Column, Table, titles
from treevote.files.inputs.column_roles import named_id_column
from treevote.files.inputs.objects import objects_of, without_empty_rows
from treevote.files.logs import roles, sentinels
from treevote.files.logs.numbers import says_failure
from treevote.files.logs.time_columns import time_columns
from treevote.phrases import counted
from treevote.views.features import Feature, Features


def read_features(path: Path, reading: ReadOptions) -> Features:
    return _of_array(path) if is_array(path) else features_of(read_table(path, reading), reading)


def features_of(table: Table, reading: ReadOptions) -> Features:
    chosen, times = roles.chosen_columns(table, reading), time_columns(table)
    known = table.find(reading.truth) if reading.truth else []
    if reading.id_column is not None:
        ids = named_id_column(table, reading.id_column)
    else:
        exact = [found[0] for found in table.find_all(reading.columns or ()).values() if len(found) == 1]
        ids = _id_column(table, exact, times)
    rest = [column for column in chosen or table.columns if column is not ids and column not in known]
    columns = rest if chosen else [c for c in rest if c not in times and not _is_no_feature(table, c)]
    if text := [column for column in columns if not roles.holds_readings(column, is_number)]:
        raise table.error(f"column {titles(text)} holds text, not numbers. Name the columns to use with --columns.")
    if not columns:
        raise table.error(
            f"it has no column of measurements, only {titles(table.columns)}. "
            "Labels go in --labels, and --columns names a measurement that was passed over."
        )
    if left_out := [column for column in rest if column not in columns]:
        table = table.noting(f"left out column {titles(left_out)}, as holding no measurement.")
    if ids is not None:
        table, [ids, *columns] = without_empty_rows(table, [ids, *columns])
    table, values = _measurements(table, columns, reading)
    features = [Feature(name, name) for name in map(_name, columns)]
    if ids is None:
        return Features(values, None, features, list(table.notes))
    objects = objects_of(table, ids)
    values = objects.gather(values, "measurement")
    return Features(values, objects.ids, features, list(table.notes), _name(ids), np.argsort(objects.rows))


def _name(column: Column) -> str:
    return column.name or f"column {column.place}"


def _measurements(table: Table, columns: Sequence[Column], reading: ReadOptions) -> tuple[Table, Array]:
    """The table may have gained a note."""
    if reading.missing is not None:
        return table, read_numbers(table, columns, reading.marks)
    failures = {text for column in columns for text in column.texts if not text[-1:].isdigit() and says_failure(text)}
    values = read_numbers(table, columns, {*reading.marks, *failures})
    found = np.isin(values, sentinels.SURE)
    if found.any():
        first = table.where(int(np.argmax(found.any(axis=1))))
        table = table.noting(
            f"took {counted(int(found.sum()), 'cell')} for a sensor's mark of a failed reading (first on {first}). "
            "--missing sets other marks."
        )
    return table, np.where(found, np.nan, values)


def _id_column(table: Table, features: Sequence[Column], times: Sequence[Column]) -> Column | None:
    """Cells such as 17 or 17A that differ in every row may as well be a measurement, so the user is asked."""
    others = [column for column in table.columns if column not in features]
    ids = roles.id_column(table, [column for column in others if column not in times or not column.is_numeric])
    first = table.columns[0]
    if ids is None and first in others and first not in times and not features and not table.is_short:
        all_differ = len(first.texts) == table.n_rows and not first.is_fractional
        if all_differ and not column_names.says_measurement(first.name):
            raise table.error(
                f"column {first.title} could hold ids or a measurement. "
                f"Pass --id-column {first.place} or --id-column none."
            )
    return ids


def _is_no_feature(table: Table, column: Column) -> bool:
    """Labels, a second id, an index, a counter or a remark."""
    if roles.is_no_measurement(table, column):
        return True
    if roles.holds_readings(column, is_number):
        return table.has_header and not column.name and not column.is_fractional
    is_name = len(column.texts) in (1, table.n_rows) and bool(column.name)
    return column_names.says_aside(column.name) or column_names.is_familiar(column.name) or is_name


def _of_array(path: Path) -> Features:
    array = read_array(path)
    if array.dtype.kind in "SU" or np.isinf(array).any():
        raise InputError(f"{path}: it holds text or infinite numbers, and not measurements.")
    return Features.of_array(array.reshape(len(array), -1).astype(np.float64))
