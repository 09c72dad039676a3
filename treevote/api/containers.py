"""Python's containers of labels as clusterings of one list of objects: vectors, mappings, Series and tables."""

import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from treevote.ensemble.clustering import Array, Clustering, canonical
from treevote.ensemble.ids import Ids
from treevote.ensemble.labels import to_clustering
from treevote.ensemble.respelling import check_spelling
from treevote.errors import InputError, Message
from treevote.files.cells import column_names
from treevote.files.cells.cells import is_arrow, is_frame, outline, text_of
from treevote.files.cells.options import ReadOptions
from treevote.limits import check_size
from treevote.protocol.job import Numbering

if TYPE_CHECKING:
    from treevote.files.cells.table import Column, Table
    from treevote.files.inputs.long_table import LongColumns

_Notes = list[Message | str]
_Items = list[tuple[Hashable, Any]]


@dataclass(frozen=True)
class Given:
    """With `ids`, a pandas index or a list, the clusterings are in their sorted order: object `i` is row `order[i]`."""

    keys: list[Hashable]
    clusterings: list[Clustering]
    ids: Any
    order: Array | None
    notes: Sequence[Message | str] = ()

    @property
    def n_objects(self) -> int:
        return self.clusterings[0].n_objects

    def clustering_of(self, labels: Any, what: str, missing: Any) -> Clustering:
        """Further labels for these objects, matched by id if both have ids."""
        if self.ids is not None and _has_ids(labels):
            if set(self.ids).isdisjoint(labels.keys()):
                raise InputError(
                    "{what} has none of the clusterings' ids. Give it their index, or pass an array.", what=what
                )
            labels = _at(labels, self.ids, what)
        elif isinstance(labels, Mapping):
            labels = _at(labels, list(range(self.n_objects)), what)
        return _clustering(labels, what, missing, self.n_objects, self.order)

    def numbering_of(self, earlier: Any) -> Numbering:
        """From a file that `--out` wrote, a table like it, or cluster numbers in a vector, a Series or a mapping."""
        names: dict[int, str] = {}
        if isinstance(earlier, str | os.PathLike):
            from treevote.files.inputs.ensemble import read_numbering

            read = read_numbering(Path(earlier))
            ids, numbers, names = read.ids and read.ids.texts(), read.clusters.tolist(), read.names
        elif is_frame(earlier):
            columns = dict(_columns(earlier))
            if "cluster" not in columns:
                raise InputError('A table given as align_to needs a column "cluster", as `to_frame` gives.')
            ids = _values(columns["id"]) if "id" in columns else getattr(earlier, "index", None)
            numbers = _values(columns["cluster"])
            named = zip(numbers, _values(columns.get("name", [])), strict=False)
            names = {_number(number): name for number, name in named if isinstance(name, str) and name}
        else:
            ids, numbers = list(earlier.keys()) if _has_ids(earlier) else None, _values(earlier)
        return self.numbering(ids, numbers, names)

    def numbering(self, ids: Any, numbers: Sequence[Any], names: Mapping[int, str]) -> Numbering:
        whole = list(map(_number, numbers))
        first_free, whole = max(whole, default=-1) + 1, self.in_own_order(ids, whole)
        if len(whole) != self.n_objects or max(whole) < 0:
            raise InputError(
                "align_to is about other objects than these. Give both ids, or the same number of objects."
            )
        clusters = np.array(whole) if self.order is None else np.array(whole)[self.order]
        return Numbering(None, clusters, names=dict(names), first_free=first_free)

    def in_own_order(self, ids: Any, numbers: list[int]) -> list[int]:
        """Each row's number, by its id, or -1. Objects without ids have the ids 0, 1, 2 and so on, as in a file."""
        if ids is None:
            return numbers
        own, theirs = (
            list(map(text_of, each)) for each in (range(self.n_objects) if self.ids is None else self.ids, ids)
        )
        number_of = dict(zip(theirs, numbers, strict=True))
        return numbers if own == theirs else [number_of.get(each, -1) for each in own]


