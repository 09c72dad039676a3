"""A node's clustering from a file of labels."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.files.cells.cells import is_fraction, label_of
from treevote.files.cells.column_names import may_say_id, words
from treevote.files.cells.options import ReadOptions
from treevote.node.sources.child_process import in_child
from treevote.node.sources.discretion import discreetly, header_of
from treevote.node.sources.source import sizes
from treevote.node.sources.watched_file import USUAL_PATIENCE, Patience, Watched
from treevote.protocol.job import SnapshotRequest

logger = logging.getLogger(__name__)

_AS_FOUND = ReadOptions()
_SAMPLE = 100
_INDEX = ("index", "idx")


class LabelFile:
    """A file with one clustering, read again when it has changed."""

    newest_ms: int | None = None

    def __init__(self, path: Path, reading: ReadOptions = _AS_FOUND, patience: Patience = USUAL_PATIENCE) -> None:
        self._path, self._reading = path, reading
        self._holding = Watched[Holding](path, patience)

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        return await self._holding.get(self._read, retry=True)

    async def check(self, fresh: bool = False) -> str:
        return f"{self._path.name}: {sizes(await self._holding.get(self._read))}"

    def describe(self) -> str:
        return f"labels in {self._path}"

    async def _read(self) -> Holding:
        work = partial(discreetly, partial(_read_labels, self._path, self._reading), self._path, self._reading)
        holding, notes = await in_child(work, f"Reading {self._path}")
        for note in notes:
            logger.warning("%s", note)
        return holding


def _read_labels(path: Path, reading: ReadOptions) -> tuple[Holding, Sequence[str]]:
    """Runs in the child process."""
    from treevote.files.inputs.ensemble import read_holding

    holding, notes = read_holding(path, reading)
    if reading.id_column is None and holding.ids is not None and _could_measure(holding.ids, path, reading):
        raise InputError(
            f"{path}: its ids would be numbers that could be measurements, and ids leave the node. "
            "Name their column with --id-column, or pass --id-column none."
        )
    return holding, notes


def _could_measure(ids: Ids, path: Path, reading: ReadOptions) -> bool:
    """Fractions could. So could whole numbers that do not count the rows, unless the header speaks of ids."""
    from treevote.files.logs.roles import says_id

    texts = [ids.at(n) for n in range(0, len(ids), 1 + len(ids) // _SAMPLE)]
    if any(map(is_fraction, texts)):
        return True
    numbers = [label for label in map(label_of, texts) if isinstance(label, int)]
    if len(numbers) < len(texts) or max(numbers) - min(numbers) < len(ids):
        return False
    names = header_of(path, reading)
    return all(names[:1]) and not any(
        says_id(name) or (may_say_id(name) and words(name)[-1] not in _INDEX) for name in names
    )
