"""A table with a row for each object and node, as crowd platforms and databases export it, turned into a wide one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError, Option
from treevote.files.cells import column_names
from treevote.files.cells.cells import label_of
from treevote.files.cells.messages import listing
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Column, Table
from treevote.files.cells.typed import IN_MEMORY, coded_column
from treevote.files.inputs.objects import objects_of, without_empty_rows
from treevote.files.roles.ids import counts_rows
from treevote.files.roles.labels import label_columns
from treevote.limits import check_memory, check_size
from treevote.numerics.arrays import ascending_set
from treevote.phrases import words

# Unnamed columns are taken for objects and nodes only if there are this many times as many of the one as of the other.
_LOPSIDED = 3
_ROW_WORDS = {"date", "datetime", "id", "index", "key", "record", "row", "time", "timestamp", "unnamed", "uuid", "vote"}


@dataclass(frozen=True)
class LongColumns:
    objects: Column
    nodes: Column
    labels: Column


def named_columns(table: Table, wanted: Sequence[str]) -> LongColumns | None:
    """What the user says, if this table has such columns."""
    found = [table.find(name) for name in wanted]
    if [len(each) for each in found] != [1, 1, 1] or len({each[0] for each in found}) < 3:
        return None
    return LongColumns(*(each[0] for each in found))


def long_columns(table: Table, chosen: Sequence[Column] = (), truth: Sequence[Column] = ()) -> LongColumns | None:
    """None for a wide table. `chosen` is what the user says holds labels."""
    columns = [c for c in table.columns if c not in truth and c.sample]
    if len(columns) < 3 or len(chosen) > 1:
        return None
    keys = [c for c in columns if c not in chosen and c.n_distinct < c.n_filled and not c.is_fractional]
    pair = _pair_by_name(table, keys) or (None if chosen else _pair_by_crossing(table, columns, keys))
    if pair is None:
        return None
    rest = [column for column in columns if column not in pair]
    names_rows = any(_names_objects(table, column) for column in rest)
    if names_rows and chosen:
        return None
    labels = chosen or label_columns(table, rest, ReadOptions()).labels
    if names_rows:
        raise _toss_up(table, *pair, labels)
    if len(labels) > 1:
        options = listing([table.option("long", [*pair, label]) for label in labels[:3]], "or")
        template = "it has a row for each object and node, and labels in {labels}. Pass {options}."
        raise table.error(template, labels=list(labels), options=options)
    return LongColumns(*pair, labels[0])


def widened(table: Table, long: LongColumns, about_objects: Sequence[Column] = ()) -> Table:
    """The ids, a column named after each node, and then `about_objects`, with a row for each object."""
    table, [ids, nodes, labels, *about_objects] = without_empty_rows(
        table, [long.objects, long.nodes, long.labels, *about_objects]
    )
    if "" in nodes.texts:
        raise table.error("it names no node in column {nodes}.", nodes.first_row(""), nodes=nodes)
    objects, n_objects = objects_of(table, ids), len(ids.texts)
    check_size(n_objects, len(nodes.texts))
    check_memory(4 * n_objects * len(nodes.texts), f"Holding {len(nodes.texts):,} clusterings of {n_objects:,} objects")
    first_rows = np.sort(objects.rows)
    place_of_row = np.searchsorted(first_rows, objects.rows)[objects.of_row]
    meaning = np.unique([str(label_of(text)) for text in labels.texts], return_inverse=True)[1]
    given = np.flatnonzero(~labels.holds({""}))
    by_node = given[np.argsort(nodes.codes[given], kind="stable")]
    ends = np.cumsum(np.bincount(nodes.codes[given], minlength=len(nodes.texts)))
    columns, n_torn = [coded_column(1, ids.codes[first_rows], ids.texts, ids.name)], 0
    for name, rows in zip(nodes.texts, np.split(by_node, ends[:-1]), strict=True):
        used, own = np.unique(labels.codes[rows], return_inverse=True)
        codes = np.full(n_objects, -1)
        codes[place_of_row[rows]] = own
        torn = place_of_row[rows[meaning[used[codes[place_of_row[rows]]]] != meaning[used[own]]]]
        codes[torn] = -1
        n_torn += len(ascending_set(torn))
        columns.append(coded_column(len(columns) + 1, codes, [labels.texts[code] for code in used], name))
    for column in about_objects:
        # A known class is often written on only some of an object's rows.
        codes, filled = np.full(n_objects, -1), np.flatnonzero(~column.holds(column.marks))
        codes[place_of_row[filled]] = column.codes[filled]
        columns.append(coded_column(len(columns) + 1, codes, column.texts, column.name))
    wide = replace(table, columns=columns, lines=table.lines[first_rows], has_header=True).noting(
        "it has a row for each object ({ids}) and node ({nodes}), with labels in column {labels}.",
        ids=ids,
        nodes=nodes,
        labels=labels,
    )
    if n_torn:
        return wide.noting("a node that gives one object two labels ({n} in all) has no label for it.", n=n_torn)
    return wide


def _pair_by_name(table: Table, keys: Sequence[Column]) -> tuple[Column, Column] | None:
    """A column named like the nodes, and the one that with it tells the rows apart."""
    for nodes in sorted(keys, key=lambda column: -column_names.says_node(column.name)):
        if not column_names.says_node(nodes.name):
            break
        others = [c for c in keys if c is not nodes and not column_names.says_labels(c.name)]
        # An export may have been appended to itself, so a name makes up for pairs that repeat.
        crossing = [c for c in others if column_names.says_object(c.name) and _pair_share(c, nodes) > 0.3] or [
            c
            for c in others
            if not table.is_short and len(c.texts) > len(nodes.texts) > 1 and _pair_share(c, nodes) > 0.9
        ]
        if crossing:
            return max(crossing, key=lambda c: (round(_pair_share(c, nodes), 1), -len(c.texts))), nodes
    return None


def _pair_by_crossing(table: Table, columns: Sequence[Column], keys: Sequence[Column]) -> tuple[Column, Column] | None:
    """Two columns that hold each pair of values once. Two clusterings would hold some pairs many times."""
    row_ids = [column for column in columns if column.n_distinct == table.n_rows and not column.is_fractional]
    if table.is_short or len(keys) != 3 or not all(map(counts_rows, row_ids)):
        return None
    unnamed = [c for c in keys if not column_names.says_labels(c.name) and len(c.texts) > 1]
    pairs = [
        (one, other)
        for one, other in combinations(sorted(unnamed, key=lambda column: -len(column.texts)), 2)
        if one.distinct_share <= 0.8 and _pair_share(one, other) == 1
    ]
    if not pairs:
        return None
    objects, nodes = pairs[0]
    if column_names.says_object(nodes.name) and not column_names.says_object(objects.name):
        objects, nodes = nodes, objects
    is_plain = (
        column_names.says_object(objects.name)
        if table.has_header
        else len(objects.texts) >= _LOPSIDED * len(nodes.texts)
    )
    if is_plain and len(pairs) == 1 and not row_ids:
        return objects, nodes
    raise _toss_up(table, objects, nodes, [column for column in keys if column not in (objects, nodes)])


def _names_objects(table: Table, column: Column) -> bool:
    """Whether it gives each row the id of a thing, as `barcode` or `sample_id` does and a row's own id does not."""
    if column.n_distinct < table.n_rows or counts_rows(column):
        return False
    if not column.name:
        return not column.is_numeric
    return column_names.says_object(column.name) and not _ROW_WORDS.issuperset(words(column.name))


def _toss_up(table: Table, objects: Column, nodes: Column, labels: Sequence[Column]) -> InputError:
    return table.error(
        "it may have a row for each object ({objects}) and node ({nodes}). If so, pass {long} (object, node, label). "
        "If each row is an object, pass {wide}.",
        objects=objects,
        nodes=nodes,
        long=table.option("long", [objects, nodes, labels[0]]),
        wide=Option("long", False) if table.path == IN_MEMORY else table.option("columns", labels),
    )


def _pair_share(one: Column, other: Column) -> float:
    """How many distinct pairs of values two columns hold, as a share of the rows."""
    if len(one.texts) * len(other.texts) < 0.3 * len(one.codes):
        return 0.0
    pairs: Array = one.codes.astype(np.int64) * len(other.texts) + other.codes
    return len(ascending_set(pairs)) / len(pairs)
