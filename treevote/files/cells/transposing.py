"""A table whose objects are its columns, turned so that they are its rows."""

from dataclasses import replace

import numpy as np

from treevote.files.cells.arrow import joined, taken
from treevote.files.cells.column_names import may_say_id
from treevote.files.cells.numbers import is_value
from treevote.files.cells.table import Column, Table, distinct_names
from treevote.files.cells.typed import column_of


def transposed(table: Table) -> Table:
    """The header gives the ids, and the first column of text the names. Other text is left out."""
    table = table.without(table.empty_rows())
    others = table.columns[1:100]
    are_numbers = 2 * sum(column.is_numeric for column in others) >= len(others)
    first, *rest = table.columns
    texts = [column for column in rest if are_numbers and not any(map(is_value, column.sample[:20] or [""]))]
    is_named = table.has_header and (not first.name or may_say_id(first.name))
    if is_named or (not first.is_numeric and (are_numbers or len(first.texts) == table.n_rows)):
        texts.insert(0, first)
    if texts[1:]:
        table = table.noting("left out column {texts}, as holding text about the rows, and no object.", texts=texts[1:])
    objects = [column for column in table.columns if column not in texts]
    if not objects:
        raise table.error("it has no column of objects for {--transpose}.")
    names = distinct_names(["id", *(texts[0].cell(row) if texts else "" for row in range(table.n_rows))])
    cells = joined([column.cells for column in objects])
    cells = taken(cells, np.arange(len(cells)).reshape(len(objects), -1).T.ravel())
    columns = [column_of(1, [column.key for column in objects], "id")] if table.has_header else []
    for row, name in enumerate(names[1:]):
        columns.append(Column(len(columns) + 1, cells[row * len(objects) : (row + 1) * len(objects)], name))
    lines = np.array([column.place for column in objects])
    return replace(table, columns=columns, lines=lines, has_header=table.has_header or bool(texts), is_transposed=True)
