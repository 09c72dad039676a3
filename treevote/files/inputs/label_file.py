"""The clusterings in one file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array, Clustering, canonical, rename
from treevote.ensemble.ids import Ids
from treevote.ensemble.labels import to_clustering
from treevote.errors import InputError, Message, Option, Public
from treevote.files.cells.cells import SPREADSHEET_ERRORS, is_number, label_of
from treevote.files.cells.formats import read_array
from treevote.files.cells.messages import about, listing, refusal, said
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import PathOrTable, read_table
from treevote.files.cells.suffixes import is_array
from treevote.files.cells.table import Column, Table, titles
from treevote.files.cells.typed import IN_MEMORY, column_of
from treevote.files.inputs import long_table
from treevote.files.inputs.objects import ObjectRows, objects_of, without_empty_rows
from treevote.files.inputs.orientation import CORNER, refuse_transposed
from treevote.files.roles.ids import id_column, named_id_column, refuse_private_ids
from treevote.files.roles.labels import Roles, label_columns, lists_members, member_columns
from treevote.limits import check_size
from treevote.numerics.arrays import ascending_set
from treevote.phrases import listed, printable, quoted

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
    reference: Sequence[str] = ()  # the columns named like known classes
    unfound: frozenset[Option] = frozenset()  # the options that name no column of this file
    id_column: Column | None = None  # only its name and place
    gaps: Sequence[int] = ()  # without ids: the empty rows, read as objects with no label
    n_trailing: int = 0
    may_have_header: bool = False  # a lone column starts with 0, which is also how pandas heads one
    notes: Sequence[Message] = ()
    encoding: str = "UTF-8"
    has_measurements: bool = False
    names_nodes: bool = False  # `names` stand for nodes even if there is only one

    @property
    def n_objects(self) -> int:
        return self.clusterings[0].n_objects

    @property
    def titles(self) -> Message:
        """The names of its clusterings and known classes, as a field of a message. A long table's are cells."""
        columns = [Column(0, None, name) for name in [*self.names, *self.reference]]
        return listing([quoted(column.name) for column in columns]) if self.names_nodes else titles(columns)


def read_label_table(source: PathOrTable, reading: ReadOptions, *, among_others: bool = False) -> LabelTable:
    """`reading.truth` counts here only as the name of a column.

    Options name the columns of any of the files that are read together, so one `among_others` may lack them.
    """
    if isinstance(source, Path) and is_array(source):
        return _of_array(source, reading)
    if reading.wide_by_cluster:
        return _of_members(read_table(source, replace(reading, header=reading.header is not False)), reading)
    table = read_table(source, reading, of_labels=True)
    reading, unfound = _applicable(table, reading, among_others)
    truth = [column for column in table.find(reading.truth) if column.name][:1] if reading.truth else []
    found = roles_in(table, reading, truth)
    if not isinstance(found, long_table.LongColumns):
        return replace(_built(table, *found, truth, reading), unfound=unfound)
    _codes(table, found.labels, reading)  # a spreadsheet error is refused here, where its line is known
    wide = long_table.widened(table, found, truth)
    ids, *labels = wide.columns
    truth = [labels.pop()] if truth else []
    built = _built(wide, ids, Roles(labels, [], []), truth, reading)
    return replace(built, id_column=found.objects.at(np.arange(0)), names_nodes=True, unfound=unfound)


def roles_in(
    table: Table, reading: ReadOptions, truth: Sequence[Column] = (), may_be_long: bool = True
) -> tuple[Column | None, Roles] | long_table.LongColumns:
    """The ids of a wide table and what its other columns are, or the three columns of a long one."""
    chosen = table.chosen(table.find_all(reading.columns or ()))
    if reading.long is not None:
        if long := long_table.named_columns(table, reading.long.split(",")):
            return long
        raise table.error(
            "{--long} must name three of its columns, as object, node and label: {all}.", all=table.columns
        )
    ids = None if reading.id_column is None else named_id_column(table, reading.id_column)
    is_wide = reading.is_truth or (reading.id_column is not None and (ids is None or ids.n_distinct == ids.n_filled))
    if may_be_long and not is_wide and (long := long_table.long_columns(table, chosen, truth)):
        refuse_private_ids(table, long.objects, reading, of_labels=True)
        return long
    if not reading.columns and table.path != IN_MEMORY:
        _refuse_other_shapes(table, reading)
    ids = id_column(table, reading, of_labels=True)
    rest = [column for column in chosen or table.columns if column is not ids and column not in truth]
    if (chosen and rest) or (truth and not rest):  # the file may hold only the truth
        return ids, Roles(rest, [], [])
    return ids, label_columns(table, rest, reading, ids)


