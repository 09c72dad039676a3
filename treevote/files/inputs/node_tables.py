"""Tables about nodes: their weights, their places and the links between them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError, Public
from treevote.files.cells import column_names
from treevote.files.cells.cells import outline
from treevote.files.cells.numbers import read_numbers
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import read_table
from treevote.files.cells.table import Column, Table
from treevote.phrases import quoted, words

_NODE = {"node", "name", "id", "host", "sensor", "mote", "mac", "clustering", "file"}
_MOST_ROWS_ABOVE = 5
_ENDS = [
    *(("from", "to"), ("source", "target"), ("source", "destination"), ("src", "dst"), ("src", "dest")),
    *(("parent", "child"), ("node", "node"), ("node", "neighbour"), ("node", "neighbor"), ("tx", "rx")),
]


def read_weights(path: Path) -> dict[str, float]:
    """From a table with the columns `node,weight`."""
    table, nodes, others = _node_table(path)
    columns = [column for column in others if {"weight", "weights"} & set(words(column.name))]
    columns = columns or [column for column in others if column.is_numeric]
    if len(columns) != 1:
        raise _needs(table, "node,weight")
    weights = _filled_numbers(table, columns)
    for row in np.flatnonzero(weights < 0)[:1].tolist():
        raise table.error(
            "the weight of {node} is negative. Use 0 to leave a node out.", row, node=quoted(nodes.cell(row))
        )
    return {name: weight for name, (weight,) in _by_node(table, nodes, weights).items()}


def read_layout(path: Path) -> dict[str, tuple[float, ...]]:
    """From a table with the columns `node,x,y` or `node,x,y,z`."""
    table, nodes, others = _node_table(path)
    others = [column for column in others if column.texts != [""]]
    columns = [column for axis in "xyz" for column in others if axis in words(column.name)]
    if any({"lat", "latitude"} & set(words(column.name)) for column in others) and not columns:
        raise table.error("latitude and longitude are not lengths. Give x and y in metres.")
    columns = columns or [column for column in others if column.is_numeric]
    if len(columns) not in (2, 3):
        raise _needs(table, "node,x,y[,z]")
    return _by_node(table, nodes, _filled_numbers(table, columns))


def read_links(path: Path) -> list[tuple[str, str]]:
    """Two node names a row. Names recur down the table and across it, which tells them from a header."""
    table = read_table(path, ReadOptions(header=False))
    table = table.without(table.empty_rows())
    header, ends = _link_header(table)
    if len(ends) < 2:
        raise _needs(table, "from,to")
    links = []
    for row in range(header + 1, table.n_rows):
        link = ends[0].cell(row), ends[1].cell(row)
        if not all(link):
            raise table.error("a link needs a node at each end.", row)
        if "".join(link).strip("-"):
            links.append(link)
    if not links:
        raise table.error("the table has no rows of data.")
    return links


def _link_header(table: Table) -> tuple[int, list[Column]]:
    """The header's row, or -1, and the two columns of names."""
    varied = [column for column in table.columns if not column_names.says_aside(column.cell(0))]
    for row in range(min(table.n_rows, _MOST_ROWS_ABOVE)):
        said = [(set(words(column.cell(row))), column) for column in varied if _stands_once(table, column, row)]
        said = [(own, column) for own, column in said if len(own - {"node", "id", "name", "a", "b"}) <= 1]
        for one, other in _ENDS:
            firsts = [column for own, column in said if one in own]
            seconds = [column for own, column in said if other in own and column not in firsts[:1]]
            if firsts and seconds and not _in_series(table, firsts[0], row) and (one != other or not row):
                return row, [firsts[0], seconds[0]]
    unnamed_index = len(varied) > 2 and not varied[0].cell(0)
    ends = varied[unnamed_index:][:2]
    # A link that touches no other would leave its two nodes cut off, so such a first row is a header.
    is_header = table.n_rows > 1 and all(_stands_once(table, c, 0) and not _in_series(table, c, 0) for c in ends)
    return is_header - 1, ends


def _stands_once(table: Table, column: Column, row: int) -> bool:
    text = column.cell(row)
    return sum(int(other.counts[other.texts.index(text)]) for other in table.columns if text in other.texts) == 1


def _in_series(table: Table, column: Column, row: int) -> bool:
    """Whether it is a name like node-07 among others of its kind."""
    shape = outline(column.cell(row))
    others = (cell for other in range(table.n_rows) if other != row for cell in table.row(other))
    return "0" in shape and (table.n_rows == 1 or shape in map(outline, others))


def _node_table(path: Path) -> tuple[Table, Column, list[Column]]:
    table = read_table(path, ReadOptions())
    table = table.without(table.empty_rows())
    columns = [column for column in table.columns if column.name or not table.has_header]
    named = [column for column in columns if _NODE & set(words(column.name))]
    text = [column for column in table.columns if not column.is_numeric and not column_names.says_aside(column.name)]
    nodes = ([column for column in named if column in text] or named or text or table.columns)[0]
    return table, nodes, [column for column in columns if column is not nodes]


def _filled_numbers(table: Table, columns: Sequence[Column]) -> Array:
    numbers = read_numbers(table, columns)
    for row, place in np.argwhere(np.isnan(numbers))[:1].tolist():
        raise table.error("column {column} has no number.", row, column=columns[place])
    return numbers


def _by_node(table: Table, nodes: Column, numbers: Array) -> dict[str, tuple[float, ...]]:
    found: dict[str, tuple[float, ...]] = {}
    for row, values in enumerate(map(tuple, numbers.tolist())):
        name = nodes.cell(row)
        if not name:
            raise table.error("it names no node.", row)
        if found.setdefault(name, values) != values:
            raise table.error("node {node} appears again with other numbers. Keep one row.", row, node=quoted(name))
    return found


def _needs(table: Table, form: str) -> InputError:
    return table.error("it needs the columns {form}, and has {columns}.", form=Public(form), columns=table.columns)
