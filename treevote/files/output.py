"""Results as files. A file appears whole or not at all, and never in place of an input or of a user's own file."""

import csv
import gzip
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.ensemble.voting.tally import SparseTally
from treevote.errors import InputError, Option, RunError
from treevote.files.atomic_write import atomic_write, draft_of
from treevote.files.cells.cells import guard
from treevote.files.cells.opening import is_compressed, opened
from treevote.files.cells.suffixes import is_text, suffix_of
from treevote.protocol.outcome import Outcome
from treevote.protocol.timeline import Timeline

_BLOCK_CELLS = 500_000
_STEPS = 10_000
_HEAD_BYTES = 1 << 18
# How --out, --memberships and a timeline begin, with commas between the cells. Label files may have the same header
# as memberships, but no shares under it.
_OWN_TABLE = re.compile(
    r"id,cluster,(confidence(,name)?|name,confidence,voters)(\n|$)|id(,cluster_\d+)+\n(.*,\n)*.*,[01]\.\d+\n"
)
_OWN_PAGE = re.compile(r'<!doctype html>.{0,2000}?(content="treevote|<title>[^<]*treevote)', re.IGNORECASE | re.DOTALL)


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None], *, force: bool = False) -> None:
    """Refuse, before the work starts, a path that cannot be written or would cost the user a file."""
    taken = {_identity(path): f"the input {path}" for path in inputs if path is not None}
    for path in (path for path in outputs if path is not None):
        try:
            with suppress(FileNotFoundError):
                path.stat()  # the tests below take a name that is too long for one that is free
            if _is_stream(path):
                continue
            if (identity := _identity(path)) in taken:
                raise InputError(f"{path}: writing it would replace {taken[identity]}. Choose another path.")
            taken[identity] = "another output"
            if path.is_dir():
                raise InputError(f"{path} is a folder. Name a file in it.")
            is_packed_otherwise = is_compressed(path) and path.suffix.lower() != ".gz"
            if is_packed_otherwise or not (is_text(path) or suffix_of(path) == ".html"):
                suffix = path.suffix if is_packed_otherwise else suffix_of(path)
                raise InputError(f"{path}: treevote does not write {suffix} files. Results are .csv, .tsv or .gz.")
            if path.exists() and not os.access(path, os.W_OK):
                raise InputError(f"{path}: it is read-only.")
            if not force and path.exists() and not _is_replaceable(path):
                raise InputError(
                    "{path} exists and is no earlier output of treevote, so writing it would lose what it holds. "
                    "Choose another path, or pass {force} to replace it.",
                    path=path,
                    force=Option("force", True),
                )
            probe = draft_of(path.resolve())
            probe.touch(exist_ok=False)
            probe.unlink()
        except FileNotFoundError:
            raise InputError(f"{path}: the folder {path.parent} does not exist.") from None
        except OSError as error:
            raise InputError(f"{path}: it cannot be written ({error.strerror}).") from None


def check_unnamed(path: Path) -> None:
    """Refuse to replace an earlier output that names a cluster, for a result that can have no names."""
    if not path.is_file() or _is_stream(path):
        return
    with opened(path) as file, suppress(csv.Error):
        lines = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
        header = lines.readline(_HEAD_BYTES)
        rows = csv.reader(chain([header], lines), delimiter=max(",;\t", key=header.count))
        if "name" in (keys := next(rows, [])):
            # A timeline calls a window that has no cluster unfamiliar.
            cells = (dict(zip(keys, row, strict=False)) for row in rows)
            if any(row.get("cluster") and row.get("name", "").strip() for row in cells):
                raise InputError(
                    f"{path} has names for its clusters, which writing it would lose. "
                    f"To keep them, pass --align-to {path} --out {path}. To drop them, pass --force."
                )


