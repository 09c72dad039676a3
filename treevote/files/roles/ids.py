"""Which column names the objects, in a table of labels or of measurements.

Ids leave a node, so there a column is taken for them only if it plainly says so, or if the user names it.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from treevote.errors import Option
from treevote.files.cells import column_names
from treevote.files.cells.cells import outline
from treevote.files.cells.column_names import says_id
from treevote.files.cells.dates import is_clock, is_date
from treevote.files.cells.messages import listing
from treevote.files.cells.numbers import numbers_in
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Column, Table
from treevote.phrases import printable, words

_NUMBER_WORDS = {"no", "nr", "num", "number", "index", "idx", "id"}
_COUNTER_WORDS = {"record", "row", "rownum", "seq", "sequence", "counter", "entry", "line", "frame", "packet", "scan"}
_COUNTER_WORDS |= {"sample", "tick", "ticks", "step", "n", "i", "unnamed", *_NUMBER_WORDS}
# A number under one of these names an object. Under "cells" or "sample" it may be a count or a reading.
_OBJECT_WORDS = {
    "patient",
    "subject",
    "participant",
    "object",
    "obs",
    "observation",
    "item",
    "image",
    "document",
    "gene",
}
# These may head people's names, diagnoses or places as well as ids.
_VAGUE_WORDS = {"name", "names", "code", "key", "point", "segment"}
# Such as 120/80, <0.5, 21 °C, T=21.5 or 48°07'N.
_READING = re.compile(
    r".*\d([.,]\d|°).*|[<>~≤≥$€£]? ?[-+]?\d+( ?/ ?\d+| ?[^\W\d_]{0,4}[%°]?[^\W\d_]?(/\w+)?)|.*= ?-?\d+|[-+\d ,;NSEW]+"
)
_FILE_NAME = re.compile(r".*\.[a-z]{2,4}")
_FEW_ROWS = 10


def id_column(
    table: Table, reading: ReadOptions, times: Collection[Column] = (), *, of_labels: bool = False
) -> Column | None:
    """None where the objects go by their rows, or by one of `times`. A sample of a table of measurements will do."""
    if reading.id_column is not None:
        return named_id_column(table, reading.id_column)
    named = table.find_all([*(reading.columns or ()), *reading.withheld])
    taken = {*times, *(found[0] for found in named.values() if len(found) == 1)}
    columns = [column for column in table.columns if column not in taken]
    if of_labels:
        ids = _among_labels(table, columns)
    else:
        has_clock = any(column.distinct_share >= 0.8 for column in times)
        ids = _among_measurements(table, columns, has_clock, may_ask=not (times or reading.columns))
    if ids is not None:
        refuse_private_ids(table, ids, reading, of_labels)
    return ids


def refuse_private_ids(table: Table, ids: Column, reading: ReadOptions, of_labels: bool) -> None:
    if reading.ids_leave and reading.id_column is None and not _plainly_holds_ids(table, ids, of_labels):
        template = (
            "column {ids} may hold the objects' ids, but does not say so, and ids leave the node. "
            "To send them, pass {option}. To match objects by their rows, pass {--id-column none}."
        )
        raise table.error(template, ids=ids, option=table.option("id_column", [ids]))


def named_id_column(table: Table, wanted: str) -> Column | None:
    found = table.find(wanted)
    if not found and wanted.lower() == "none":
        return None
    if len(found) != 1:
        template = "{option} must name one of its columns: {columns}."
        raise table.error(template, option=Option("id_column", printable(wanted)), columns=table.columns)
    return found[0]


def is_index(table: Table, column: Column) -> bool:
    """Whether it holds the row names of pandas or R, or is named like row numbers."""
    nameless = table.has_header and not column.name and column is table.columns[0]
    return nameless or column_names.says_row_number(column.name)


def counts_rows(column: Column) -> bool:
    """Whether it holds 0 to n - 1 or 1 to n, in any order."""
    if not all(map(str.isdecimal, column.texts)) or max(map(len, column.texts)) > 9:
        return False
    numbers = np.array(list(map(int, column.texts)))
    return numbers.min() <= 1 and np.ptp(numbers) == len(numbers) - 1


def is_counter(column: Column) -> bool:
    """Whether it holds whole numbers that rise by one, or that keep rising under a counter's name."""
    said = set(words(column.name))
    # A temperature may climb steadily for a while. A count that does is a counter.
    if (
        not column.is_numeric
        or column.is_fractional
        or (column_names.says_measurement(column.name) and "count" not in said)
    ):
        return False
    is_named = column.name == "#" or (bool(said) and said <= _COUNTER_WORDS)
    values = numbers_in(column.cells)[0]
    steps = np.diff(values[~np.isnan(values)])
    # A sample of a long file has gaps, and a counter may wrap or start again.
    rises = np.count_nonzero(steps > 0 if is_named else steps == 1) >= 0.8 * len(steps)
    return bool(rises) and (is_named or len(column.texts) >= _FEW_ROWS)