def _applicable(table: Table, reading: ReadOptions, among_others: bool) -> tuple[ReadOptions, frozenset[Option]]:
    """The options without those that are about other files, and what they name in vain here."""
    wanted = table.find_all(reading.columns or ())
    unfound = {Option("columns", printable(entry)) for entry in wanted if not wanted[entry]}
    if wanted and not table.chosen(wanted):
        # A file of ids and labels has nothing to choose from.
        if not among_others or len(table.columns) > 2:
            names = Public(listed(map(quoted, wanted)))
            raise table.error("it has no column {names}, only {columns}.", names=names, columns=table.columns)
        reading = replace(reading, columns=None)
    if among_others and reading.id_column and reading.id_column.lower() != "none" and not table.find(reading.id_column):
        unfound.add(Option("id_column", printable(reading.id_column)))
        reading = replace(reading, id_column=None)
    if among_others and reading.long is not None and not long_table.named_columns(table, reading.long.split(",")):
        unfound.add(Option("long", printable(reading.long)))
        reading = replace(reading, long=None)
    return reading, frozenset(unfound)


def _built(table: Table, ids: Column | None, roles: Roles, truth: list[Column], reading: ReadOptions) -> LabelTable:
    check_size(table.n_rows, len(roles.labels))
    notes, columns, objects = role_notes(table, roles, reading), [*roles.labels, *truth], None
    if ids is not None:
        table, [ids, *columns] = without_empty_rows(table, [ids, *columns])
        objects = objects_of(table, ids)
    clusterings, torn_rows = [], set[int]()
    for column in columns:
        codes = _codes(table, column, reading)
        if objects is not None:
            codes, torn = _settled(objects, codes)
            torn_rows.update(torn.tolist())
        clustering = _clustering(table, column, codes)
        if reading.is_truth or (truth and column is columns[-1]):
            spelling = np.zeros(clustering.n_clusters + 1, np.int64)
            spelling[clustering.labels] = column.codes if objects is None else column.codes[objects.rows]
            clustering = Classes(clustering.labels, clustering.n_clusters, [column.texts[n] for n in spelling[1:]])
        clusterings.append(clustering)
    built = LabelTable(
        table.path,
        [column.key for column in roles.labels],
        clusterings[: len(roles.labels)],
        truth=clusterings[-1] if truth else None,
        reference=[column.name for column in roles.reference],
        notes=[*table.notes, *notes],
        encoding=table.encoding,
        has_measurements=sum(column.is_fractional for column in roles.others) > 1,
    )
    if ids is None or objects is None:
        lone_zero = (
            len(table.columns) == 1 and not table.has_header and table.row(0) == ["0"] and reading.header is None
        )
        return replace(built, gaps=table.empty_rows().tolist(), n_trailing=table.n_trailing, may_have_header=lone_zero)
    if torn_rows:
        table = table.noting(
            "object {name} appears again on {where} with another label, so this file has no label for it ({n} in all).",
            name=quoted(ids.cell(min(torn_rows))),
            where=table.where(min(torn_rows)),
            n=len(np.unique(objects.of_row[list(torn_rows)])),
        )
    if n_repeats := table.n_rows - len(objects.ids) - len(torn_rows):
        table = table.noting("rows that repeat an id and its label ({n} in all) count once.", n=n_repeats)
    order, notes = np.argsort(objects.rows), [*table.notes, *notes]
    return replace(built, ids=objects.ids, order=order, id_column=ids.at(np.arange(0)), notes=notes)


def _settled(objects: ObjectRows, codes: Array) -> tuple[Array, Array]:
    """Each object's code, or 0 for one that has two, and the rows that give a second."""
    torn = objects.torn(codes)
    if len(ascending_set(objects.of_row[torn])) > _MOST_TORN * len(objects.ids):
        objects.gather(codes)
    settled = codes.take(objects.rows)
    settled[objects.of_row[torn]] = 0
    return settled, torn


def _codes(table: Table, column: Column, reading: ReadOptions) -> Array:
    """A small integer for each row's label, and 0 where it has none."""
    labels = list(map(label_of, column.texts))
    marks = reading.marks_among(labels)
    for text in SPREADSHEET_ERRORS.intersection(labels) - marks:
        template = "column {column} holds the spreadsheet error {text}. Mend the cell, or list it in {--missing}."
        raise table.error(template, column.first_row(str(text)), column=column, text=Public(str(text)))
    numbers: dict[int | str, int] = {}
    renaming = [0 if label in marks else numbers.setdefault(label, len(numbers) + 1) for label in labels]
    return rename(column.codes, np.array(renaming))


def _clustering(table: Table, column: Column, codes: Array) -> Clustering:
    try:
        return canonical(codes)
    except InputError as error:
        raise table.error(
            "column {column} cannot be used: {error}. Choose others with {--columns}.", column=column, error=error
        ) from None


