"""Where reading stands in a text file. These are plain values, which a daemon can keep and store."""

from dataclasses import dataclass

MAX_RECORD_BYTES = 1 << 16
MAX_DEPTH = 8
MAX_KEYS = 1_000

SPACES = " "


@dataclass(frozen=True)
class Dialect:
    """How a file's lines part into cells."""

    separator: str = ","
    encoding: str = "UTF-8"
    names: tuple[str, ...] = ()  # the header in force: one for each column, and empty where it has no name
    widths: tuple[int, ...] = ()  # the numbers of cells that are common in its rows
    header: tuple[str, ...] = ()  # as it is written, if a later line like it could only be a header too
    has_remarks: bool = False  # no row starts with #
    is_keyed: bool = False  # each line names its own cells
    tags: tuple[str, ...] = ()  # the columns that, by the file's format, say whose readings a row holds


@dataclass(frozen=True)
class Position:
    """Line number `line` starts at `offset`, which counts bytes after decompression."""

    dialect: Dialect
    offset: int = 0
    line: int = 1
