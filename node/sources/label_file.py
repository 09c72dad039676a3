"""A node's clustering from a file of labels."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from treevote.ensemble.holdings import Holding
from treevote.errors import InputError
from treevote.files.tables.cells import is_fraction
from treevote.files.tables.options import ReadOptions
from treevote.node.sources.child_process import in_child
from treevote.node.sources.discretion import discreetly
from treevote.node.sources.source import sizes
from treevote.node.sources.watched_file import USUAL_PATIENCE, Patience, Watched
from treevote.protocol.job import SnapshotRequest

logger = logging.getLogger(__name__)

_AS_FOUND = ReadOptions()
_SAMPLE = 100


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
    ids = holding.ids if reading.id_column is None else None
    if ids is not None and any(is_fraction(ids.at(n)) for n in range(0, len(ids), 1 + len(ids) // _SAMPLE)):
        raise InputError(
            f"{path}: its ids would be fractions, which could be measurements, and ids leave the node. "
            "Name their column with --id-column, or pass --id-column none."
        )
    return holding, notes
