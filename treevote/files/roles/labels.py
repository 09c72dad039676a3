"""Which columns hold clusterings. Voting needs evidence; at a toss-up, the user is asked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import canonical
from treevote.ensemble.distances.truth import score
from treevote.errors import InputError, Message, Option
from treevote.files.cells import column_names
from treevote.files.cells.cells import MISSING_MARKS, label_of
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import WHAT_A_TABLE_IS, Column, Table
from treevote.files.roles.ids import is_index, is_named_like_labels, name_series, names_representatives, seldom_repeats

# Two columns describe the same groups if their adjusted Rand index, on this many rows, reaches this much.
_ROWS_COMPARED = 2_000
_AGREEING = 0.2
_COLUMNS_COMPARED = 8
_CLUSTER_THEM = Message("To cluster measurements, use `treevote cluster`.")


@dataclass(frozen=True)
class Roles:
    """`reference` holds the columns named like known classes, and `others` those that are not clusterings."""

    labels: list[Column]
    reference: list[Column]
    others: list[Column]


def label_columns(table: Table, columns: Sequence[Column], reading: ReadOptions, ids: Column | None = None) -> Roles:
    """Sort the columns other than the `ids`. For a truth, known classes among measurements will do."""
    series = name_series(table)
    usable = [column for column in columns if column.sample]
    if len(columns) == 1 and (not usable or (ids and names_representatives(columns[0], ids))):
        # A node that labelled nothing is for the run to exclude.
        return Roles(list(columns), [], [])
    measured = [column for column in usable if _is_measurement(table, column)]
    possible = [c for c in usable if c not in measured and not _is_aside(table, c, series)]
    # One text throughout is a remark, unless it is all there is.
    possible = [c for c in possible if len(c.texts) > 1 or c.is_numeric or is_named_like_labels(c, series)] or possible
    reference = [column for column in possible if column_names.says_reference(column.name)]
    labels = [column for column in possible if column not in reference]
    features = [column for column in measured if not column_names.says_aside(column.name)]
    if not labels:
        # Whole numbers that seldom repeat are measurements too, where the only labels are known classes.
        features += [
            c for c in usable if c.is_numeric and c not in [*possible, *measured] and not _is_remark_or_id(table, c)
        ]
    if reference and (reading.is_truth or not (labels or features)):
        labels, reference = reference, []
    elif not labels:
        raise _no_labels(table, reading, list(columns), features if reference else measured, reference)
    else:
        labels = _voters(table, reading, labels, features, series)
    if _is_one_hot(labels):
        template = (
            "columns {labels} look like the memberships of one clustering, with a single 1 in each row. "
            "Give one label per object, or if each is a clustering, pass {option}."
        )
        raise table.error(template, labels=labels, option=choosing(table, reading, labels, ids))
    used = {*labels, *reference}
    return Roles(labels, reference, [column for column in columns if column not in used])


def choosing(
    table: Table, reading: ReadOptions, columns: Sequence[Column], ids: Column | None = None
) -> Option | Message:
    """What the user passes to have exactly these columns read."""
    if reading.is_named_by_spec:
        return Message("{path}:{column}", path=table.path, column=columns[0].name or columns[0].place)
    if len(columns) > 3 and len(columns) == len(table.columns) - (ids is not None):
        return Option("columns", "*")
    return table.option("columns", sorted(columns, key=lambda column: column.place))


def _voters(
    table: Table, reading: ReadOptions, columns: list[Column], features: list[Column], series: set[str]
) -> list[Column]:
    """The columns that are plainly clusterings, by their names. With no such names, all of them, if they are alike."""
    sure = [c for c in columns if column_names.says_clustering(c.name) or c.name in series] or [
        c for c in columns if column_names.says_labels(c.name)
    ]
    rest = [column for column in columns if column not in sure]
    if sure:
        doubtful = [c for c in rest if _kind(c) == "numbered" and _agrees(table, c, [*sure, *rest])]
    elif features:
        raise table.error(
            "it holds measurements in {features}, and column {rest} could be measurements too. "
            "{advice} If these are clusterings, pass {option}.",
            features=features,
            rest=rest,
            advice=_CLUSTER_THEM,
            option=choosing(table, reading, rest),
        )
    else:
        kinds = {column: _kind(column) for column in rest}
        usual = "text" if table.has_header or "text" in kinds.values() else "counted"
        usual = "numbered" if "numbered" in kinds.values() else usual
        unlike = [c for c in rest if kinds[c] != usual and len(rest) > 1 and not table.is_short]
        doubtful = [column for column in unlike if not _agrees(table, column, rest)]
        sure = [column for column in rest if column not in doubtful]
    if not doubtful:
        return sure
    advice = (
        Message("To leave it out, pass {option}.", option=choosing(table, reading, sure)) if sure else _CLUSTER_THEM
    )
    template = "column {doubtful} could hold a clustering or something else. {advice} To let it vote, pass {option}."
    raise table.error(template, doubtful=doubtful, advice=advice, option=choosing(table, reading, [*sure, *doubtful]))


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


def member_columns(table: Table) -> list[Column]:
    return [column for column in table.columns if not is_index(table, column)]


def _is_measurement(table: Table, column: Column) -> bool:
    if not column.is_numeric:
        return False
    if column_names.says_labels(column.name) and (table.is_short or column.distinct_share < 0.5):
        # Subclusters are named 1.1 and 1.2, but `cluster_probability` is no label.
        return column.is_fractional and (
            column_names.says_aside(column.name) or min(column.sample).startswith(("0.0", "0,0"))
        )
    return column.is_fractional or (column_names.says_measurement(column.name) and not _looks_numbered(column))


def _is_aside(table: Table, column: Column, series: set[str]) -> bool:
    """Whether it is a second id, an index or a remark."""
    if column_names.says_aside(column.name):
        return not (column_names.says_labels(column.name) and _looks_numbered(column))
    if column_names.says_id(column.name) or is_index(table, column):
        return True
    if table.is_short:
        return column.distinct_share == 1 and column_names.may_say_id(column.name)
    return seldom_repeats(column, series)


def _is_remark_or_id(table: Table, column: Column) -> bool:
    return column_names.says_aside(column.name) or column_names.may_say_id(column.name) or is_index(table, column)


def _looks_numbered(column: Column) -> bool:
    """Whether it holds a few whole numbers that run up from about 0, as cluster numbers do."""
    labels = set(map(label_of, column.sample))
    return len(labels) > 1 and labels <= set(range(-1, min(len(labels), 20) + 2))


def _kind(column: Column) -> str:
    """Whole numbers are "counted" if they are many and do not run up from about 0, as "numbered" clusters do."""
    numbers = [label for label in map(label_of, column.sample) if isinstance(label, int)]
    if 2 * len(numbers) <= len(column.sample):
        return "text"
    is_counted = len(numbers) > 6 and (min(numbers) > 2 or max(numbers) > 2 * len(column.texts))
    return "counted" if is_counted else "numbered"


def _agrees(table: Table, column: Column, columns: Sequence[Column]) -> bool:
    """Whether it groups the rows much as one of the other `columns` does."""
    rows = np.linspace(0, table.n_rows - 1, min(table.n_rows, _ROWS_COMPARED)).astype(int)
    others = [other for other in columns if other is not column][:_COLUMNS_COMPARED]
    own, *theirs = (canonical(each.codes[rows], None) for each in [column, *others])
    return any(min(own.n_clusters, other.n_clusters) > 1 and score(own, other).ari >= _AGREEING for other in theirs)


def _is_one_hot(columns: Sequence[Column]) -> bool:
    if len(columns) < 3 or any(set(map(label_of, column.sample)) - {0, 1} for column in columns):
        return False
    ones = [column.holds({text for text in column.sample if label_of(text) == 1}) for column in columns]
    return bool((np.sum(ones, axis=0) == 1).all())


def _no_labels(
    table: Table, reading: ReadOptions, columns: list[Column], measured: list[Column], known: list[Column]
) -> InputError:
    if not columns:
        template = "it has ids but no column of labels. {what} If that column is the labels, pass {--id-column none}."
        return table.error(template, what=WHAT_A_TABLE_IS)
    if known:
        template = (
            "it holds known classes and measurements ({columns}), but no clustering. {advice} "
            "To let the classes vote, pass {option}."
        )
    elif measured:
        template = (
            "it has no column of labels: {columns} hold measurements or memberships. {advice} "
            "{what} Name any column that does hold labels, as in {option}."
        )
    else:
        template = (
            "it has no column of labels: column {columns} is empty, a remark, or different in nearly every row. "
            "{what} If it does hold labels, pass {option}."
        )
    option = choosing(table, reading, known or columns[:1])
    return table.error(template, columns=measured or columns, advice=_CLUSTER_THEM, what=WHAT_A_TABLE_IS, option=option)
