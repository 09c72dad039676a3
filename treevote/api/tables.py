"""A Python program's tables of measurements as a job's sources, and the job's objects in that program's own terms."""

import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from treevote.api.containers import partly_without_ids, sorted_ids, united
from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.files.cells.cells import is_frame
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Table
from treevote.files.cells.typed import table_of
from treevote.files.logs.options import LogOptions
from treevote.phrases import listed
from treevote.views.features import Features
from treevote.views.scaling import is_sparse


def by_key(views: Any) -> dict[Hashable, Any]:
    """Each table, by its key or position. A list of rows is one table, and a list of tables is several."""
    if isinstance(views, Mapping):
        tables = dict(views)
    elif isinstance(views, list | tuple) and all(map(_is_table, views)):
        tables = dict(enumerate(views))
    else:
        tables = dict(enumerate(views)) if getattr(views, "ndim", None) == 3 else {0: views}
    if not tables:
        raise InputError("There are no views to cluster.")
    return tables


def source_of(
    key: Hashable, table: Any, reading: ReadOptions, log: LogOptions, has_windows: bool, columns: Sequence[str] = ()
) -> Path | Table | Features:
    """A path, a frame's cells, or an array's features. An array must have as many columns as are named, if any are."""
    if isinstance(table, str | os.PathLike):
        return Path(table)
    if hasattr(table, "to_frame") and not is_frame(table):
        table = table.to_frame()
    if is_frame(table):
        return table_of(table, Path(f"View {key!r}"))
    features = Features.of_array(_numbers(key, table))
    if has_windows and log.rate is None and log.time_column is None:
        raise InputError(f"View {key!r} is an array, and a window needs times. Give a DataFrame with them, or rate=.")
    if (reading, log) != (ReadOptions(), LogOptions()):
        if is_sparse(table):
            raise InputError(f"View {key!r} is a sparse matrix, to which no option for reading applies.")
        import pyarrow

        return table_of(pyarrow.table(list(features.values.T), features.names), Path(f"View {key!r}"))
    if columns and len(columns) != len(features.columns):
        raise InputError(f"View {key!r} was learnt with {len(columns):,} columns, and now has {len(features.names):,}.")
    return Features.of_array(features.values, None, columns)


def check_joinable(views: Sequence[Features]) -> None:
    """Refuse views whose rows cannot be matched: by id if all have ids, and by position if none has."""
    if all(view.ids is not None for view in views):
        return
    if any(view.ids is not None for view in views):
        raise partly_without_ids("views")
    if len(lengths := {view.values.shape[0] for view in views}) > 1:
        sizes = listed([f"{length:,}" for length in sorted(lengths)])
        raise InputError(f"The views have no ids, and {sizes} rows. Give them an index, or fill gaps with NaN.")


def own_ids(tables: Sequence[Any], ids: Ids | None, rows: Array) -> Any:
    """The ids of these objects as the user gave them, if they are the tables' pandas index, and otherwise as text."""
    indexes = [table.index for table in tables if hasattr(table, "reindex")]
    index = united(indexes)[0] if len(indexes) == len(tables) else None
    if ids is None:
        return index if index is not None and len(index) == len(rows) else None
    if index is not None and len(index) == len(rows) and (own := sorted_ids(index)) and own[0].digest == ids.digest:
        return index[own[1][rows]]
    texts = ids.texts()
    return [texts[row] for row in rows.tolist()]


def _is_table(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], list | tuple | np.ndarray)
    return isinstance(value, str | os.PathLike) or hasattr(value, "to_frame") or is_frame(value) or np.ndim(value) == 2


def _numbers(key: Hashable, table: Any) -> Array:
    """A sparse matrix stays sparse."""
    if is_sparse(table):
        return table
    try:
        values = np.ma.filled(np.ma.asarray(table, np.float64), np.nan)
    except (TypeError, ValueError):
        raise InputError(f"View {key!r} must be a table of numbers, with rows of one length.") from None
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(
            f"View {key!r} has shape {values.shape}, not a row for each object and a column for each feature."
        )
    return values.reshape(len(values), -1)