def read_clusterings(
    clusterings: Any,
    missing: Any,
    long: Sequence[Hashable] | bool | None = None,
    columns: Sequence[Hashable] | str | None = None,
    id_column: Hashable | None = None,
) -> Given:
    """`long`, `columns` and `id_column` are the options of those names, for a table."""
    ids, notes = None, _Notes()
    wanted = None if columns is None else [columns] if isinstance(columns, str) else list(map(text_of, columns))
    reading = ReadOptions(columns=wanted, id_column=None if id_column is None else text_of(id_column))
    # Only a table's columns can show that their fractions are labels, as those of subclusters are.
    has_fractions = is_frame(clusterings) and any(_holds_fractions(values) for _, values in _columns(clusterings))
    if is_frame(clusterings):
        items, ids, notes = _of_frame(clusterings, reading, long, has_fractions)
    elif long or reading != ReadOptions():
        raise InputError("long, columns and id_column are about a table. Give a DataFrame, or a polars or Arrow table.")
    elif isinstance(clusterings, Mapping):
        items = list(clusterings.items())
    elif isinstance(clusterings, str | bytes) or not hasattr(clusterings, "__iter__"):
        kind = type(clusterings).__name__
        raise InputError("Give a list, mapping, array or DataFrame of clusterings, not a {kind}.", kind=kind)
    else:
        if getattr(clusterings, "ndim", None) == 2:
            check_size(clusterings.shape[1], clusterings.shape[0])
        items = list(enumerate(clusterings))
    if not items:
        raise InputError("There are no clusterings to combine.")
    if ids is None:
        items, ids, more = _joined(items)
        notes += more
    order = None if ids is None else _id_order(ids)
    first = _clustering(items[0][1], f"Clustering {items[0][0]!r}", missing, None, order, has_fractions)
    if first.n_objects == 0:
        raise InputError("The clusterings have no objects.")
    check_size(first.n_objects, len(items))
    rest = [
        _clustering(vector, f"Clustering {key!r}", missing, first.n_objects, order, has_fractions)
        for key, vector in items[1:]
    ]
    return Given([key for key, _ in items], [first, *rest], ids, order, notes)


def partly_without_ids(what: str) -> InputError:
    return InputError(f"Some {what} have ids and others have none. Give all of them an index, or pass arrays.")


def sorted_ids(ids: Any) -> tuple[Ids, Array] | None:
    """The ids as a file would hold them, and their order. None if they are not distinct as text."""
    texts = list(map(text_of, ids))
    return None if len(set(texts)) < len(texts) or "" in texts else Ids.sort(texts)


def _columns(frame: Any) -> _Items:
    if hasattr(frame, "items"):
        return list(frame.items())
    if hasattr(frame, "get_columns"):
        return [(column.name, column) for column in frame.get_columns()]
    return list(zip(frame.column_names, frame.columns, strict=True))


def _holds_fractions(column: Any) -> bool:
    kind = str(column.dtype if hasattr(column, "dtype") else column.type).lower()
    if not kind.startswith(("float", "double")):
        return False
    values = np.asarray(column, np.float64)
    return bool((values > np.floor(values)).any())


