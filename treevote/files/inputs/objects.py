"""A table's rows as objects: their ids in sorted order, each once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.errors import Public
from treevote.files.cells.cells import SPREADSHEET_ERRORS
from treevote.files.cells.table import Column, Table
from treevote.phrases import quoted


@dataclass(frozen=True, eq=False)
class ObjectRows:
    """Object `i` of `ids` is on row `rows[i]`, and row `r` is about object `of_row[r]`."""

    table: Table
    ids: Ids
    rows: Array
    of_row: Array

    def torn(self, values: Array) -> Array:
        """The rows that give their object another label than its first row does."""
        return (
            np.flatnonzero(values[self.rows][self.of_row] != values) if len(self.rows) < len(values) else self.rows[:0]
        )

    def gather(self, values: Array, what: str = "label") -> Array:
        """Per-row values in the order of `ids`. An object may be listed again only to say the same."""
        gathered = values.take(self.rows, axis=0)
        if len(self.rows) < len(values):
            differs = (gathered[self.of_row] != values) & (values == values)
            for row in np.flatnonzero(differs.reshape(len(values), -1).any(axis=1))[:1].tolist():
                raise self.table.error(
                    "object {name} appears again with another {what} (first on {first}). Keep one of the rows, "
                    "or say where the ids are with {--id-column}.",
                    row,
                    name=quoted(self.ids.at(self.of_row[row])),
                    what=Public(what),
                    first=self.table.where(self.rows[self.of_row[row]]),
                )
        return gathered


def objects_of(table: Table, column: Column) -> ObjectRows:
    """`table` has no empty rows."""
    for text in {"", *SPREADSHEET_ERRORS}.intersection(column.texts):
        template = "it has no id in column {column}. Mend the row, or say where the ids are with {--id-column}."
        raise table.error(template, column.first_row(text), column=column)
    ids, order = Ids.sort(column.texts)
    of_code = np.empty(len(order), np.int64)
    of_code[order] = np.arange(len(order))
    of_row = of_code[column.codes]
    rows = np.full(len(order), len(of_row))
    np.minimum.at(rows, of_row, np.arange(len(of_row)))
    return ObjectRows(table, ids, rows, of_row)


def without_empty_rows(table: Table, columns: Sequence[Column]) -> tuple[Table, list[Column]]:
    """The table with only the rows that say something, and `columns` as they stand in it."""
    table = table.without(table.empty_rows())
    by_place = {column.place: column for column in table.columns}
    return table, [by_place[column.place] for column in columns]
