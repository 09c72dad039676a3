"""`cluster` for Python programs: users' tables of measurements in, a consensus that can label new objects out."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from treevote.api.combine import Consensus, weights_of, whole
from treevote.api.containers import sorted_ids
from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.typed import is_frame, table_of
from treevote.files.logs.options import LogOptions, window_ms_of
from treevote.files.logs.view import read_view, view_of_table
from treevote.jobs.in_process import NodeSettings, all_ids, cluster_views, positions_of
from treevote.phrases import listed, quoted
from treevote.protocol.job import Options, Period
from treevote.protocol.steps.roll_call import integer_weights
from treevote.views.clusterers import Algorithm
from treevote.views.features import Features
from treevote.views.model import UNFAMILIAR_SHARE, Model


@dataclass(frozen=True, eq=False)
class Clusters(Consensus):
    """The result of `cluster`: that of `combine`, and a model of each view."""

    structure: bool  # whether any view is more clustered than noise
    _keys: Sequence[Hashable] = field(repr=False)
    _models: Mapping[Hashable, Model] = field(repr=False)  # by key, for the views that voted
    _weights: Mapping[Hashable, float] = field(repr=False)
    _log: LogOptions = field(repr=False)

    @property
    def stability(self) -> dict[int, float]:
        """By cluster number, how often two of its objects are put together."""
        return dict(zip(self.clusters, self._outcome.stability(), strict=True))

    def predict(self, views: Any) -> Array:
        """The cluster of each new object, in the order in which `cluster` would give them.

        `views` are given as they were to `cluster`; a mapping may leave some out. An object gets -1 if it has no
        measurement, or is unlike anything learnt.
        """
        tables = _by_key(views)
        if not isinstance(views, Mapping):
            if len(tables) != len(self._keys):
                raise InputError(
                    f"The clusters were learnt on {len(self._keys):,} views, and these are {len(tables):,}."
                )
            tables = dict(zip(self._keys, tables.values(), strict=True))
        if unknown := [key for key in tables if key not in self._keys]:
            raise InputError(f"There was no view {unknown[0]!r}. The views are {listed(list(map(repr, self._keys)))}.")
        read = {
            key: _read(key, table, self._log, self._outcome.options.period, self._models.get(key))
            for key, table in tables.items()
        }
        ids = all_ids(list(read.values()))
        rows = _rows(list(read.values()), ids)
        costs = np.zeros((len(rows), self.k), np.int32)
        seen, unfamiliar = np.zeros((2, len(rows)), np.int32)
        weights = integer_weights(dict(enumerate(self._weights[key] for key in self._models)))
        for (key, model), weight in zip(self._models.items(), weights.values(), strict=True):
            if key in read:
                view = read[key]
                values, objects = _in_columns(key, view, model.columns), positions_of(replace(view, order=None), ids)
                own, is_unfamiliar = model.rate(values)
                costs[objects] += np.int32(weight) * own * ~is_unfamiliar[:, None]
                seen[objects] += weight * ~np.isnan(values).all(axis=1)
                unfamiliar[objects] += weight * is_unfamiliar
        return np.where(unfamiliar < UNFAMILIAR_SHARE * seen, np.array(self.clusters)[costs.argmin(axis=1)], -1)[rows]


def cluster(
    views: Any,
    k: int | None = None,
    seed: int = 0,
    window: str | None = None,
    *,
    weights: Any = None,
    algorithm: str = "auto",
    time_column: str | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
) -> Clusters:
    """One clustering from measurements: one table, which is resampled, or a list or mapping of views of the objects.

    A table is an array of shape (n_objects, n_features), a pandas, polars or Arrow table, or a file's path. Tables
    with ids are joined by them. With `window`, such as "5min", each is a log, and the objects are windows of time.
    Raises `InputError`, a `ValueError`.
    """
    if algorithm not in list(Algorithm):
        raise InputError(f"There is no algorithm {algorithm!r}. The algorithms are {listed(list(Algorithm))}.")
    if window is not None and not isinstance(window, str):
        raise InputError(f'window must be a length with its unit, such as "5min", not {window!r}.')
    tables, log = _by_key(views), LogOptions(time_column=time_column, time_format=time_format, timezone=timezone)
    keys = {str(key): key for key in tables}
    if len(keys) < len(tables):
        keys = {f"{key} ({position})": key for position, key in enumerate(tables)}
    by_key = dict(
        zip(tables, [1.0] * len(tables) if weights is None else weights_of(weights, list(tables)), strict=True)
    )
    options = Options(
        k=None if k is None else whole(k, "k"),
        seed=whole(seed, "seed"),
        weights=None if weights is None else {name: by_key[key] for name, key in keys.items()},
        period=None if window is None else Period(window_ms_of(window)),
    )
    read = {name: _read(key, tables[key], log, options.period) for name, key in keys.items()}
    ids = all_ids(list(read.values()))
    _rows(list(read.values()), ids)
    clustered = cluster_views(read, NodeSettings(Algorithm(algorithm)), options)

    outcome = clustered.outcome
    voting = [view for name, view in read.items() if len(read) == 1 or name in clustered.holdings]
    rows = _rows(voting, outcome.ids)
    notes = [str(note) for view in read.values() for note in view.notes]
    notes += [
        f"View {keys[each.name]!r} does not vote: {each.reason}" for each in outcome.excluded if each.name in keys
    ]
    result = Clusters.of(
        outcome,
        {name: name for name in clustered.holdings} | keys,
        _own_ids(list(tables.values()), outcome.ids, rows),
        rows,
        structure=bool(outcome.structure),
        _keys=list(tables),
        _models={keys[name]: model for name, model in clustered.models.items()},
        _weights=by_key,
        _log=log,
    )
    return replace(result, notes=[*notes, *result.notes])


def _by_key(views: Any) -> dict[Hashable, Any]:
    """A list of rows is one table, and a list of tables is several."""
    if isinstance(views, Mapping):
        tables = dict(views)
    elif isinstance(views, list | tuple) and all(map(_is_table, views)):
        tables = dict(enumerate(views))
    else:
        tables = dict(enumerate(views)) if getattr(views, "ndim", None) == 3 else {0: views}
    if not tables:
        raise InputError("There are no views to cluster.")
    return tables


def _is_table(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], list | tuple | np.ndarray)
    return isinstance(value, str | os.PathLike) or hasattr(value, "to_frame") or is_frame(value) or np.ndim(value) == 2


def _read(key: Hashable, table: Any, log: LogOptions, period: Period | None, model: Model | None = None) -> Features:
    if isinstance(table, str | os.PathLike):
        return read_view(Path(table), ReadOptions(), log, period)
    if hasattr(table, "to_frame") and not is_frame(table):
        table = table.to_frame()
    if is_frame(table):
        return view_of_table(table_of(table, Path(f"View {key!r}")), ReadOptions(), log, period)
    if period is not None:
        raise InputError(f"View {key!r} is an array, and a window needs times. Give a DataFrame with a column of them.")
    try:
        dense = table.toarray() if hasattr(table, "toarray") else table
        values = np.ma.filled(np.ma.asarray(dense, np.float64), np.nan)
    except (TypeError, ValueError):
        raise InputError(f"View {key!r} must be a table of numbers, with rows of one length.") from None
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(
            f"View {key!r} has shape {values.shape}, not a row for each object and a column for each feature."
        )
    values = values.reshape(len(values), -1)
    if model is not None and len(model.columns) != values.shape[1]:
        raise InputError(
            f"View {key!r} was learnt with {len(model.columns):,} columns, and now has {values.shape[1]:,}."
        )
    return Features.of_array(values, None, model.columns if model else None)


def _in_columns(key: Hashable, view: Features, columns: Sequence[str]) -> Array:
    if view.names == columns:
        return view.values
    if lacking := [name for name in columns if name not in view.names]:
        raise InputError(
            f"View {key!r} was learnt with column {listed(list(map(quoted, lacking)))}, which it now lacks."
        )
    return view.values[:, [view.names.index(name) for name in columns]]


def _rows(views: Sequence[Features], ids: Ids | None) -> Array:
    """Every object's position, in the order in which the views' rows first show it. Windows go in order of time."""
    if ids is None:
        if any(view.ids is not None for view in views):
            raise InputError("Some views have ids and others have none. Give all of them an index, or pass arrays.")
        if len(lengths := {len(view.values) for view in views}) > 1:
            sizes = listed([f"{length:,}" for length in sorted(lengths)])
            raise InputError(f"The views have no ids, and {sizes} rows. Give them an index, or fill gaps with NaN.")
    if all(view.order is None for view in views):
        return np.arange(len(views[0].values) if ids is None else len(ids))
    positions = np.concatenate([positions_of(view, ids) for view in views])
    return positions[np.sort(np.unique(positions, return_index=True)[1])]


def _own_ids(tables: Sequence[Any], ids: Ids | None, rows: Array) -> Any:
    """The ids as the user gave them, if they are the views' pandas index, and otherwise as text."""
    indexes = [table.index for table in tables if hasattr(table, "reindex")]
    index = indexes[0].append(indexes[1:]).unique() if len(indexes) == len(tables) else None
    if ids is None:
        return index if index is not None and len(index) == len(rows) else None
    if index is not None and len(index) == len(rows) and (own := sorted_ids(index)) and own[0].digest == ids.digest:
        return index[own[1][rows]]
    texts = ids.texts()
    return [texts[row] for row in rows.tolist()]