def _of_frame(
    frame: Any, reading: ReadOptions, long: Sequence[Hashable] | bool | None, has_fractions: bool
) -> tuple[_Items, Any, _Notes]:
    """The columns that would vote if the frame were a file, and the ids if a column holds them."""
    from treevote.files.cells.table import Table, distinct_names
    from treevote.files.cells.typed import IN_MEMORY, column_of
    from treevote.files.inputs.label_file import role_notes, roles_in
    from treevote.files.inputs.long_table import LongColumns

    items, index = _columns(frame), getattr(frame, "index", None)
    if index is not None and index.nlevels == 2 and (long or any(column_names.says_node(str(n)) for n in index.names)):
        return _of_frame(frame.reset_index(), reading, long, has_fractions)
    names = distinct_names("" if str(key).startswith("__index_level_") else text_of(key).strip() for key, _ in items)
    is_series = not has_fractions and len({outline(text_of(key)) for key, _ in items}) == 1
    if long:
        reading = replace(reading, long=str(long) if isinstance(long, str | bool) else ",".join(map(text_of, long)))
    elif not len(frame) or (reading == ReadOptions() and is_series):
        # Columns of one series, such as 0, 1 and 2, all vote, so their labels need not be turned into text.
        return items, None, []
    # pandas has a place for ids, and one that only counts the rows leaves room for a column of them.
    if index is not None and (index.names != [None] or index.dtype.kind not in "iu") and reading.id_column is None:
        reading = replace(reading, id_column="none")
    columns = [column_of(place, values, names[place - 1]) for place, (_, values) in enumerate(items, 1)]
    table = Table(IN_MEMORY, columns, np.arange(len(frame)), has_header=True)
    if unfound := [name for name, found in table.find_all(reading.columns or ()).items() if not found]:
        raise table.error("it has no column {name}, only {columns}.", name=unfound[0], columns=columns)
    found = roles_in(table, reading, may_be_long=long is None)
    if isinstance(found, LongColumns):
        return _of_long(table, found, items)
    ids, roles = found
    if ids is not None and len(ids.texts) < len(frame):
        if long is False and reading.id_column is None:
            return _of_frame(frame, replace(reading, id_column="none"), long, has_fractions)
        raise InputError(
            "Column {ids} holds an id more than once. Drop the repeated rows, or the column.", ids=ids.title
        )
    voters = [items[column.place - 1] for column in roles.labels]
    return voters, ids and _values(items[ids.place - 1][1]), list(role_notes(table, roles, reading))


def _of_long(table: "Table", long: "LongColumns", items: _Items) -> tuple[_Items, Any, _Notes]:
    """The table is turned by its text, and ids, keys and labels then become the user's own values again."""
    from treevote.files.inputs.long_table import widened

    objects, nodes, labels = (
        dict(zip(column.texts, _first_values(column, items[column.place - 1][1]), strict=True))
        for column in (long.objects, long.nodes, long.labels)
    )
    wide = widened(table, long)
    ids, *columns = wide.columns
    vectors = [
        (nodes[c.name], np.array([labels[text] if text else None for text in c.texts], object)[c.codes])
        for c in columns
    ]
    return vectors, [objects[ids.texts[code]] for code in ids.codes.tolist()], list(wide.notes)


def _first_values(column: "Column", values: Any) -> list[Any]:
    firsts = np.full(len(column.texts), len(column.codes))
    np.minimum.at(firsts, column.codes, np.arange(len(column.codes)))
    return _values(values.iloc[firsts]) if hasattr(values, "iloc") else list(map(_values(values).__getitem__, firsts))


def _joined(items: _Items) -> tuple[_Items, Any, _Notes]:
    """Series and mappings as vectors over the union of their ids."""
    vectors = [vector for _, vector in items]
    indexes = [vector.index for vector in vectors if hasattr(vector, "reindex")]
    if not all(map(_has_ids, vectors)):
        if any(isinstance(each, Mapping) for each in vectors) or any(not a.equals(b) for a, b in pairwise(indexes)):
            raise partly_without_ids("clusterings")
        return items, None, []
    if len(indexes) < len(vectors):
        ids: Any = list(dict.fromkeys(chain.from_iterable(vector.keys() for vector in vectors)))
        items = [(key, _at(vector, ids, f"Clustering {key!r}")) for key, vector in items]
    elif all(each.equals(indexes[0]) for each in indexes):
        return items, indexes[0], []
    else:
        ids, places = united(indexes)
        items = [(key, _placed(vector, at, len(ids), key)) for (key, vector), at in zip(items, places, strict=True)]
    n_most = max(map(len, vectors))
    if len(ids) == n_most:
        return items, ids, []
    if (union := sorted_ids(ids)) is None and len({type(each) for each in ids}) > 1:
        raise InputError("Some ids are numbers in one clustering and text in another. Give them one type.")
    return items, ids, [*check_spelling(union[0], n_most)] if union else []


