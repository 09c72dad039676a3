"""How a text file parts its cells, and which of its first lines are remarks, judged from those lines."""

import csv
import re
from collections import Counter
from pathlib import Path

from treevote.files.cells.cells import MISSING_MARKS, is_number
from treevote.files.cells.column_names import may_say_id
from treevote.files.cells.table import seldom_repeat

SPACES = " "
HEAD_LINES = 200
_NO_SEPARATOR = "\x1f"
# A line, which runs on over the line breaks inside a quoted cell.
_RECORD = re.compile(rb"""(?:(?<![^\n,;\t| ])"(?:[^"]++|"")*+"(?=[,;|\s])|[^\n"]++|")*+\n""")


def first_records(utf8: bytes) -> tuple[list[str], memoryview]:
    """The first rows as text, and all that follows them. `utf8` ends with a line break."""
    head, end = list[str](), 0
    while len(head) < HEAD_LINES and end < len(utf8):
        record = None if utf8.startswith((b"# ", b"##"), end) else _RECORD.match(utf8, end)
        start, end = end, record.end() if record else utf8.index(b"\n", end) + 1
        head.append(utf8[start : end - 1].decode())
    return head, memoryview(utf8)[end:]


def arrange(path: Path, head: list[str]) -> tuple[str, list[str | None]]:
    """The separator, and the lines to parse in place of `head`: None for one that is no part of the table."""
    declared = re.fullmatch(r'"?sep=(.)"?\W*', head[0])
    remarks = [line.startswith(("# ", "##", "```")) for line in head]
    remarks[0] |= bool(declared)
    body = [line for line, remark in zip(head, remarks, strict=True) if line.strip() and not remark]
    if not body:
        return _NO_SEPARATOR, []
    separator = declared[1] if declared else _separator(path, body)
    [(width, _)] = Counter(len(split(line, separator)) for line in reversed(body)).most_common(1)
    first = head.index(next(line for line in body if len(split(line, separator)) == width))
    lines: list[str | None] = list(head)
    for n, line in enumerate(head[:first]):
        cells = split(line.lstrip("# "), separator)
        could_name = n == first - 1 and any(cells) and (line.startswith('"') or not any(map(is_number, cells)))
        # Under a header that names its ids, one cell too many is more likely a decimal comma.
        overflows = separator == "," and not line.startswith('"') and any(map(may_say_id, cells[:1])) and width > 2
        if remarks[n] or line.startswith("#"):
            # NumPy writes its header as a comment.
            is_header = could_name and len(cells) == width and not re.search(r"[:=`]", line)
            lines[n] = line.lstrip("# ") if is_header else None
        elif could_name and len(cells) == width - 1 and split(head[first], separator)[-1] and not overflows:
            # R leaves the column of row names out of its header.
            lines[n] = f'""{separator}{line}'
        elif (separator == SPACES and not all(map(_is_value, cells))) or (not line.strip() and None in lines[:n]):
            lines[n] = None
    return separator, lines


def split(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == SPACES else line
    try:
        return list(map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
    except csv.Error:  # a field longer than the csv module allows
        return [line]


def _separator(path: Path, lines: list[str]) -> str:
    """The mark that splits most lines. Commas lose a tie, since they also stand in numbers and names."""
    parted = {
        mark: [
            row
            for row in (split(line, mark) for line in lines if mark in line)
            if len(row) > 1 and not row[0].endswith((",", ";"))
        ]
        for mark in "\t;|,"
    }
    best = max(parted, key=lambda mark: len(parted[mark]) + sum(any(row[1:]) for row in parted[mark]))
    if 2 * len(parted[best]) > len(lines):
        return best
    return SPACES if _spaces_separate(path, [split(line, SPACES) for line in lines]) else _NO_SEPARATOR


def _spaces_separate(path: Path, rows: list[list[str]]) -> bool:
    """Whether spaces part columns, and are not just inside labels such as "T cell"."""
    body = rows[len(rows) // 4 :]
    wide = [row for row in body if len(row) > 1]
    if 2 * len(wide) <= len(body):
        return False
    numbers = all(_is_value(cell) for row in wide[1:] or wide for cell in row)
    n_distinct = max(len({row[end] for row in rows if row}) for end in (0, -1))
    has_ids = seldom_repeat(n_distinct, n_distinct / len(rows))
    even = len({len(row) for row in rows}) == 1 and ".csv" not in path.name.lower()
    return numbers or has_ids or even


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell in MISSING_MARKS