def name_series(table: Table) -> set[str]:
    """Names such as c1 and c2, which differ only in a number."""
    outlines = Counter(outline(column.name) for column in table.columns)
    return {c.name for c in table.columns if outlines[outline(c.name)] > 1 and "0" in outline(c.name)}


def is_named_like_labels(column: Column, series: set[str]) -> bool:
    return column_names.says_labels(column.name) or (column.name in series and not column.is_fractional)


def seldom_repeats(column: Column, series: set[str]) -> bool:
    """Whether it does so too seldom for a clustering. One with many small clusters must have a name that says so."""
    return column.distinct_share > 0.9 if is_named_like_labels(column, series) else column.holds_ids


def names_representatives(column: Column, ids: Column) -> bool:
    """Whether each cluster goes by the id of one of its members, as in the output of MMseqs2 or a union-find."""
    if column is ids or (column.is_numeric and len(column.texts) == len(ids.texts)) or column.texts[0] not in ids.texts:
        return False
    code_of = {text: code for code, text in enumerate(ids.texts)}
    named = np.array([code_of.get(text, -1) for text in column.texts])[column.codes]
    return int((named == ids.codes).sum()) == len(column.texts)


def _best_named(table: Table, candidates: Sequence[Column]) -> list[Column]:
    """Those whose names speak most plainly of ids. Row numbers do not count: they change when rows are shuffled."""
    named = [column for column in candidates if not (is_index(table, column) and column.is_numeric)]
    return [column for column in named if says_id(column.name)] or [
        column for column in named if column_names.may_say_id(column.name) or is_index(table, column)
    ]


def _among_labels(table: Table, columns: Sequence[Column]) -> Column | None:
    series = name_series(table)
    distinct = [column for column in columns if _could_name_labelled(table, column, series)]
    whole = [column for column in distinct if column.n_distinct == table.n_rows]
    distinct = [c for c in distinct if c in whole or not any(names_representatives(c, ids) for ids in whole)]
    numbering = [column for column in distinct if is_index(table, column) and column.is_numeric]
    # From the best evidence to the least.
    choice = (
        _best_named(table, distinct)
        or [column for column in columns if column.name.casefold() == "id"]
        or [column for column in distinct if not column.is_numeric and (numbering or table.is_short)]
        or [column for column in distinct if column is distinct[0] or column.texts != distinct[0].texts]
        or [column for column in columns if says_id(column.name) or is_index(table, column)][:1]
    )
    if len(choice) < 2:
        return choice[0] if choice else None
    first = choice[0]
    if first is table.columns[0] and first not in numbering and (not counts_rows(first) or table.is_short):
        return first
    options = listing([table.option("id_column", [column]) for column in choice[:3]], "or")
    raise table.error("the ids could be in column {choice}. Pass {options}.", choice=choice, options=options)