def united(indexes: Sequence[Any]) -> tuple[Any, list[Array]]:
    """The ids of these pandas indexes, each once, and where those of each index stand among them."""
    every = indexes[0].append(indexes[1:])
    codes, ids = every.factorize(use_na_sentinel=False)
    return ids.set_names(every.names), np.split(codes, np.cumsum([len(each) for each in indexes[:-1]]))


def _placed(series: Any, places: Array, n_objects: int, key: Hashable) -> Array:
    """The labels of a Series at these places among so many objects, with the others masked."""
    labels = np.asarray(series, None if isinstance(series.dtype, np.dtype) else object)
    placed: Any = np.ma.MaskedArray(np.zeros(n_objects, labels.dtype), mask=True)
    placed[places] = labels
    if placed.count() < len(places):
        _refuse_repeats(series, f"Clustering {key!r}")
    return placed


def _refuse_repeats(series: Any, what: str) -> None:
    if not series.index.is_unique:
        repeated = series.index[series.index.duplicated()][0]
        raise InputError("{what} has the id {id} more than once.", what=what, id=repr(repeated))


def _has_ids(vector: Any) -> bool:
    return hasattr(vector, "reindex") or isinstance(vector, Mapping)


def _at(labels: Any, ids: Any, what: str) -> Any:
    """The label of each of `ids` in a Series or a mapping."""
    if isinstance(labels, Mapping):
        return list(map(labels.get, ids))
    if labels.index.equals(ids):
        return labels
    _refuse_repeats(labels, what)
    return labels.astype(object).reindex(ids)


def _id_order(ids: Any) -> Array | None:
    """The order in which a file with these ids would be taken, or None for row order."""
    if (
        hasattr(ids, "dtype")
        and ids.dtype.kind in "iu"
        and ids.is_monotonic_increasing
        and (not len(ids) or ids[0] >= 0)
    ):
        return None
    return (sorted_ids(ids) or (None, None))[1]


def _values(vector: Any) -> list[Any]:
    if isinstance(vector, Mapping):
        return list(vector.values())
    if is_arrow(vector):
        codes, distinct = _factorized(vector)
        return list(map(distinct.__getitem__, codes.tolist()))
    return vector.tolist() if hasattr(vector, "tolist") else list(vector)


def _factorized(vector: Any) -> tuple[Array, list[Any]]:
    """A column of Arrow or polars as codes and values. An unused value is None, so it has no say in what is missing."""
    from treevote.files.cells.typed import factorize

    codes, distinct = factorize(vector)
    used = np.zeros(len(distinct) + 1, bool)
    used[codes] = True
    return codes, [value if use else None for value, use in zip([*distinct, None], used.tolist(), strict=True)]


def _number(value: Any) -> int:
    if text_of(value) in ("", "<NA>"):
        return -1
    if not isinstance(value, Real) or not float(value).is_integer() or not -1 <= float(value) < 2**31:
        raise InputError("align_to holds {it}, which is not a cluster number. Give an earlier result.", it=repr(value))
    return int(float(value))


def _clustering(
    vector: Any, what: str, missing: Any, n_objects: int | None, order: Array | None, has_fractions: bool = False
) -> Clustering:
    if missing is not None and (isinstance(missing, str | bytes) or not isinstance(missing, Collection)):
        missing = [missing]
    try:
        if is_arrow(vector):
            codes, labels = _factorized(vector)
            clustering = canonical(to_clustering(labels, missing, has_fractions).labels[codes])
        else:
            clustering = to_clustering(vector, missing, has_fractions)
    except InputError as error:
        raise InputError("{what} cannot be used: {error}.", what=what, error=error) from None
    if n_objects not in (None, clustering.n_objects):
        template = (
            "{what} has {n} labels, but the first clustering has {due}. "
            "Use None for an object without a label, or pass Series with ids as their index."
        )
        raise InputError(template, what=what, n=clustering.n_objects, due=n_objects)
    return clustering if order is None else canonical(clustering.labels[order])
