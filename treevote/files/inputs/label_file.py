"""The clusterings in one file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array, Clustering, canonical, rename
from treevote.ensemble.ids import Ids
from treevote.ensemble.labels import missing_by_default, to_clustering
from treevote.errors import InputError
from treevote.files.cells.cells import SPREADSHEET_ERRORS, is_number, label_of
from treevote.files.cells.formats import is_array, read_array, read_table
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Column, Table, titles
from treevote.files.cells.typed import column_of
from treevote.files.inputs import column_roles, long_table
from treevote.files.inputs.objects import ObjectRows, objects_of, without_empty_rows
from treevote.files.inputs.orientation import CORNER, is_transposed
from treevote.limits import check_size
from treevote.phrases import quoted

_BLANK_WORDS = {"-", ".", "?", "na", "nan", "n/a", "none", "null", "unassigned"}
# With two labels for a larger share of its objects, a file has its ids elsewhere or holds no one clustering.
_MOST_TORN = 0.2


@dataclass(frozen=True, eq=False)
class Classes(Clustering):
    """Known classes: `names[c - 1]` is how their file spells cluster `c`."""

    names: Sequence[str]


@dataclass(frozen=True, eq=False)
class LabelTable:
    """What one file says. Clusterings are in the order of `ids`, or of the rows if it has none."""

    path: Path
    names: list[str]
    clusterings: list[Clustering]
    ids: Ids | None = None
    order: Array | None = None  # positions in `ids`, in the order of the rows
    truth: Clustering | None = None  # the column that `ReadOptions.truth` names
    reference: dict[str, Clustering] = field(default_factory=dict)  # columns named like known classes
    unfound: frozenset[str] = frozenset()  # the options, or entries of --columns, that name no column of this file
    id_column: Column | None = None  # only its name and place
    gaps: Sequence[int] = ()  # without ids: the empty rows, read as objects with no label
    n_trailing: int = 0
    may_have_header: bool = False  # a lone column starts with 0, which is also how pandas heads one
    notes: Sequence[str] = ()
    encoding: str = "UTF-8"
    has_measurements: bool = False
    names_nodes: bool = False  # `names` stand for nodes even if there is only one

    @property
    def n_objects(self) -> int:
        return self.clusterings[0].n_objects


def read_label_table(path: Path, reading: ReadOptions, *, among_others: bool = False) -> LabelTable:
    """`reading.truth` counts here only as the name of a column.

    Options name the columns of any of the files that are read together, so one `among_others` may lack them.
    """
    if is_array(path):
        return _of_array(path, reading)
    if reading.wide_by_cluster:
        table = read_table(path, replace(reading, header=reading.header is not False))
        return replace(_of_members(table, reading), encoding=table.encoding)
    table = read_table(path, reading, of_labels=True)
    reading, unfound = _applicable(table, reading, among_others)
    return replace(_of_table(table, reading), unfound=unfound, encoding=table.encoding)


def _applicable(table: Table, reading: ReadOptions, among_others: bool) -> tuple[ReadOptions, frozenset[str]]:
    """The options without those that are about other files, and what they name in vain here."""
    wanted = table.find_all(reading.columns or ())
    unfound = {f"--columns names {quoted(entry)}" for entry in wanted if not wanted[entry]}
    if wanted and not table.chosen(wanted):
        # A file of ids and labels has nothing to choose from.
        if not among_others or len(table.columns) > 2:
            raise table.error(f"--columns names none of its columns: {titles(table.columns)}.")
        reading = replace(reading, columns=None)
    if among_others and reading.id_column and reading.id_column.lower() != "none" and not table.find(reading.id_column):
        unfound.add(f"--id-column names {quoted(reading.id_column)}")
        reading = replace(reading, id_column=None)
    if reading.long is not None and not long_table.named_columns(table, reading.long.split(",")):
        if not among_others:
            raise table.error(f"--long must name three of its columns, as OBJECT,NODE,LABEL: {titles(table.columns)}.")
        unfound.add(f"--long names {quoted(reading.long)}")
        reading = replace(reading, long=None)
    return reading, frozenset(unfound)


def _of_table(table: Table, reading: ReadOptions) -> LabelTable:
    truth = [column for column in table.find(reading.truth) if column.name][:1] if reading.truth else []
    wanted = table.find_all(reading.columns or ())
    chosen = table.chosen(wanted)
    ids = None if reading.id_column is None else column_roles.named_id_column(table, reading.id_column)
    if long := _long_columns(table, reading, ids, chosen, truth):
        return _of_long(table, long, truth, reading)
    if not wanted:
        _refuse_other_shapes(table, reading)
    if reading.id_column is None:
        exact = [found[0] for found in wanted.values() if len(found) == 1]
        ids = column_roles.id_column(table, [column for column in table.columns if column not in [*exact, *truth]])
    rest = [column for column in chosen or table.columns if column is not ids and column not in truth]
    if (wanted and rest) or (truth and not rest):  # the file may hold only the truth
        picked = column_roles.Roles(rest, [], [])
    else:
        picked = column_roles.label_columns(table, rest, ids, is_truth=reading.is_truth)
    return _with_roles(table, ids, picked, truth, reading)


def _long_columns(
    table: Table, reading: ReadOptions, ids: Column | None, chosen: list[Column], truth: list[Column]
) -> long_table.LongColumns | None:
    if reading.long is not None:
        return long_table.named_columns(table, reading.long.split(","))
    if reading.is_truth or (reading.id_column is not None and (ids is None or ids.n_distinct == ids.n_filled)):
        return None
    return long_table.long_columns(table, chosen, truth)


def _of_long(table: Table, long: long_table.LongColumns, truth: list[Column], reading: ReadOptions) -> LabelTable:
    _codes(table, long.labels, reading)  # a spreadsheet error is refused here, where its line is known
    wide = long_table.widened(table, long, truth)
    ids, *labels = wide.columns
    truth = [labels.pop()] if truth else []
    read = _with_roles(wide, ids, column_roles.Roles(labels, [], []), truth, reading)
    return replace(read, id_column=replace(long.objects, codes=ids.codes[:0].copy(), texts=[]), names_nodes=True)


def _with_roles(
    table: Table, ids: Column | None, picked: column_roles.Roles, truth: list[Column], reading: ReadOptions
) -> LabelTable:
    n_labels = len(picked.labels)
    check_size(table.n_rows, n_labels)
    built = _built(table, ids, [*picked.labels, *picked.reference, *truth], reading)
    return replace(
        built,
        names=built.names[:n_labels],
        clusterings=built.clusterings[:n_labels],
        reference={c.name: each for c, each in zip(picked.reference, built.clusterings[n_labels:], strict=False)},
        truth=built.clusterings[-1] if truth else None,
        has_measurements=sum(column.is_fractional for column in picked.others) > 1,
        notes=[*built.notes, *_notes(table, picked, reading)],
    )


def _built(table: Table, ids: Column | None, columns: list[Column], reading: ReadOptions) -> LabelTable:
    def labels_of(column: Column, codes: Array, rows: Array | slice) -> Clustering:
        clustering = _clustering(table, column, codes)
        if not reading.is_truth and not (reading.truth and column is columns[-1]):
            return clustering
        spelling = np.zeros(clustering.n_clusters + 1, np.int64)
        spelling[clustering.labels] = column.codes[rows]
        return Classes(clustering.labels, clustering.n_clusters, [column.texts[code] for code in spelling[1:]])

    names = [column.name or f"column {column.place}" for column in columns]
    if ids is None:
        lone_zero = len(table.columns) == 1 and not table.has_header and table.row(0) == ["0"]
        return LabelTable(
            table.path,
            names,
            [labels_of(column, _codes(table, column, reading), slice(None)) for column in columns],
            gaps=table.empty_rows().tolist(),
            n_trailing=table.n_trailing,
            may_have_header=lone_zero and reading.header is None,
            notes=table.notes,
        )
    table, [ids, *columns] = without_empty_rows(table, [ids, *columns])
    objects = objects_of(table, ids)
    clusterings, torn_rows = [], set[int]()
    for column in columns:
        codes, torn = _settled(objects, _codes(table, column, reading))
        clusterings.append(labels_of(column, codes, objects.rows))
        torn_rows.update(torn.tolist())
    if torn_rows:
        torn, first = np.unique(objects.of_row[list(torn_rows)]), min(torn_rows)
        table = table.noting(
            f"object {quoted(ids.cell(first))} appears again on {table.where(first)} with another label, so this file "
            f"has no label for it{f', nor for {len(torn) - 1:,} more like it' * (len(torn) > 1)}."
        )
    if n_repeats := table.n_rows - len(objects.ids) - len(torn_rows):
        table = table.noting(f"rows that repeat an id and its label ({n_repeats:,} in all) count once.")
    return LabelTable(
        table.path,
        names,
        clusterings,
        objects.ids,
        np.argsort(objects.rows),
        id_column=replace(ids, codes=ids.codes[:0].copy(), texts=[]),
        notes=table.notes,
    )


def _settled(objects: ObjectRows, codes: Array) -> tuple[Array, Array]:
    """Each object's code, or 0 for one that has two, and the rows that give a second."""
    torn = objects.torn(codes)
    if len(np.unique(objects.of_row[torn])) > _MOST_TORN * len(objects.ids):
        objects.gather(codes)
    settled = codes.take(objects.rows)
    settled[objects.of_row[torn]] = 0
    return settled, torn


