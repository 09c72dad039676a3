"""Label files as an ensemble, a node's holding or an earlier result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Ensemble, Holding
from treevote.errors import InputError, Message
from treevote.files.cells.cells import MISSING_MARKS, label_of
from treevote.files.cells.column_names import says_reference
from treevote.files.cells.messages import about, listing, refusal, said
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import PathOrTable, read_table
from treevote.files.cells.suffixes import bare_name
from treevote.files.cells.table import Column, Table
from treevote.files.inputs.joining import Joined, aligned, join, moved
from treevote.files.inputs.label_file import LabelTable, read_label_table
from treevote.files.inputs.node_names import node_names
from treevote.files.inputs.objects import objects_of
from treevote.files.roles.ids import id_column
from treevote.files.roles.labels import label_columns
from treevote.files.roles.truth import for_input, is_same_file
from treevote.limits import check_memory, check_size
from treevote.phrases import counted, listed, quoted
from treevote.protocol.inputs import Inputs
from treevote.protocol.job import Numbering

_ONLY_ONE = "There is only one clustering, so nothing to combine. To cluster measurements, use `treevote cluster`."


def read_ensemble(paths: Sequence[Path], reading: ReadOptions) -> Inputs:
    """The result has a truth only where `reading.truth` names a column of these files."""
    if not paths:
        raise InputError("Name at least one file of labels.")
    read = [read_label_table(path, for_input(reading, path), among_others=len(paths) > 1) for path in paths]
    files = [file for file in read if file.clusterings]
    if not files:
        raise refusal(paths[0], "its only labels are the truth, so there is no clustering to combine.")
    if unfound := frozenset.intersection(*(file.unfound for file in files)):
        raise InputError(
            "{options} is given, and no file has such a column.", options=listing(sorted(unfound, key=repr))
        )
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
    known = [replace(file, clusterings=[file.truth]) for file in read if file.truth is not None]
    fullest = max(known, key=lambda file: file.clusterings[0].n_labelled, default=None)
    truth = aligned(fullest, joined.ids, joined.n_objects) if fullest else None
    return Inputs(ensemble, _first_order(files[0], joined), truth, _description(files, joined, ensemble), notes)


def read_holding(path: Path, reading: ReadOptions) -> tuple[Holding, Sequence[Message]]:
    """A node's one clustering, and notes on how the file was read."""
    file = read_label_table(path, reading)
    if len(file.clusterings) > 1:
        way_out = said("Give each node its own rows" if file.names_nodes else "Choose it with {--columns}")
        raise refusal(
            path, "it has the clusterings {names}, and a node holds one. {way}.", names=file.titles, way=way_out
        )
    encodings = [] if file.encoding == "UTF-8" else [about(path, "read as {name}.", name=file.encoding)]
    return Holding(file.clusterings[0], file.ids), [*file.notes, *encodings]


def read_numbering(source: PathOrTable) -> Numbering:
    """An earlier result, with the numbers that it gave its clusters."""
    table = read_table(source, ReadOptions())
    table = table.without(table.empty_rows())
    ids = id_column(table, ReadOptions(columns=["cluster"]), of_labels=True)
    rest = [column for column in table.columns if column is not ids]
    column, *others = table.find("cluster")[:1] or label_columns(table, rest, ReadOptions(), ids).labels
    if others:
        raise table.error('{--align-to} needs an earlier result, with one column of labels or one named "cluster".')
    numbers = [-1 if text in MISSING_MARKS else label_of(text) for text in column.texts]
    for text, number in zip(column.texts, numbers, strict=True):
        if not isinstance(number, int) or not -1 <= number < 2**31:
            template = "{text} is not a cluster number. {--align-to} keeps numbers, so put names in another column."
            raise table.error(template, column.first_row(text), text=quoted(text))
    by_row = np.array(numbers, np.int64)[column.codes]
    names = _cluster_names(table, by_row, [each for each in table.find("name") if each is not ids])
    if ids is None:
        return Numbering(None, by_row, names=names)
    objects = objects_of(table, ids)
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
                template = "cluster {n} is named both {a} and {b}. Keep one name."
                raise table.error(template, row, n=int(numbers[row]), a=quoted(other), b=quoted(name))
    return names


def _voting_truths(files: Sequence[LabelTable], reading: ReadOptions) -> list[Message]:
    """A pattern such as *.csv easily takes in the file of known classes."""
    if reading.truth and not reading.is_consensus and any(is_same_file(f.path, Path(reading.truth)) for f in files):
        return [about(Path(reading.truth), "it is the truth and also votes, which flatters the score.")]
    known = [file.path for file in files if says_reference(file.names[0]) or says_reference(bare_name(file.path))]
    if len(known) == 1 < len(files) and not reading.columns:
        return [about(known[0], "it looks like the known classes, and it votes. To score against it, use {--truth}.")]
    return []


def _first_order(first: LabelTable, joined: Joined) -> Array | None:
    positions = joined.positions[0]
    if first.order is None or positions is None:
        return first.order
    return np.concatenate([positions[first.order], np.delete(np.arange(joined.n_objects), positions)])


def abridged(notes: Sequence[Message | str]) -> list[Message | str]:
    """The same note on many files is given for the first of them."""
    alike: dict[str, list[Message | str]] = {}
    for note in notes:
        alike.setdefault(str(note).partition(": ")[2] or str(note), []).append(note)
    template = "{note} The same goes for {files}."
    return [
        Message(template, note=first, files=counted(len(rest), "more file")) if rest else first
        for first, *rest in alike.values()
    ]


def _description(files: Sequence[LabelTable], joined: Joined, ensemble: Ensemble) -> str:
    n_missing = sum(each.n_objects - each.n_labelled for file in files for each in file.clusterings)
    id_titles = {file.id_column and str(file.id_column.title) for file in files}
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
