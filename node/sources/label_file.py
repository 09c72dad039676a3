"""A node's clustering from a file of labels."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from treevote.ensemble.holdings import Holding
from treevote.files.cells.options import ReadOptions
from treevote.node.sources.child_process import in_child
from treevote.node.sources.discretion import Discretion
from treevote.node.sources.source import sizes
from treevote.node.sources.watched_file import USUAL_PATIENCE, Patience, Watched
from treevote.protocol.job import SnapshotRequest

logger = logging.getLogger(__name__)

_AS_FOUND = ReadOptions()


class LabelFile:
    """A file with one clustering, read again when it has changed."""

    newest_ms: int | None = None

    def __init__(self, path: Path, reading: ReadOptions = _AS_FOUND, patience: Patience = USUAL_PATIENCE) -> None:
        self._path, self._reading = path, replace(reading, ids_leave=True)
        self._discretion = Discretion()
        self._holding = Watched[Holding](path, patience)

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        with self._discretion:
            return await self._holding.get(self._read, retry=True)

    async def check(self, fresh: bool = False) -> str:
        with self._discretion:
            return f"{self._path.name}: {sizes(await self._holding.get(self._read))}"

    def describe(self) -> str:
        return f"labels in {self._path}"

    async def _read(self) -> Holding:
        holding, notes = await in_child(partial(_read_labels, self._path, self._reading), f"Reading {self._path}")
        for note in notes:
            logger.warning("%s", note)
        return holding


def _read_labels(path: Path, reading: ReadOptions) -> tuple[Holding, Sequence[object]]:
    """Runs in the child process."""
    from treevote.files.inputs.ensemble import read_holding

    return read_holding(path, reading)
