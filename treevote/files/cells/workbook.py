"""The one sheet of a workbook that holds its table, as a grid of cells."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import numpy as np

from treevote.errors import Public
from treevote.files.cells.messages import refusal
from treevote.files.cells.table import Table
from treevote.files.cells.typed import column_of
from treevote.limits import check_memory
from treevote.phrases import listed, quoted

_Rows = list[list[Any]]


def read_sheet(path: Path, data: bytes, wanted: str | None) -> Table:
    with warnings.catch_warnings():
        # Merged cells play no part here, and only the newest python-calamine has the option that says so.
        warnings.filterwarnings("ignore", "The default load_merged_cells", DeprecationWarning)
        sheets = _sheets(path, data, wanted)
    if not sheets:
        raise refusal(path, "the workbook is empty, or its sheets are hidden. {--sheet} reads a hidden one.")
    if wanted is not None:
        chosen = [name for name in sheets if name.casefold() == wanted.casefold()]
    else:
        chosen = [name for name, rows in sheets.items() if not _is_prose(rows)] or list(sheets)
    if len(chosen) != 1:
        names = Public(listed(map(quoted, sheets)))
        raise refusal(path, "it has the sheets {names}. Choose one of them with {--sheet}.", names=names)
    rows = sheets[chosen[0]]
    columns = [column_of(place, _alike(cells)) for place, cells in enumerate(zip(*rows, strict=True), 1)]
    first = next(number for number, row in enumerate(rows) if _is_filled(row))
    return Table(path, columns, np.arange(1, len(rows) + 1)).without(np.arange(first))


def _sheets(path: Path, data: bytes, wanted: str | None) -> dict[str, _Rows]:
    """The sheets that hold anything. A hidden one counts only when it is asked for."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets = {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for about in book.sheets_metadata:
            is_wanted = wanted is not None and about.name.casefold() == wanted.casefold()
            if about.typ == SheetTypeEnum.WorkSheet and (is_wanted or about.visible == SheetVisibleEnum.Visible):
                sheet = book.get_sheet_by_name(about.name)
                check_memory(100 * sheet.total_height * sheet.total_width, f"Reading {path}")
                sheets[about.name] = _rows(path, sheet)
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise refusal(path, "a sheet spans too many cells. Clear any stray cell far from its table.") from None
        raise refusal(path, "it is not a whole, unlocked workbook ({error}).", error=error) from None
    return {name: rows for name, rows in sheets.items() if any(map(_is_filled, rows))}


def _rows(path: Path, sheet: Any) -> _Rows:
    try:
        with _no_standard_error():
            return sheet.to_python(skip_empty_area=False)
    except BaseException as error:
        # A panic in Rust arrives as a BaseException of a class that cannot be imported.
        if not isinstance(error, ValueError | OverflowError) and type(error).__name__ != "PanicException":
            raise
        template = (
            "a cell of sheet {name} is formatted as a date or time, and its number is none. "
            "Format that column as General, or save the sheet as CSV."
        )
        raise refusal(path, template, name=Public(quoted(sheet.name))) from None


@contextmanager
def _no_standard_error() -> Iterator[None]:
    """Rust prints a panic, and perhaps its stack, before Python hears of it."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _is_filled(row: list[Any]) -> bool:
    return any(str(cell).strip() for cell in row)


def _alike(cells: tuple[Any, ...]) -> list[Any]:
    """Among times, midnight arrives as a bare date."""
    if datetime not in set(map(type, cells)):
        return list(cells)
    return [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]


def _is_prose(rows: _Rows) -> bool:
    """Whether it is a sheet of notes: a few lines of text, none repeated."""
    cells = [row[0] for row in rows[:50] if row[0] != ""]
    return len(rows[0]) == 1 and all(isinstance(cell, str) for cell in cells) and len(set(cells)) == len(cells)