def _codes(table: Table, column: Column, reading: ReadOptions) -> Array:
    """A small integer for each row's label, and 0 where it has none."""
    labels = list(map(label_of, column.texts))
    marks = set(reading.marks)
    distinct = set(labels) - marks
    for text in SPREADSHEET_ERRORS & distinct:
        raise table.error(
            f"column {column.title} holds the spreadsheet error {text}. Mend the cell, or list it in --missing.",
            int(np.argmax(column.holds({text}))),
        )
    if reading.missing is None:
        marks.update(missing_by_default(distinct))
    numbers: dict[int | str, int] = {}
    renaming = [0 if label in marks else numbers.setdefault(label, len(numbers) + 1) for label in labels]
    return rename(column.codes, np.array(renaming))


def _clustering(table: Table, column: Column, codes: Array) -> Clustering:
    try:
        return canonical(codes)
    except InputError as error:
        raise table.error(f"column {column.title} cannot be used: {error}. Choose others with --columns.") from None


def _notes(table: Table, picked: column_roles.Roles, reading: ReadOptions) -> list[str]:
    notes = []
    if picked.reference:
        notes.append(
            f"column {titles(picked.reference)} looks like the known classes, so it does not vote. "
            "Score against it with --truth, or include it with --columns."
        )
    if others := [column for column in picked.others if column.name and column.name != "confidence"]:
        notes.append(f"left out column {titles(others)}, as not plainly a clustering. --columns chooses the columns.")
    notes += dict.fromkeys(doubt for column in picked.labels for doubt in _doubts(column, reading.marks))
    return [f"{table.path}: {note}" for note in notes[:6]]


