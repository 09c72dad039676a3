"""`cluster` for Python programs: users' tables of measurements in, a consensus that can label new objects out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from treevote.api.clusters import Clusters
from treevote.api.combine import weights_of, whole
from treevote.api.examples import examples_of
from treevote.api.tables import by_key, check_joinable, own_ids, source_of
from treevote.errors import InputError, Message, Reader, worded_for_python
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import parsing_once, path_of
from treevote.files.logs.options import LogOptions, window_ms_of
from treevote.files.roles.truth import for_input
from treevote.jobs.sources import Sources
from treevote.jobs.views import NodeSettings, inputs_of, rows_in_order
from treevote.phrases import listed
from treevote.protocol.job import Options, Period
from treevote.report.scatter import scatter
from treevote.views.clusterers import Algorithm
from treevote.views.features import Features


@worded_for_python()
def cluster(
    views: Any,
    k: int | None = None,
    seed: int = 0,
    window: str | None = None,
    *,
    examples: Any = None,
    weights: Any = None,
    algorithm: str = "auto",
    id_column: str | None = None,
    columns: str | Sequence[str] | None = None,
    missing: Any = None,
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    transpose: bool = False,
    time_column: str | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
    rate: float | None = None,
    sensor_column: str | None = None,
    kind: Mapping[str, str] | Sequence[str] | None = None,
) -> Clusters:
    """One clustering from measurements: one table, or a list or mapping of views of the same objects.

    A table is an array of shape (n_objects, n_features), a SciPy sparse matrix, a pandas, polars or Arrow table, or a
    file's path. Tables with ids are joined by them. With `window`, such as "5min" or "auto", each is a log, and the
    objects are windows of time.

    `examples` names the state of some objects: a vector with None for the rest, a Series or mapping by id, a list of
    (start, end, name), or a table, file or column as for `--examples`. The keywords from `id_column` on are the
    options of the command that say how to read a table. Raises `InputError`, a `ValueError`.
    """
    if algorithm not in list(Algorithm):
        raise InputError(f"There is no algorithm {algorithm!r}. The algorithms are {listed(list(Algorithm))}.")
    if window is not None and not isinstance(window, str):
        raise InputError(f'window must be a length with its unit, such as "5min", not {window!r}.')
    reading = ReadOptions(
        id_column=id_column,
        columns=_texts(columns),
        missing=_texts(missing),
        header=header,
        sheet=sheet,
        encoding=encoding,
        transpose=transpose,
    )
    log = LogOptions(
        time_column=time_column,
        time_format=time_format,
        timezone=timezone,
        rate=rate,
        sensor_column=sensor_column,
        kind=[kind] if isinstance(kind, str) else kind,
    )
    tables = by_key(views)
    keys = {str(key): key for key in tables}
    if len(keys) < len(tables):
        keys = {f"{key} ({position})": key for position, key in enumerate(tables)}
    options = Options(
        k=None if k is None else whole(k, "k"),
        seed=whole(seed, "seed"),
        weights=None if weights is None else dict(zip(keys, weights_of(weights, list(tables)), strict=True)),
        period=None if window is None else Period(window_ms_of(window)),
    )
    sources = {name: source_of(key, tables[key], reading, log, window is not None) for name, key in keys.items()}
    inputs_with_cells = {name: each for name, each in sources.items() if not isinstance(each, Features)}
    withholding = replace(reading, examples=str(examples) if isinstance(examples, str | os.PathLike) else None)
    readings = {name: for_input(withholding, path_of(each)) for name, each in inputs_with_cells.items()}
    source = Sources(sources, readings, log)
    with parsing_once():
        options = msgspec.structs.replace(options, period=source.with_length(options.period))
        read = source.read(options.period)
        check_joinable(list(read.values()))
        if examples is not None:
            taught = examples_of(
                examples, list(tables.values()), list(read.values()), list(inputs_with_cells.values()), reading, log
            )
            options = msgspec.structs.replace(options, examples=taught)
    inputs = inputs_of(read, NodeSettings(Algorithm(algorithm)), options)
    outcome, models = inputs.run(options)

    rows = rows_in_order([read[name] for name in inputs.holdings], outcome.ids)
    notes = [_worded(note) for view in read.values() for note in view.notes]
    notes += [
        f"View {keys[each.name]!r} does not vote: {each.reason}" for each in outcome.excluded if each.name in keys
    ]
    result = Clusters.of(
        outcome,
        keys,
        own_ids(list(tables.values()), outcome.ids, rows),
        rows,
        _scatter=scatter(outcome, inputs.holdings.values()),
        _names={key: name for name, key in keys.items()},
        _models=models,
        _reading=reading,
        _log=log,
    )
    return replace(result, notes=[*notes, *result.notes])


def _texts(given: Any) -> list[str] | None:
    if given is None:
        return None
    return [str(each) for each in ([given] if isinstance(given, str | int | float) else given)]


def _worded(note: Message | str) -> str:
    return note if isinstance(note, str) else note.worded(Reader.PYTHON)
