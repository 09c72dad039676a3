"""Which column holds the ids and which hold clusterings. Voting needs evidence; at a toss-up, the user is asked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import canonical
from treevote.ensemble.distances.truth import score
from treevote.files.cells import column_names
from treevote.files.cells.cells import MISSING_MARKS, label_of, outline
from treevote.files.cells.table import WHAT_A_TABLE_IS, Column, Table, titles
from treevote.phrases import quoted

# Two columns describe the same groups if their adjusted Rand index, on this many rows, reaches this much.
_ROWS_COMPARED = 2_000
_AGREEING = 0.2
_COLUMNS_COMPARED = 8
_CLUSTER_THEM = "To cluster measurements, use `treevote cluster`."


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
    whole = [column for column in distinct if column.n_distinct == table.n_rows]
    distinct = [c for c in distinct if c in whole or not any(_names_representatives(c, ids) for ids in whole)]
    numbering = [column for column in distinct if _is_index(table, column) and column.is_numeric]
    others = [column for column in distinct if column not in numbering]
    text = [column for column in others if not column.is_numeric]
    # From the best evidence to the least. Row numbers come late: they change when rows are shuffled.
    choice = (
        [column for column in others if column_names.says_id(column.name)]
        or [column for column in others if column_names.may_say_id(column.name) or _is_index(table, column)]
        or [column for column in columns if column.name.casefold() == "id"]
        or (text if numbering or table.is_short else [])
        or [column for column in distinct if column is distinct[0] or column.texts != distinct[0].texts]
        or [column for column in columns if column_names.says_id(column.name) or _is_index(table, column)][:1]
    )
    if len(choice) < 2:
        return choice[0] if choice else None
    first = choice[0]
    if first is table.columns[0] and first not in numbering and (not counts_rows(first) or table.is_short):
        return first
    options = " or ".join(f"--id-column {table.spelt([column])}" for column in choice[:3])
    raise table.error(f"the ids could be in column {titles(choice)}. Pass {options}.")


def label_columns(
    table: Table, columns: Sequence[Column], ids: Column | None = None, *, is_truth: bool = False
) -> Roles:
    """Sort the columns other than the `ids`. For a truth, known classes among measurements will do."""
    series = _series(table)
    usable = [column for column in columns if column.sample]
    if len(columns) == 1 and (not usable or (ids and _names_representatives(columns[0], ids))):
        # A node that labelled nothing is for the run to exclude.
        return Roles(list(columns), [], [])
    measured = [column for column in usable if _is_measurement(table, column)]
    possible = [c for c in usable if c not in measured and not _is_aside(table, c, series)]
    # One text throughout is a remark, unless it is all there is.
    possible = [c for c in possible if len(c.texts) > 1 or c.is_numeric or _vouched(c, series)] or possible
    reference = [column for column in possible if column_names.says_reference(column.name)]
    labels = [column for column in possible if column not in reference]
    features = [column for column in measured if not column_names.says_aside(column.name)]
    if not labels:
        # Whole numbers that seldom repeat are measurements too, where the only labels are known classes.
        features += [
            c for c in usable if c.is_numeric and c not in [*possible, *measured] and not _is_remark_or_id(table, c)
        ]
    if reference and (is_truth or not (labels or features)):
        labels, reference = reference, []
    elif not labels:
        raise table.error(_why_no_labels(table, columns, features if reference else measured, reference))
    else:
        labels = _voters(table, labels, features, series)
    if _is_one_hot(labels):
        raise table.error(
            f"columns {titles(labels)} look like the memberships of one clustering, with a single 1 in each row. "
            f"Give one label per object, or if each is a clustering, pass {columns_option(table, labels, ids)}."
        )
    used = {*labels, *reference}
    return Roles(labels, reference, [column for column in columns if column not in used])


def columns_option(table: Table, columns: Sequence[Column], ids: Column | None = None) -> str:
    """The option that makes exactly these columns vote."""
    if len(columns) > 3 and len(columns) == len(table.columns) - (ids is not None):
        return "--columns '*'"
    return f"--columns {table.spelt(sorted(columns, key=lambda column: column.place))}"


def _voters(table: Table, columns: list[Column], features: Sequence[Column], series: set[str]) -> list[Column]:
    """Those that are plainly clusterings, by their names. With no such names, all of them, if they are alike."""
    sure = [c for c in columns if column_names.says_clustering(c.name) or c.name in series] or [
        c for c in columns if column_names.says_labels(c.name)
    ]
    rest = [column for column in columns if column not in sure]
    if sure:
        doubtful = [c for c in rest if _kind(c) == "numbered" and _agrees(table, c, [*sure, *rest])]
    elif features:
        raise table.error(
            f"it holds measurements in {titles(features)}, and column {titles(rest)} could be measurements too. "
            f"{_CLUSTER_THEM} If these are clusterings, pass {columns_option(table, rest)}."
        )
    else:
        kinds = {column: _kind(column) for column in rest}
        usual = (
            "numbered"
            if "numbered" in kinds.values()
            else "text"
            if table.has_header or "text" in kinds.values()
            else "counted"
        )
        unlike = [c for c in rest if kinds[c] != usual and len(rest) > 1 and not table.is_short]
        doubtful = [column for column in unlike if not _agrees(table, column, rest)]
        sure = [column for column in rest if column not in doubtful]
    if not doubtful:
        return sure
    leave_out = f"To leave it out, pass {columns_option(table, sure)}." if sure else _CLUSTER_THEM
    raise table.error(
        f"column {titles(doubtful)} could hold a clustering or something else. {leave_out} "
        f"To let it vote, pass {columns_option(table, [*sure, *doubtful])}."
    )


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


def _seldom_repeats(column: Column, series: set[str]) -> bool:
    """Too seldom for a clustering. One with many small clusters gets the benefit of the doubt if its name says so."""
    return column.distinct_share > 0.9 if _vouched(column, series) else column.holds_ids


def _could_be_ids(table: Table, column: Column, series: set[str]) -> bool:
    share, name = column.distinct_share, column.name
    if column_names.says_aside(name) or column_names.says_measurement(name):
        return False
    if column_names.may_say_id(name) or _is_index(table, column):
        return share > (0.9 if table.is_short and not column_names.says_id(name) else 0.5) or _is_copied(table, column)
    if column.is_fractional or len(table.columns) == 1 or column_names.says_reference(name):
        return False
    if not table.is_short:
        return _seldom_repeats(column, series)
    if _vouched(column, series) and not name.isdecimal():
        return False
    if column is not table.columns[0]:
        return share == 1 and not column.is_numeric
    stands_out = not column.is_numeric and all(other.is_numeric for other in table.columns[1:])
    return share == 1 or (stands_out and (share > 0.5 or _is_copied(table, column)))


def _is_copied(table: Table, column: Column) -> bool:
    """Whether it repeats as the ids of an appended export do, while another column repeats as labels do."""
    return column.is_listed_again and any(other.n_distinct < column.n_distinct for other in table.columns)


def _names_representatives(column: Column, ids: Column) -> bool:
    """Whether each cluster goes by the id of one of its members, as in the output of MMseqs2 or a union-find."""
    if column.is_numeric and len(column.texts) == len(ids.texts):
        return False
    code_of = {text: code for code, text in enumerate(ids.texts)} if column.texts[0] in ids.texts else {}
    named = np.array([code_of.get(text, -1) for text in column.texts])[column.codes]
    return int((named == ids.codes).sum()) == len(column.texts)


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
    """A second id, an index or a remark."""
    if column_names.says_aside(column.name):
        return not (column_names.says_labels(column.name) and _looks_numbered(column))
    if column_names.says_id(column.name) or _is_index(table, column):
        return True
    if table.is_short:
        return column.distinct_share == 1 and column_names.may_say_id(column.name)
    return _seldom_repeats(column, series)


def _is_remark_or_id(table: Table, column: Column) -> bool:
    return column_names.says_aside(column.name) or column_names.may_say_id(column.name) or _is_index(table, column)


def _looks_numbered(column: Column) -> bool:
    """A few whole numbers that run up from about 0, as cluster numbers do."""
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


def _why_no_labels(table: Table, columns: Sequence[Column], measured: Sequence[Column], known: Sequence[Column]) -> str:
    if not columns:
        return (
            f"it has ids but no column of labels. {WHAT_A_TABLE_IS} "
            "If that column is the labels, pass --id-column none."
        )
    if known:
        return (
            f"it holds known classes and measurements ({titles(measured)}), but no clustering. {_CLUSTER_THEM} "
            f"To let the classes vote, pass {columns_option(table, known)}."
        )
    if measured:
        return (
            f"it has no column of labels: {titles(measured)} hold measurements or memberships. {_CLUSTER_THEM} "
            f"{WHAT_A_TABLE_IS} Name any column that does hold labels with --columns."
        )
    return (
        f"it has no column of labels: column {titles(columns)} is empty, a remark, or different in nearly every row. "
        f"{WHAT_A_TABLE_IS} If it does hold labels, pass {columns_option(table, columns[:1])}."
    )
