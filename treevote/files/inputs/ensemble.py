"""Label files as an ensemble, a node's holding, the truth or an earlier result."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.holdings import Ensemble, Holding
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.files.cells.cells import MISSING_MARKS, label_of
from treevote.files.cells.column_names import says_reference
from treevote.files.cells.formats import bare_name, read_table
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Column, Table
from treevote.files.inputs import column_roles
from treevote.files.inputs.joining import LEAST_OVERLAP, Joined, example, fitted, join, moved
from treevote.files.inputs.label_file import LabelTable, read_label_table
from treevote.files.inputs.node_names import node_names
from treevote.files.inputs.objects import objects_of
from treevote.limits import check_memory, check_size
from treevote.phrases import counted, listed, quoted
from treevote.protocol.job import Numbering

_ONLY_ONE = "There is only one clustering, so nothing to combine. To cluster measurements, use `treevote cluster`."


@dataclass(frozen=True, eq=False)
class LoadedEnsemble:
    """`first_order` lists every object's position: those of the first file as its rows go, then the others."""

    ensemble: Ensemble
    first_order: Array | None
    truth: Clustering | None
    description: str
    notes: list[str]


def read_ensemble(paths: Sequence[Path], reading: ReadOptions) -> LoadedEnsemble:
    if not paths:
        raise InputError("Name at least one file of labels.")
    read = [
        read_label_table(path, replace(reading, truth=truth_column(reading.truth, path)), among_others=len(paths) > 1)
        for path in paths
    ]
    files = [file for file in read if file.clusterings]
    if not files:
        raise InputError(f"{paths[0]}: its only labels are the truth, so there is no clustering to combine.")
    for entry in frozenset.intersection(*(file.unfound for file in files)):
        raise InputError(f"{entry}, and no file has such a column.")
    joined = join(files)
    n_nodes = sum(len(file.clusterings) for file in files)
    check_size(joined.n_objects, n_nodes)
    check_memory(2 * joined.n_objects * n_nodes, f"Holding {n_nodes:,} clusterings of {joined.n_objects:,} objects")
    clusterings = [
        moved(clustering, positions, joined.n_objects)
        for file, positions in zip(files, joined.positions, strict=True)
        for clustering in file.clusterings
    ]
    ensemble = Ensemble(node_names(files), clusterings, joined.ids)
    notes = [
        *abridged([note for file in files for note in file.notes]),
        *joined.notes,
        *_voting_truths(files, reading),
        *[_ONLY_ONE] * (n_nodes == 1 and files[0].has_measurements),
    ]
    truth = _truth(reading, read, ensemble) if reading.truth else None
    return LoadedEnsemble(ensemble, _first_order(files[0], joined), truth, _description(files, joined, ensemble), notes)


def read_holding(path: Path, reading: ReadOptions) -> tuple[Holding, Sequence[str]]:
    """A node's one clustering, and notes on how the file was read."""
    file = read_label_table(path, reading)
    if len(file.clusterings) > 1:
        way_out = "Give each node its own rows" if file.names_nodes else "Choose it with --columns"
        raise InputError(f"{path}: it has the clusterings {_names(file)}, and a node holds one. {way_out}.")
    return Holding(file.clusterings[0], file.ids), [
        *file.notes,
        *[f"{path}: read as {file.encoding}."] * (file.encoding != "UTF-8"),
    ]


def read_labels_for(path: Path | str, ids: Ids | None, n_objects: int, order: Array | None = None) -> Clustering:
    """The one clustering in FILE or FILE:COLUMN, for these objects. A column named like the truth goes first.

    Where the objects are the rows of one table, `order` gives their positions, which labels without ids follow.
    """
    return _labels_for(str(path), ids, n_objects, ReadOptions(), order)