def role_notes(table: Table, roles: Roles, reading: ReadOptions) -> list[Message]:
    """Notes on the columns that do not vote, and on labels that may be slips."""
    notes = []
    if roles.reference:
        template = (
            "column {known} looks like the known classes, so it does not vote. To let it, list it in {--columns}."
        )
        notes.append(about(table.path, template, known=titles(roles.reference)))
    if others := [column for column in roles.others if column.name and column.name != "confidence"]:
        template = "left out column {others}, as not plainly a clustering. {--columns} chooses the columns."
        notes.append(about(table.path, template, others=titles(others)))
    doubts = {str(doubt): doubt for column in roles.labels for doubt in _doubts(table.path, column, reading.marks)}
    return [*notes, *doubts.values()][:6]


def _doubts(path: Path, column: Column, marks: frozenset[int | str]) -> Iterator[Message]:
    """Labels that count as clusters of their own, and were perhaps not meant to."""
    words = sorted({label for label in map(label_of, column.sample) if isinstance(label, str)} - marks, key=str)
    spelt: dict[str, str] = {}
    for word in map(str, words):
        if (column.is_numeric and not is_number(word)) or word.casefold() in _BLANK_WORDS:
            yield about(path, "{a} counts as a cluster. If it means no label, list it in {--missing}.", a=quoted(word))
        if len(word) > 1 and (other := spelt.setdefault(word.casefold().rstrip("."), word)) != word:
            yield about(
                path,
                "{a} and {b} count as two clusters. If they are one, spell them alike.",
                a=quoted(other),
                b=quoted(word),
            )


def _of_members(table: Table, reading: ReadOptions) -> LabelTable:
    """Each column lists one cluster's members."""
    chosen = table.chosen(table.find_all(reading.columns or ()))
    marks = {str(mark) for mark in reading.marks}
    cluster_of: dict[str, Column] = {}
    for column in chosen or member_columns(table):
        for member in (text for text in column.texts if text not in marks):
            if (other := cluster_of.setdefault(member, column)) is not column:
                template = (
                    "object {name} is listed in both column {one} and column {other}. "
                    "With {--wide-by-cluster} each column is a cluster, and an object is in only one."
                )
                raise table.error(template, column.first_row(member), name=quoted(member), one=other, other=column)
    if not cluster_of:
        raise table.error("its columns list no objects.")
    ids, order = Ids.sort(list(cluster_of))
    places = np.array([column.place for column in cluster_of.values()])
    clustering = _clustering(table, table.columns[0], places[order])
    return LabelTable(
        table.path, [""], [clustering], ids, np.argsort(order), notes=table.notes, encoding=table.encoding
    )


def _of_array(path: Path, reading: ReadOptions) -> LabelTable:
    if list(reading.columns or "*") != ["*"]:
        raise refusal(path, "an array has no columns to choose with {--columns}. Save only the rows to use.")
    array = read_array(path)
    rows = array.reshape(1, -1) if array.ndim == 1 or array.shape[1] == 1 else array.T if reading.transpose else array
    check_size(rows.shape[1], len(rows))
    if rows.dtype.kind == "f" and (np.isinf(rows).any() or (rows - np.floor(rows) > 0).any()):
        raise refusal(path, "it holds fractions, so measurements or memberships, and not labels.")
    corner = rows[:: -(-len(rows) // CORNER), :CORNER].astype(str).astype(object)
    if not reading.columns:
        refuse_transposed(path, corner, *rows.shape, named=False)
    clusterings = []
    for place, row in enumerate(rows, 1):
        table = Table(path, [], np.arange(1, 1 + len(row)))
        if row.dtype.kind in "iu" and reading.missing is None:
            try:
                clusterings.append(to_clustering(row))
            except InputError as error:
                raise refusal(path, "row {place} cannot be used: {error}.", place=place, error=error) from None
        else:
            column = column_of(place, row)
            clusterings.append(_clustering(table, column, _codes(table, column, reading)))
    return LabelTable(path, [f"row {place}" for place in range(1, len(rows) + 1)], clusterings)


def _refuse_other_shapes(table: Table, reading: ReadOptions) -> None:
    """Refuse a table that holds clusterings, but not with a row per object."""
    if reading.id_column is None and lists_members(table):
        raise table.error(
            "no cell stands twice, so it seems to list each cluster's members. If each column is a cluster, pass "
            "{by_column}. If each line is, pass {--cluster-per-line}.",
            by_column=said("{--wide-by-cluster}" if table.has_header else "{--wide-by-cluster} {--no-header}"),
        )
    columns = table.columns
    rows = range(min(table.n_rows, CORNER))
    spread = columns[:: -(-len(columns) // CORNER)] if len(columns) > table.n_rows else []
    corner = np.array([[column.cell(row) for row in rows] for column in spread], object)
    refuse_transposed(table.path, corner, len(columns), table.n_rows, named=table.has_header)
