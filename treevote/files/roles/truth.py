"""Which file and column `--truth`, `--consensus` or `--examples` means: COLUMN, FILE or FILE:COLUMN."""

import os
from dataclasses import replace
from pathlib import Path

from treevote.files.cells.options import ReadOptions


def file_and_column(spec: Path | str) -> tuple[Path, str | None]:
    spec = str(spec)
    for cut in (place for place, letter in enumerate(spec) if letter == ":"):
        if os.path.isfile(spec[:cut]) and not os.path.exists(spec):  # noqa: PTH110, PTH113 (these never raise)
            return Path(spec[:cut]), spec[cut + 1 :]
    return Path(spec), None


def file_of(spec: Path | str) -> Path:
    return file_and_column(spec)[0]


def is_same_file(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def truth_column(spec: str | None, path: Path) -> str | None:
    """The column of this input that the spec may mean."""
    if not spec:
        return None
    file, column = file_and_column(spec)
    if column is not None:
        return column if is_same_file(file, path) else None
    return None if os.path.isfile(spec) else spec  # noqa: PTH113


def for_input(reading: ReadOptions, path: Path) -> ReadOptions:
    """The options for one input, in which the truth and the examples are the columns of it that they may mean."""
    return replace(reading, truth=truth_column(reading.truth, path), examples=truth_column(reading.examples, path))