def _could_name_labelled(table: Table, column: Column, series: set[str]) -> bool:
    share, name = column.distinct_share, column.name

    # The ids of an export that was appended again repeat, while another column repeats as labels do.
    def is_copied() -> bool:
        return column.is_listed_again and any(other.n_distinct < column.n_distinct for other in table.columns)

    if column_names.says_aside(name) or column_names.says_measurement(name):
        return False
    if column_names.may_say_id(name) or is_index(table, column):
        return share > (0.9 if table.is_short and not says_id(name) else 0.5) or is_copied()
    if column.is_fractional or len(table.columns) == 1 or column_names.says_reference(name):
        return False
    if not table.is_short:
        return seldom_repeats(column, series)
    if is_named_like_labels(column, series) and not name.isdecimal():
        return False
    if column is not table.columns[0]:
        return share == 1 and not column.is_numeric
    stands_out = not column.is_numeric and all(other.is_numeric for other in table.columns[1:])
    return share == 1 or (stands_out and (share > 0.5 or is_copied()))


def _among_measurements(table: Table, columns: Sequence[Column], has_clock: bool, may_ask: bool) -> Column | None:
    """A counter is the last resort, since each logger has its own. Beside a clock, only plain ids will do."""
    found = [column for column in columns if _could_name_measured(table, column)]
    if has_clock:
        found = [column for column in found if _plainly_holds_ids(table, column) and not is_counter(column)]
    if found:
        return min(_best_named(table, found) or found, key=is_counter)
    # Cells such as 17 or 17A that differ in every row may as well be a measurement.
    first = table.columns[0]
    is_open = may_ask and first in columns and not (table.is_short or column_names.says_measurement(first.name))
    if is_open and not first.is_fractional and len(first.texts) == table.n_rows:
        template = "column {first} could hold ids or a measurement. Pass {option} or {--id-column none}."
        raise table.error(template, first=first, option=Option("id_column", first.place))
    return None


def _could_name_measured(table: Table, column: Column) -> bool:
    name, is_first = column.name, column is table.columns[0]
    is_named = says_id(name) or (is_first and column_names.may_say_id(name))
    if not column.sample or column.is_fractional or column_names.says_aside(name):
        return False
    if column.is_numeric:
        could = _names_numbers(table, column) or ((is_first or is_index(table, column)) and is_counter(column))
    else:
        could = _plainly_holds_ids(table, column) or not _looks_measured(column)
    return could and len(column.texts) >= (0.5 if is_named else 0.9) * table.n_rows


def _plainly_holds_ids(table: Table, column: Column, of_labels: bool = False) -> bool:
    """Whether its name says so, or it only counts the rows. With no header, labels may follow codes such as b-113."""
    said = words(column.name)
    if column.is_numeric:
        is_named = _names_numbers(table, column) or (of_labels and column_names.may_say_id(column.name))
        return not column.is_fractional and (is_named or counts_rows(column) or is_counter(column))
    if not column.name:
        are_codes = of_labels and all("0" in outline(text) for text in column.sample)
        return (is_index(table, column) or are_codes) and not _looks_measured(column)
    said = said[:-1] if said[-1:] == ["name"] and said[0] not in ("patient", "subject") else said
    is_named = bool(said) and said[-1] not in _VAGUE_WORDS and column_names.says_object(" ".join(said))
    return says_id(column.name) or (is_named and not column_names.says_measurement(column.name))


def _names_numbers(table: Table, column: Column) -> bool:
    said = words(column.name)
    names_object = bool(said) and said[0] in _OBJECT_WORDS and set(said[1:]) <= _NUMBER_WORDS
    return says_id(column.name) or names_object or (is_index(table, column) and not column.name)


def _looks_measured(column: Column) -> bool:
    texts = [text for text in column.sample if not (is_date(text) or is_clock(text) or _FILE_NAME.fullmatch(text))]
    return 2 * sum(_READING.fullmatch(text[:200]) is not None for text in texts) > len(column.sample)