def _doubts(column: Column, marks: frozenset[int | str]) -> Iterator[str]:
    """Labels that count as clusters of their own, and were perhaps not meant to."""
    words = sorted({label for label in map(label_of, column.sample) if isinstance(label, str)} - marks, key=str)
    spelt: dict[str, str] = {}
    for word in map(str, words):
        if (column.is_numeric and not is_number(word)) or word.casefold() in _BLANK_WORDS:
            yield f"{quoted(word)} counts as a cluster. If it means no label, list it in --missing."
        if len(word) > 1 and (other := spelt.setdefault(word.casefold().rstrip("."), word)) != word:
            yield f"{quoted(other)} and {quoted(word)} count as two clusters. If they are one, spell them alike."


def _of_members(table: Table, reading: ReadOptions) -> LabelTable:
    """Each column lists one cluster's members."""
    chosen = table.chosen(table.find_all(reading.columns or ()))
    marks = {str(mark) for mark in reading.marks}
    cluster_of: dict[str, Column] = {}
    for column in chosen or column_roles.member_columns(table):
        for member in (text for text in column.texts if text not in marks):
            if (other := cluster_of.setdefault(member, column)) is not column:
                raise table.error(
                    f"object {quoted(member)} is listed in both column {other.title} and column {column.title}. "
                    "With --wide-by-cluster each column is a cluster, and an object is in only one.",
                    int(np.argmax(column.holds({member}))),
                )
    if not cluster_of:
        raise table.error("its columns list no objects.")
    ids, order = Ids.sort(list(cluster_of))
    places = np.array([column.place for column in cluster_of.values()])
    clustering = _clustering(table, table.columns[0], places[order])
    return LabelTable(table.path, [""], [clustering], ids, np.argsort(order), notes=table.notes)


