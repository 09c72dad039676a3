"""Which column holds the ids and which hold clusterings. Where that is in doubt, the user is asked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from treevote.files.tables import column_names
from treevote.files.tables.cells import MISSING_MARKS, label_of, outline
from treevote.files.tables.table import Column, Table, titles
from treevote.phrases import quoted

# In a table this short, a clustering may well give most objects a cluster each.
_FEW_ROWS = 20


@dataclass(frozen=True)
class Roles:
    """`reference` holds the columns named like known classes, and `others` those that are not clusterings."""

    labels: list[Column]
    reference: list[Column]
    others: list[Column]


def named_id_column(table: Table, wanted: str) -> Column | None:
    found = table.find(wanted)
    if not found and wanted.lower() == "none":
        return None
    if len(found) != 1:
        raise table.error(f"--id-column {quoted(wanted)} must name one of its columns: {titles(table.columns)}.")
    return found[0]


def id_column(table: Table, columns: Sequence[Column]) -> Column | None:
    """The one among `columns` that names the objects."""
    series = _series(table)
    distinct = [column for column in columns if _could_be_ids(table, column, series)]
    numbering = [column for column in distinct if _is_index(table, column) and column.is_numeric]
    others = [column for column in distinct if column not in numbering]
    text = [column for column in others if not column.is_numeric]
    # From the best evidence to the least. Row numbers come late: they change when rows are shuffled.
    choice = (
        [column for column in others if column_names.says_id(column.name)]
        or [column for column in others if column_names.may_say_id(column.name) or _is_index(table, column)]
        or [column for column in columns if column.name.casefold() == "id"]
        or (text if numbering or table.n_rows <= _FEW_ROWS else [])
        or [column for column in distinct if column is distinct[0] or column.texts != distinct[0].texts]
        or [column for column in columns if column_names.says_id(column.name) or _is_index(table, column)][:1]
    )
    if len(choice) < 2:
        return choice[0] if choice else None
    first = choice[0]
    if first is table.columns[0] and first not in numbering and (not counts_rows(first) or table.n_rows <= _FEW_ROWS):
        return first
    raise table.error(f"the ids could be in column {titles(choice)}. Choose one with --id-column.")


def label_columns(table: Table, columns: Sequence[Column]) -> Roles:
    """Sort the columns other than the ids."""
    series = _series(table)
    usable = [column for column in columns if column.sample]
    measured = [column for column in usable if _is_measurement(table, column)]
    possible = [c for c in usable if c not in measured and not _is_aside(table, c, series)]
    # One text throughout is a remark, unless it is all there is.
    possible = [c for c in possible if len(c.texts) > 1 or c.is_numeric or _vouched(c, series)] or possible
    reference = [column for column in possible if column_names.says_reference(column.name)]
    labels = [column for column in possible if column not in reference]
    if not labels:
        labels, reference = reference, []
    if not labels and len(columns) == 1 and not usable:
        # A node that labelled nothing is for the run to exclude.
        return Roles(list(columns), [], [])
    if not labels:
        raise table.error(_why_no_labels(columns, measured))
    unsure = [
        column for column in labels if not _vouched(column, series) and not column_names.says_reference(column.name)
    ]
    among_features = any(not column_names.says_aside(column.name) for column in measured)
    one_stands_out = sum(column_names.says_the_labels(column.name) for column in labels) == 1
    like_counts = len(labels) > 1 and any(column.name and _looks_counted(column) for column in unsure)
    if unsure and (among_features or one_stands_out or like_counts):
        beside = f", beside measurements in {titles(measured)}" if measured else ""
        raise table.error(
            f"column {titles(labels)} could hold clusterings or something else{beside}. "
            "Name those to use with --columns."
        )
    if _is_one_hot(labels):
        raise table.error(
            f"columns {titles(labels)} look like the memberships of one clustering, with a single 1 in each row. "
            "Give one label per object, or name the columns with --columns if each is a clustering."
        )
    used = {*labels, *reference}
    return Roles(labels, reference, [column for column in columns if column not in used])


def lists_members(table: Table) -> bool:
    """Whether each column seems to list one cluster's members: no cell stands twice in the table."""
    columns = member_columns(table)
    if len(columns) < 2 or any(column_names.may_say_id(column.name) for column in columns):
        return False
    if any(column.is_fractional or len(column.texts) <= 0.9 * column.n_filled for column in columns):
        return False
    sizes = [column.n_filled for column in columns]
    alike = len({column.is_numeric for column in columns}) == 1
    return alike and len({text for column in columns for text in column.texts} - MISSING_MARKS) > 0.9 * sum(sizes)


def is_long(table: Table) -> bool:
    """Whether it has a row for each pair of object and node: two of its three columns then cross, each pair once."""
    if len(table.columns) != 3 or table.n_rows <= _FEW_ROWS:
        return False
    return any(
        len(np.unique(one.codes.astype(np.int64) * len(other.texts) + other.codes)) == table.n_rows
        for one, other in combinations(table.columns, 2)
        if min(len(one.texts), len(other.texts)) > 1 and 1 <= len(one.texts) * len(other.texts) / table.n_rows < 1.3
    )