def read_numbering(path: Path) -> Numbering:
    """An earlier result, with the numbers that it gave its clusters."""
    table = read_table(path, ReadOptions())
    table = table.without(table.empty_rows())
    clusters = table.find("cluster")[:1]
    id_column = column_roles.id_column(table, [column for column in table.columns if column not in clusters])
    column, *others = (
        clusters or column_roles.label_columns(table, [c for c in table.columns if c is not id_column]).labels
    )
    if others:
        raise table.error('--align-to needs an earlier result, with one column of labels or one named "cluster".')
    numbers = [-1 if text in MISSING_MARKS else label_of(text) for text in column.texts]
    for text, number in zip(column.texts, numbers, strict=True):
        if not isinstance(number, int) or not -1 <= number < 2**31:
            raise table.error(
                f"{quoted(text)} is not a cluster number. --align-to keeps numbers, so put names in another column.",
                int(np.argmax(column.holds({text}))),
            )
    by_row = np.array(numbers, np.int64)[column.codes]
    names = _cluster_names(table, by_row, [each for each in table.find("name") if each is not id_column])
    if id_column is None:
        return Numbering(None, by_row, names=names)
    objects = objects_of(table, id_column)
    return Numbering(objects.ids, objects.gather(by_row), names=names)


def _cluster_names(table: Table, numbers: Array, columns: Sequence[Column]) -> dict[int, str]:
    """A name on any of a cluster's rows names it. A column that names the objects instead is passed over."""
    names: dict[int, str] = {}
    for column in (column for column in columns[:1] if table.is_short or not column.holds_ids):
        rows = np.flatnonzero((numbers >= 0) & ~column.holds({""}))
        _, firsts = np.unique(numbers[rows] * len(column.texts) + column.codes[rows], return_index=True)
        for row in np.sort(rows[firsts]).tolist():
            name = column.cell(row)
            if (other := names.setdefault(int(numbers[row]), name)) != name:
                raise table.error(
                    f"cluster {numbers[row]} is named both {quoted(other)} and {quoted(name)}. Keep one name.", row
                )
    return names


def file_of(spec: Path | str) -> Path:
    """The FILE of FILE or FILE:COLUMN."""
    return file_and_column(str(spec))[0]


def file_and_column(spec: str) -> tuple[Path, str | None]:
    for cut in (place for place, letter in enumerate(spec) if letter == ":"):
        if os.path.isfile(spec[:cut]) and not os.path.exists(spec):  # noqa: PTH110, PTH113 (these never raise)
            return Path(spec[:cut]), spec[cut + 1 :]
    return Path(spec), None


