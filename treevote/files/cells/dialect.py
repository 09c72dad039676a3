"""How a text file parts its cells, what its columns are called and where its rows start, from its first lines."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, count
from pathlib import Path

from treevote.errors import Message
from treevote.files.cells.cells import MISSING_MARKS, is_number
from treevote.files.cells.column_names import may_say_id, says_time
from treevote.files.cells.dates import is_clock, is_date
from treevote.files.cells.header import find_header
from treevote.files.cells.messages import refusal
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.position import SPACES, Dialect
from treevote.files.cells.records import keyed_dialect
from treevote.files.cells.table import WHAT_A_TABLE_IS, distinct_names, seldom_repeat
from treevote.limits import MAX_NODES

HEAD_LINES = 400
HEAD_BYTES = 1 << 22
REMARKS = ("# ", "##", "```")
# A line, which runs on over the line breaks inside a quoted cell.
RECORD = re.compile(rb"""(?:(?<![^\n,;\t| ])"(?:[^"]++|"")*+"(?=[,;|\s])|[^\n"]++|")*+\n""")

_MAX_COLUMNS = MAX_NODES + 100  # room for ids and remarks
_MAX_TRANSPOSED_COLUMNS = 250_000
_NO_SEPARATOR = "\x1f"
_LINES_COMPARED = 50
# How ARFF, CD-HIT's clusters, JSON and XML open.
_OTHER_FORMAT = re.compile(r"""@relation |>Cluster \d|\[?\s*\{\s*("[^"]*"\s*:|$)|<[?!]""", re.IGNORECASE)


def dialect_of(path: Path, utf8: bytes, reading: ReadOptions) -> tuple[Dialect, int, list[Message]]:
    """The dialect, the number of lines above the first row, and notes. `utf8` starts the file and ends a line."""
    if not (reading.header or reading.transpose) and (keyed := keyed_dialect(_first_lines(utf8))):
        return *keyed, []
    head = _first_records(utf8)
    if _OTHER_FORMAT.match(next((line for line in head if line and not line.startswith("%")), "")):
        raise refusal(path, "it is in another tool's format, and no plain table. {what}", what=WHAT_A_TABLE_IS)
    declared = re.fullmatch(r'"?sep=([\t !#-~])"?\W*', head[0]) if head else None
    body = [n for n, line in enumerate(head) if line.strip() and not line.startswith(REMARKS)][bool(declared) :]
    if not body:
        return Dialect(), utf8.count(b"\n"), []
    separator = declared[1] if declared else _separator(path, [head[n] for n in body])
    rows = _before_new_header({n: split(head[n], separator) for n in body})
    width = _common_widths([*rows.values()][-_LINES_COMPARED:])[0]
    if width > (limit := _MAX_TRANSPOSED_COLUMNS if reading.transpose else _MAX_COLUMNS):
        template = (
            "it has {width} columns, and the limit is {limit}. Is it transposed? "
            "It needs a row per object, or {--transpose}."
        )
        raise refusal(path, template, width=width, limit=limit)
    rows = _arranged(head, rows, separator, width)
    places, starts = sorted(rows), [0, *accumulate(line.count("\n") + 1 for line in head)]
    header = find_header(path, [rows[n] for n in places], [starts[n] + 1 for n in places], reading, separator)
    data = [rows[n] for n in places[header.start :]]
    widths = _common_widths(data) if data else []
    names = header.names + ("",) * (max(widths, default=0) - len(header.names))
    if header.is_timed and header.names and data:
        names = _spanning(names, len(header.names), next(row for row in data if len(row) == widths[0]))
    written = split(head[places[header.row]].lstrip("# "), separator) if header.may_recur else []
    has_remarks = header.is_timed and not any(row[0][:1] == "#" and len(row) == width for row in data[:_LINES_COMPARED])
    dialect = Dialect(separator, "UTF-8", distinct_names(names), tuple(widths), tuple(written), has_remarks)
    return dialect, starts[places[header.start - 1] + 1 if header.start else places[0]], header.notes


def split(line: str, separator: str) -> list[str]:
    """One line's cells, without their padding."""
    line = " ".join(line.split()) if separator == SPACES else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else None
    except csv.Error:  # a field longer than the csv module allows
        return [line]
    return list(map(str.strip, cells or line.split(separator)))


def _first_lines(utf8: bytes) -> list[str]:
    return [line.decode() for line in utf8[: utf8.find(b"\n", HEAD_BYTES) + 1 or None].split(b"\n", HEAD_LINES)[:-1]]


def _first_records(utf8: bytes) -> list[str]:
    """Remarks do not count towards `HEAD_LINES`, since some files open with hundreds."""
    head, end, n_rows = list[str](), 0, 0
    while n_rows < HEAD_LINES and end < len(utf8) and (end < HEAD_BYTES or n_rows < _LINES_COMPARED):
        is_remark = utf8.startswith((b"# ", b"##"), end)
        record = None if is_remark else RECORD.match(utf8, end)
        start, end = end, record.end() if record else utf8.index(b"\n", end) + 1
        head.append(utf8[start : end - 1].decode())
        n_rows += not is_remark or end > HEAD_BYTES
    return head


