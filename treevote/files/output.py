"""Results as files. A file appears whole or not at all, and never in place of an input."""

import csv
import gzip
import io
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.ids import Ids
from treevote.errors import InputError, RunError
from treevote.files.tables.cells import guard
from treevote.protocol.outcome import Outcome

_NOT_TEXT = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq", ".npy", ".bz2", ".xz", ".zip"}
_BLOCK_CELLS = 500_000
_STEPS = 10_000


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before the work starts, a path that cannot be written or would cost the user a file."""
    taken = {_identity(path): f"the input {path}" for path in inputs if path is not None}
    for path in (path for path in outputs if path is not None):
        try:
            if _is_stream(path):
                continue
            if (identity := _identity(path)) in taken:
                raise InputError(f"{path}: writing it would replace {taken[identity]}. Choose another path.")
            taken[identity] = "another output"
            if path.is_dir():
                raise InputError(f"{path} is a folder. Name a file in it.")
            if path.suffix.lower() in _NOT_TEXT:
                raise InputError(f"{path}: treevote does not write {path.suffix} files. Results are .csv, .tsv or .gz.")
            if path.exists() and not os.access(path, os.W_OK):
                raise InputError(f"{path}: it is read-only.")
            probe = _draft_of(path.resolve())
            probe.touch(exist_ok=False)
            probe.unlink()
        except FileNotFoundError:
            raise InputError(f"{path}: the folder {path.parent} does not exist.") from None
        except OSError as error:
            raise InputError(f"{path}: it cannot be written ({error.strerror}).") from None


def write_atomically(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Text is written as UTF-8, and a name that ends in .gz is compressed. A file keeps its permissions."""
    try:
        if _is_stream(path):
            # Standard output may be a file that the shell opened for appending.
            with path.open("ab") as stream:
                _fill(stream, path, content)
            return
        target = path.resolve()
        draft = _draft_of(target)
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                _fill(file, path, content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(f"{path}: it cannot be written ({error.strerror}).") from None


def write_labels(path: Path, outcome: Outcome, order: Array | None = None) -> None:
    """`id,cluster,confidence`. `order` lists the objects' positions as they should be written."""
    _write_table(path, ["cluster", "confidence"], outcome.ids, outcome.labels, outcome.confidence()[:, None], order)


def write_memberships(path: Path, outcome: Outcome, order: Array | None = None) -> None:
    """`id`, then each cluster's share of the votes."""
    shares = outcome.memberships()
    shares[outcome.labels < 0] = np.nan
    _write_table(path, [f"cluster_{number}" for number in outcome.clusters], outcome.ids, None, shares, order)


def write_consensus(path: Path, ids: Ids | None, labels: Array) -> None:
    """`id,cluster`: what a node is told. `labels` holds cluster numbers, or -1."""
    _write_table(path, ["cluster"], ids, labels, np.empty((len(labels), 0)), None)


def _write_table(
    path: Path, header: Sequence[str], ids: Ids | None, labels: Array | None, shares: Array, order: Array | None
) -> None:
    names = np.arange(len(shares)) if ids is None else np.array(list(map(guard, ids.texts())), object)
    positions = np.arange(len(shares)) if order is None else order
    # Shares have four decimals, so each is looked up and not formatted.
    spelling = np.array([*(str(step / _STEPS) for step in range(_STEPS + 1)), ""], object)
    size = max(1, _BLOCK_CELLS // len(header))

    def blocks() -> Iterator[str]:
        yield _lines(path, [["id", *header]])
        for block in (positions[start : start + size] for start in range(0, len(positions), size)):
            columns = [names[block].tolist()]
            if labels is not None:
                columns.append([None if label < 0 else label for label in labels[block].tolist()])
            columns += spelling[_steps(shares[block])].T.tolist()
            yield _lines(path, zip(*columns, strict=True))

    write_atomically(path, blocks())


def _steps(shares: Array) -> Array:
    """Shares in whole steps, and -1 for NaN. Rounding the running sum keeps each row's total."""
    edges = np.rint(np.cumsum(shares, axis=1) * _STEPS)
    return np.nan_to_num(np.diff(edges, axis=1, prepend=0), nan=-1).astype(np.int64)


def _lines(path: Path, rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    tabs = ".tsv" in (suffix.lower() for suffix in path.suffixes[-2:])
    csv.writer(text, delimiter="\t" if tabs else ",", lineterminator="\n").writerows(rows)
    return text.getvalue()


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


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