def _same_file(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def truth_column(spec: str | None, path: Path) -> str | None:
    """The column of this input that `--truth` may mean."""
    if not spec:
        return None
    file, column = file_and_column(spec)
    if column is not None:
        return column if _same_file(file, path) else None
    return None if os.path.isfile(spec) else spec  # noqa: PTH113


def _truth(reading: ReadOptions, files: Sequence[LabelTable], ensemble: Ensemble) -> Clustering:
    spec = str(reading.truth)
    if held := [(file, file.truth) for file in files if file.truth is not None]:
        file, truth = max(held, key=lambda pair: pair[1].n_labelled)
        return _aligned(replace(file, clusterings=[truth]), ensemble.ids, ensemble.n_objects)
    if not os.path.exists(file_of(spec)):  # noqa: PTH110
        columns = listed(map(quoted, [*files[0].names, *files[0].reference]))
        option = "--consensus" if reading.is_consensus else "--truth"
        raise InputError(f"{option} {quoted(spec)} is neither a file nor a column. {files[0].path} has {columns}.")
    return _labels_for(
        spec,
        ensemble.ids,
        ensemble.n_objects,
        ReadOptions(missing=reading.missing, encoding=reading.encoding, is_consensus=reading.is_consensus),
    )


def _voting_truths(files: Sequence[LabelTable], reading: ReadOptions) -> list[str]:
    """A pattern such as *.csv easily takes in the file of known classes."""
    if reading.truth and not reading.is_consensus and any(_same_file(f.path, Path(reading.truth)) for f in files):
        return [f"{reading.truth} is the truth and also votes, which flatters the score."]
    known = [file for file in files if says_reference(file.names[0]) or says_reference(bare_name(file.path))]
    if len(known) == 1 < len(files) and not reading.columns:
        return [f"{known[0].path} looks like the known classes, and it votes. To score against it, pass it to --truth."]
    return []


def _labels_for(
    spec: str, ids: Ids | None, n_objects: int, reading: ReadOptions, order: Array | None = None
) -> Clustering:
    path, column = file_and_column(spec)
    try:
        file = read_label_table(
            path, replace(reading, columns=[column] if column else None, is_truth=not reading.is_consensus)
        )
    except InputError as error:
        # The options for reading are about the inputs, and this file's column is named in another way.
        advice = re.sub(
            r"pass --columns ([^\s,]+?)(,\S+?)?(?=\.( |$))", lambda said: f"name it as {path}:{said[1]}", str(error)
        )
        raise InputError(advice.replace("with --columns", f"as {path}:COLUMN")) from None
    if len(file.clusterings) > 1:
        raise InputError(f"{path}: it has the labels {_names(file)}. Choose one, as in {path}:{file.names[0]}.")
    if file.ids is None and order is not None and (rows := fitted(file, n_objects)) is not None:
        return moved(file.clusterings[0], np.where(rows >= 0, order[rows], -1), n_objects)
    return _aligned(file, ids, n_objects)


def _aligned(file: LabelTable, ids: Ids | None, n_objects: int) -> Clustering:
    """Objects without ids have the ids 0, 1, 2 and so on, which is how `--out` writes them."""
    if file.ids is None:
        if ids is not None and ids.digest != Ids.of_rows(n_objects).digest:
            raise InputError(f"{file.path}: it has no ids, and the objects do, such as {example(ids)}. Give it ids.")
        positions = fitted(file, n_objects)
        if positions is None:
            raise InputError(f"{file.path}: it has {file.n_objects:,} labels and no ids, for {n_objects:,} objects.")
    else:
        positions = file.ids.positions_in(ids or Ids.of_rows(n_objects))
        if ids is None and (positions < 0).any():
            raise InputError(
                f"{file.path}: it has ids, such as {example(file.ids)}, and the objects have none. "
                f"Remove its ids, or number them from 0 to {n_objects - 1}."
            )
        if ids is not None and (positions >= 0).sum() < LEAST_OVERLAP * min(len(positions), n_objects):
            raise InputError(
                f"{file.path}: its ids, such as {example(file.ids)}, match almost none of the objects', "
                f"such as {example(ids)}."
            )
    return moved(file.clusterings[0], positions, n_objects)


def _names(file: LabelTable) -> str:
    return listed(map(quoted, [*file.names, *file.reference]))


def _first_order(first: LabelTable, joined: Joined) -> Array | None:
    positions = joined.positions[0]
    if first.order is None or positions is None:
        return first.order
    return np.concatenate([positions[first.order], np.delete(np.arange(joined.n_objects), positions)])


def abridged(notes: list[str]) -> list[str]:
    """The same note on many files is given for the first of them."""
    alike: dict[str, list[str]] = {}
    for note in notes:
        alike.setdefault(note.partition(": ")[2], []).append(note)
    return [
        first + f" The same goes for {counted(len(rest), 'more file')}." * bool(rest) for first, *rest in alike.values()
    ]


def _description(files: Sequence[LabelTable], joined: Joined, ensemble: Ensemble) -> str:
    n_missing = sum(each.n_objects - each.n_labelled for file in files for each in file.clusterings)
    id_titles = {file.id_column and file.id_column.title for file in files}
    by = "position" if joined.ids is None else "id"
    if len(id_titles) == 1 and None not in id_titles:
        by = f"the ids in column {id_titles.pop()}"
    encodings = sorted({file.encoding for file in files})
    spelt = f" in {listed(encodings)}" if encodings != ["UTF-8"] else ""
    return (
        f"Read {counted(len(ensemble.names), 'clustering')} of {counted(joined.n_objects, 'object')} "
        f"from {counted(len(files), 'file')}{spelt}, matched by {by}: {counted(n_missing, 'missing label')}, "
        f"{counted(joined.n_partly_seen, 'object')} that only some nodes saw."
    )