def _of_array(path: Path, reading: ReadOptions) -> LabelTable:
    if list(reading.columns or "*") != ["*"]:
        raise InputError(f"{path}: an array has no columns to choose with --columns. Save only the rows to use.")
    array = read_array(path)
    rows = array.reshape(1, -1) if array.ndim == 1 or array.shape[1] == 1 else array
    check_size(rows.shape[1], len(rows))
    if rows.dtype.kind == "f" and (np.isinf(rows).any() or (rows - np.floor(rows) > 0).any()):
        raise InputError(f"{path}: it holds fractions, so measurements or memberships, and not labels.")
    corner = rows[:: -(-len(rows) // CORNER), :CORNER].astype(str).astype(object)
    if not reading.columns and is_transposed(corner, *rows.shape, named=False):
        raise InputError(
            f"{path}: it reads as {len(rows):,} clusterings of {rows.shape[1]:,} objects. Is it transposed? "
            "It needs a row per clustering. If it is right as it is, pass --columns '*'."
        )
    clusterings = []
    for place, row in enumerate(rows, 1):
        table = Table(path, [], np.arange(1, 1 + len(row)))
        if row.dtype.kind in "iu" and reading.missing is None:
            try:
                clusterings.append(to_clustering(row))
            except InputError as error:
                raise InputError(f"{path}: row {place} cannot be used: {error}.") from None
        else:
            column = column_of(place, row)
            clusterings.append(_clustering(table, column, _codes(table, column, reading)))
    return LabelTable(path, [f"row {place}" for place in range(1, len(rows) + 1)], clusterings)


def _refuse_other_shapes(table: Table, reading: ReadOptions) -> None:
    """Tables that hold clusterings, but not with a row per object."""
    if reading.id_column is None and column_roles.lists_members(table):
        raise table.error(
            "no cell stands twice, so it seems to list each cluster's members. If each column is a cluster, pass "
            f"--wide-by-cluster{'' if table.has_header else ' --no-header'}. If each line is, pass --cluster-per-line."
        )
    columns = table.columns
    rows = range(min(table.n_rows, CORNER))
    spread = columns[:: -(-len(columns) // CORNER)] if len(columns) > table.n_rows else []
    corner = np.array([[column.cell(row) for row in rows] for column in spread], object)
    if is_transposed(corner, len(columns), table.n_rows, named=table.has_header):
        raise table.error(
            f"it reads as {len(columns):,} clusterings of {table.n_rows:,} objects. Is it transposed? "
            "It needs a row per object. If it is right as it is, pass --columns '*'."
        )
