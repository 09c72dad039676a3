"""The clusterings in one file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array, Clustering, canonical, rename
from treevote.ensemble.ids import Ids
from treevote.ensemble.labels import missing_by_default, to_clustering
from treevote.errors import InputError
from treevote.files.inputs import column_roles
from treevote.files.inputs.objects import objects_of, without_empty_rows
from treevote.files.inputs.orientation import CORNER, is_transposed
from treevote.files.tables.cells import MISSING_MARKS, SPREADSHEET_ERRORS, is_number, label_of
from treevote.files.tables.formats import column_of, is_array, read_array, read_table
from treevote.files.tables.options import ReadOptions
from treevote.files.tables.table import Column, Table, titles
from treevote.limits import check_size
from treevote.phrases import quoted

_BLANK_WORDS = {"-", ".", "?", "na", "nan", "n/a", "none", "null", "unassigned"}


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
    unfound: frozenset[str] = frozenset()  # the entries of `ReadOptions.columns` that this file lacks
    id_column: Column | None = None  # only its name and place
    gaps: Sequence[int] = ()  # without ids: the empty rows, read as objects with no label
    n_trailing: int = 0
    may_have_header: bool = False  # a lone column starts with 0, which is also how pandas heads one
    notes: Sequence[str] = ()

    @property
    def n_objects(self) -> int:
        return self.clusterings[0].n_objects


def read_label_table(path: Path, reading: ReadOptions) -> LabelTable:
    """`reading.truth` counts here only as the name of a column."""
    if is_array(path):
        return _of_array(path, reading)
    if reading.wide_by_cluster:
        return _of_members(read_table(path, replace(reading, header=reading.header is not False)), reading)
    return _of_table(read_table(path, reading), reading)


def _of_table(table: Table, reading: ReadOptions) -> LabelTable:
    truth = [column for column in table.find(reading.truth) if column.name][:1] if reading.truth else []
    wanted = table.find_all(reading.columns or ())
    chosen = table.chosen(wanted)
    if wanted and not chosen:
        raise table.error(f"--columns names none of its columns: {titles(table.columns)}.")
    if not wanted:
        _refuse_other_shapes(table, reading)
    exact = [found[0] for found in wanted.values() if len(found) == 1]
    if reading.id_column is not None:
        ids = column_roles.named_id_column(table, reading.id_column)
    else:
        ids = column_roles.id_column(table, [column for column in table.columns if column not in [*exact, *truth]])
    rest = [column for column in chosen or table.columns if column is not ids and column not in truth]
    if truth and not rest:
        # The file holds only the truth.
        picked = column_roles.Roles([], [], [])
    else:
        picked = column_roles.Roles(rest, [], []) if wanted and rest else column_roles.label_columns(table, rest)
    check_size(table.n_rows, len(picked.labels))
    labelling = _built(table, ids, [*picked.labels, *picked.reference, *truth], reading)
    n_labels = len(picked.labels)
    notes = [*labelling.notes, *_notes(table, picked, reading)]
    return replace(
        labelling,
        names=labelling.names[:n_labels],
        clusterings=labelling.clusterings[:n_labels],
        reference={c.name: each for c, each in zip(picked.reference, labelling.clusterings[n_labels:], strict=False)},
        truth=labelling.clusterings[-1] if truth else None,
        unfound=frozenset(entry for entry in wanted if not wanted[entry]),
        notes=notes,
    )


def _built(table: Table, ids: Column | None, columns: list[Column], reading: ReadOptions) -> LabelTable:
    names = [column.name or f"column {column.place}" for column in columns]
    if ids is None:
        lone_zero = len(table.columns) == 1 and not table.has_header and table.row(0) == ["0"]
        return LabelTable(
            table.path,
            names,
            [_clustering(table, column, _codes(table, column, reading)) for column in columns],
            gaps=table.empty_rows().tolist(),
            n_trailing=table.n_trailing,
            may_have_header=lone_zero and reading.header is None,
            notes=table.notes,
        )
    table, [ids, *columns] = without_empty_rows(table, [ids, *columns])
    objects = objects_of(table, ids)
    if n_repeats := table.n_rows - len(objects.ids):
        table = table.noting(f"rows that repeat an id and its label ({n_repeats:,} in all) count once.")
    clusterings = [_clustering(table, column, objects.gather(_codes(table, column, reading))) for column in columns]
    return LabelTable(
        table.path,
        names,
        clusterings,
        objects.ids,
        np.argsort(objects.rows),
        id_column=replace(ids, codes=ids.codes[:0].copy(), texts=[]),
        notes=table.notes,
    )


def _marks(reading: ReadOptions) -> set[int | str]:
    if reading.missing is None:
        return set(MISSING_MARKS)
    return {"", *(label_of(mark.strip()) for entry in reading.missing for mark in [entry, *entry.split(",")])}


def _codes(table: Table, column: Column, reading: ReadOptions) -> Array:
    """A small integer for each row's label, and 0 where it has none."""
    labels = list(map(label_of, column.texts))
    marks = _marks(reading)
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
        notes.append(f"left out column {titles(others)}, as holding no clustering. --columns chooses the columns.")
    notes += dict.fromkeys(doubt for column in picked.labels for doubt in _doubts(column, _marks(reading)))
    return [f"{table.path}: {note}" for note in notes[:6]]


def _doubts(column: Column, marks: set[int | str]) -> Iterator[str]:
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
    marks = {str(mark) for mark in _marks(reading)}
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
            "no cell stands twice, so each column seems to list one cluster's members. If so, pass --wide-by-cluster."
        )
    if column_roles.is_long(table):
        raise table.error(
            "it seems to have a row for each object and node. Pivot it to a row per object and a column per node. "
            "If it is right as it is, name its clusterings with --columns."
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