def _before_new_header(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """The rows down to a header that replaces an earlier one, since those below it have other columns."""
    above, headers = list[list[str]](), list[list[str]]()
    for n, cells in rows.items():
        if any(map(str.isdigit, cells)) or any(is_number(cell) or is_date(cell) for cell in cells):
            headers, above = [*headers, *above][:_LINES_COMPARED], []
        elif any(cells != old and next(filter(None, old)) in cells and replaces(cells, old) for old in headers):
            return {m: row for m, row in rows.items() if m < n}
        elif any(says_time(cell) or may_say_id(cell) for cell in cells[:10]):
            above.append(cells)
    return rows


def replaces(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Whether a line among the rows is a new header: it has only words, and some are the names of the old one."""
    shared = set(cells).intersection(header) - {""}
    is_alike = len(shared) > 1 or (any(map(says_time, shared)) and sum(map(bool, cells)) > 1)
    return is_alike and not any(is_number(cell) or is_date(cell) for cell in set(cells) - shared)


def _common_widths(rows: Sequence[Sequence[str]]) -> list[int]:
    """The commonest number of cells, and then any other that is too common to come from torn lines."""
    (usual, _), *others = Counter(map(len, reversed(rows))).most_common()
    return [usual, *(width for width, n in others if n >= max(3, len(rows) / 20))]


def _arranged(head: list[str], rows: dict[int, list[str]], separator: str, width: int) -> dict[int, list[str]]:
    """The rows in which to look for the header, by their places in `head`, with a cell for each column they name."""
    first = next(n for n, cells in rows.items() if len(cells) == width)
    below, rows = rows[first], dict(rows)
    for n, line in enumerate(head[:first]):
        cells = split(line.lstrip("# "), separator)
        names_time = any(map(says_time, cells))
        could_name = (n == first - 1 or names_time) and (line.startswith('"') or not any(map(is_number, cells)))
        if could_name and any(cells) and len(cells) < width and below[-1]:
            cells = _with_names_left_out(cells, below, is_bare_csv=separator == "," and not line.startswith('"'))
        if line.startswith(("#", *REMARKS)):
            rows.pop(n, None)
            if could_name and any(cells) and len(cells) == width and not re.search(r"[:=`]", line):
                rows[n] = [f"#{cells[0]}", *cells[1:]]  # NumPy writes its header as a remark
        elif separator == SPACES and len(cells) < width and not names_time and not all(map(_is_value, cells)):
            rows.pop(n, None)
        elif n in rows:
            rows[n] = cells
    if width == 1:
        # In a single column, an empty line is an object with no label, unless it follows a remark above the table.
        opens_bare = not any(map(str.strip, head[:first]))
        rows |= {n: [""] for n, line in enumerate(head) if not line.strip() and (n > first or opens_bare)}
    return rows


def _with_names_left_out(names: list[str], row: list[str], is_bare_csv: bool) -> list[str]:
    """A header that is shorter than the rows, with the name put in that its writer is known to leave out."""
    if says_time(names[0]) and is_date(row[0]):
        # Spaces part the cells, and the date from its clock too.
        return [names[0], "time", *names[1:]] if is_clock(row[1]) and not any(map(says_time, names[1:2])) else names
    # R leaves out its row names. But under a header that names the ids, a cell too many is more likely a decimal comma.
    overflows = is_bare_csv and may_say_id(names[0]) and len(row) > 2 and not is_date(row[1])
    return ["", *names] if len(names) == len(row) - 1 and not overflows else names


def _spanning(names: tuple[str, ...], n_written: int, row: list[str]) -> tuple[str, ...]:
    """A logger's last name heads all the readings that follow, and readings of one name are numbered."""
    n_filled = max(place for place, cell in enumerate(["", *row]) if cell or not place)
    spanned = [names[n_written - 1] if n_written <= n < n_filled else name for n, name in enumerate(names)]
    repeats, numbers = Counter(filter(None, spanned)), defaultdict[str, Iterator[int]](lambda: count(1))
    return tuple(f"{name} {next(numbers[name])}" if repeats[name] > 1 else name for name in spanned)


def _separator(path: Path, lines: list[str]) -> str:
    """The mark that splits most of the last lines. Commas lose a tie, since they also stand in numbers and names."""
    last = lines[-_LINES_COMPARED:]
    parted = {
        mark: [
            row
            for row in (split(line, mark) for line in last if mark in line)
            if len(row) > 1 and not row[0].endswith((",", ";"))
        ]
        for mark in "\t;|,"
    }
    best = max(parted, key=lambda mark: len(parted[mark]) + sum(any(row[1:]) for row in parted[mark]))
    if 2 * len(parted[best]) > len(last) or 2 * sum(best in line for line in lines) > len(lines) > len(last):
        return best
    return SPACES if _spaces_separate(path, [split(line, SPACES) for line in lines]) else _NO_SEPARATOR


def _spaces_separate(path: Path, rows: list[list[str]]) -> bool:
    """Whether spaces part columns, and are not just inside labels such as "T cell"."""
    body = rows[len(rows) // 4 :]
    wide = [row for row in body if len(row) > 1]
    if 2 * len(wide) <= len(body):
        return False
    numbers = all(_is_value(cell) for row in (wide[1:] or wide)[-_LINES_COMPARED:] for cell in row[:100])
    n_distinct = max(len({row[end] for row in rows if row}) for end in (0, -1))
    has_ids = seldom_repeat(n_distinct, n_distinct / len(rows))
    even = len({len(row) for row in rows}) == 1 and ".csv" not in path.name.lower()
    return numbers or has_ids or even or is_date(" ".join(wide[-1]))


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell in MISSING_MARKS or is_date(cell) or is_clock(cell)