def member_columns(table: Table) -> list[Column]:
    return [column for column in table.columns if not _is_index(table, column)]


def counts_rows(column: Column) -> bool:
    """Whether it holds 0 to n - 1 or 1 to n, in any order."""
    if not all(map(str.isdecimal, column.texts)) or max(map(len, column.texts)) > 9:
        return False
    numbers = np.array(list(map(int, column.texts)))
    return numbers.min() <= 1 and np.ptp(numbers) == len(numbers) - 1


def _is_index(table: Table, column: Column) -> bool:
    """The row names of pandas and R, or a column of row numbers."""
    nameless = table.has_header and not column.name and column is table.columns[0]
    return nameless or column_names.says_row_number(column.name)


def _series(table: Table) -> set[str]:
    """Names such as c1 and c2, which differ only in a number."""
    outlines = Counter(outline(column.name) for column in table.columns)
    return {c.name for c in table.columns if outlines[outline(c.name)] > 1 and "0" in outline(c.name)}


def _vouched(column: Column, series: set[str]) -> bool:
    return column_names.says_labels(column.name) or (column.name in series and not column.is_fractional)


def _distinct_share(column: Column) -> float:
    """Of the rows that are filled in, or of half the rows if fewer are: a sparse column is no column of ids."""
    n_distinct = len(column.texts) - len(column.marks)
    return n_distinct / max(column.n_filled, len(column.codes) / 2)


def _seldom_repeats(column: Column, series: set[str]) -> bool:
    """Too seldom for a clustering. One with many small clusters gets the benefit of the doubt if its name says so."""
    could_be_labels = _vouched(column, series) or len(column.texts) < 50
    return _distinct_share(column) > (0.9 if could_be_labels else 0.5)


def _could_be_ids(table: Table, column: Column, series: set[str]) -> bool:
    share = _distinct_share(column)
    if share <= 0.5 or column_names.says_aside(column.name) or column_names.says_measurement(column.name):
        return False
    if column_names.may_say_id(column.name) or _is_index(table, column):
        return share > 0.9 or table.n_rows > _FEW_ROWS or column_names.says_id(column.name)
    if column.is_fractional or len(table.columns) == 1 or column_names.says_reference(column.name):
        return False
    if table.n_rows > _FEW_ROWS:
        return _seldom_repeats(column, series)
    if _vouched(column, series) and not column.name.isdecimal():
        return False
    if column is not table.columns[0]:
        return share == 1 and not column.is_numeric
    return share == 1 or (not column.is_numeric and all(other.is_numeric for other in table.columns[1:]))


def _is_measurement(table: Table, column: Column) -> bool:
    if not column.is_numeric:
        return False
    if column_names.says_labels(column.name) and (table.n_rows <= _FEW_ROWS or _distinct_share(column) < 0.5):
        # Subclusters are named 1.1 and 1.2, but `cluster_probability` is no label.
        return column.is_fractional and (
            column_names.says_aside(column.name) or min(column.sample).startswith(("0.0", "0,0"))
        )
    return column.is_fractional or (column_names.says_measurement(column.name) and not _looks_numbered(column))


def _is_aside(table: Table, column: Column, series: set[str]) -> bool:
    """A second id, an index or a remark."""
    if column_names.says_aside(column.name):
        return not (column_names.says_labels(column.name) and _looks_numbered(column))
    if column_names.says_id(column.name) or _is_index(table, column):
        return True
    if table.n_rows <= _FEW_ROWS:
        return _distinct_share(column) == 1 and column_names.may_say_id(column.name)
    return _seldom_repeats(column, series)


def _looks_numbered(column: Column) -> bool:
    """A few whole numbers that run up from about 0, as cluster numbers do."""
    labels = set(map(label_of, column.sample))
    return len(labels) > 1 and labels <= set(range(-1, min(len(labels), 20) + 2))


def _looks_counted(column: Column) -> bool:
    """Many whole numbers that do not run up from 0 or 1, as cluster numbers do."""
    numbers = [label for label in map(label_of, column.sample) if isinstance(label, int)]
    return len(numbers) > 12 and (min(numbers) > 2 or (max(numbers) > 2 * len(column.texts)))


def _is_one_hot(columns: Sequence[Column]) -> bool:
    if len(columns) < 3 or any(set(map(label_of, column.sample)) - {0, 1} for column in columns):
        return False
    ones = [column.holds({text for text in column.sample if label_of(text) == 1}) for column in columns]
    return bool((np.sum(ones, axis=0) == 1).all())


def _why_no_labels(columns: Sequence[Column], measured: Sequence[Column]) -> str:
    if not columns:
        return "it has ids but no column of labels. If that column is the labels, pass --id-column none."
    if measured:
        return (
            f"it has no column of labels: {titles(measured)} hold measurements or memberships. "
            "Name any that do hold labels with --columns. To cluster measurements, use `treevote node --features`."
        )
    return (
        f"it has no column of labels: column {titles(columns)} is empty, a remark, or different in nearly every row. "
        "If it does hold labels, name it with --columns."
    )