def write_atomically(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Text is written as UTF-8, and a name that ends in .gz is compressed. A file keeps its permissions."""
    try:
        if _is_stream(path):
            # Standard output may be a file that the shell opened for appending.
            with path.open("ab") as stream:
                _fill(stream, path, content)
            return
        with atomic_write(path) as file:
            _fill(file, path, content)
    except OSError as error:
        raise RunError(f"{path}: it cannot be written ({error.strerror}).") from None


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Any table. Text is guarded against spreadsheets, and None is an empty cell."""
    mark = _separator(path)
    cells = (
        ["" if cell is None else _cell(cell, mark) if isinstance(cell, str) else str(cell) for cell in row]
        for row in chain([header], rows)
    )
    write_atomically(path, (mark.join(row) + "\n" for row in cells))


def write_labels(path: Path, outcome: Outcome, order: Array | None = None) -> None:
    """`id,cluster,confidence`, and `name` once a cluster has one. `order` lists the objects' positions, by row."""
    _write_clusters(path, outcome.ids, outcome.labels, order, outcome.confidence, outcome.names)


def write_timeline(path: Path, timeline: Timeline) -> None:
    """`id,cluster,name,confidence,voters`. An unfamiliar window has no cluster, and says so in place of a name."""
    rows = ([each.id, each.cluster, each.title, each.confidence, each.voters] for each in timeline)
    write_rows(path, ["id", "cluster", "name", "confidence", "voters"], rows)


def write_consensus(path: Path, ids: Ids | None, labels: Array) -> None:
    """`id,cluster`: what a node is told. `labels` holds cluster numbers, or -1."""
    _write_clusters(path, ids, labels, None, None, {})


def write_memberships(path: Path, outcome: Outcome, order: Array | None = None) -> None:
    """`id`, then each cluster's share of the votes. Only a block of the table is ever in memory."""
    mark, tally = _separator(path), outcome.tally
    starts = np.cumsum(tally.lengths, dtype=np.int64) - tally.lengths
    # Shares have four decimals, so each is looked up and not formatted. NULs pad them to one width.
    spelling = np.array([*(f"{mark}{step / _STEPS}" for step in range(_STEPS + 1)), mark, "\n"], "S8").view(np.uint64)

    def tails(block: Array) -> list[str]:
        lengths = tally.lengths[block].astype(np.int64)
        cells = np.arange(lengths.sum()) + np.repeat(starts[block] - (np.cumsum(lengths) - lengths), lengths)
        part = SparseTally(tally.n_clusters, tally.lengths[block], tally.columns[cells], tally.votes[cells])
        shares = msgspec.structs.replace(outcome, labels=outcome.labels[block], tally=part).memberships()
        steps = np.full((len(block), shares.shape[1] + 1), _STEPS + 2)
        steps[:, :-1] = _steps(shares)
        steps[outcome.labels[block] < 0, :-1] = _STEPS + 1
        return spelling[steps].tobytes().translate(None, b"\0").decode().splitlines(keepends=True)

    header = [f"cluster_{number}" for number in outcome.clusters]
    write_atomically(path, _lines(mark, header, outcome.ids, len(outcome.labels), order, tails))


def _write_clusters(
    path: Path, ids: Ids | None, labels: Array, order: Array | None, confidence: Array | None, names: Mapping[int, str]
) -> None:
    mark = _separator(path)
    steps = 0 if confidence is None else _steps(np.nan_to_num(confidence)[:, None])[:, 0]
    # Few rows differ in more than their id, so each such ending is spelt once.
    distinct, codes = np.unique(labels.astype(np.int64) * (_STEPS + 1) + steps, return_inverse=True)
    header = ["cluster", *["confidence"] * (confidence is not None), *["name"] * bool(names)]
    endings = []
    for number, step in (divmod(each, _STEPS + 1) for each in distinct.tolist()):
        cells = [str(number), str(step / _STEPS), _cell(names.get(number, ""), mark)] if number >= 0 else [""] * 3
        endings.append(mark.join(["", *cells[: len(header)]]) + "\n")
    spelling = np.array(endings, object)
    write_atomically(path, _lines(mark, header, ids, len(labels), order, lambda block: spelling[codes[block]].tolist()))


def _lines(
    mark: str,
    header: Sequence[str],
    ids: Ids | None,
    n_objects: int,
    order: Array | None,
    tails: Callable[[Array], list[str]],
) -> Iterator[str]:
    """The table in blocks. `tails` gives what follows the id on the lines of the objects at these positions."""
    texts = list(map(str, range(n_objects))) if ids is None else ids.texts()
    if ids is not None and _needs_care(texts, mark):
        texts = [_cell(text, mark) for text in texts]
    cells, positions = np.array(texts, object), np.arange(n_objects) if order is None else order
    size = max(1, _BLOCK_CELLS // len(header))
    yield mark.join(["id", *header]) + "\n"
    for block in (positions[start : start + size] for start in range(0, len(positions), size)):
        parts = [""] * (2 * len(block))
        parts[::2], parts[1::2] = cells[block].tolist(), tails(block)
        yield "".join(parts)


def _needs_care(texts: list[str], mark: str) -> bool:
    joined = "\0" + "\0".join(texts)
    return any(each in joined for each in f'{mark}"\r\n') or re.search(r"\x00[-=+@\t']", joined) is not None


def _cell(text: str, mark: str) -> str:
    text = guard(text)
    return '"' + text.replace('"', '""') + '"' if any(each in text for each in f'{mark}"\r\n') else text


def _steps(shares: Array) -> Array:
    """Shares in whole steps. Rounding the running sum keeps each row's total."""
    edges = np.rint(np.cumsum(shares, axis=1) * _STEPS).astype(np.int32)
    edges[:, 1:] -= edges[:, :-1].copy()
    return edges


def _separator(path: Path) -> str:
    return "\t" if ".tsv" in (suffix.lower() for suffix in path.suffixes[-2:]) else ","


def _is_replaceable(path: Path) -> bool:
    """Whether it is empty, or begins as treevote's own outputs do. One with a column added holds a user's work."""
    try:
        with opened(path) as file:
            head = file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
    except InputError:
        return False
    # A spreadsheet may have saved it again, with quotes, semicolons and other line ends.
    plain = head.translate(str.maketrans(";\t", ",,", '"\r'))
    return not head or bool(_OWN_TABLE.match(plain) or _OWN_PAGE.match(head.lstrip()))


def _fill(file: BinaryIO, path: Path, content: str | bytes | Iterable[str]) -> None:
    packed = path.suffix.lower() == ".gz"
    with gzip.GzipFile("", "wb", 6, file, mtime=0) if packed else nullcontext(file) as sink:
        for part in [content] if isinstance(content, str | bytes) else content:
            sink.write(part if isinstance(part, bytes) else part.encode())


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, must be written to and never replaced."""
    return path.is_fifo() or path.is_char_device() or path.parent in (Path("/dev"), Path("/dev/fd"))


def _identity(path: Path) -> tuple[int, int] | str:
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
