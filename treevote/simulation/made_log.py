"""Logs that grow in virtual time, of a thing that keeps changing between three states: in memory, or in a file."""

import asyncio
import gzip
import itertools
import os
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Holding
from treevote.ensemble.windows import window_ids
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.node.sources.feature_file import FeatureFile
from treevote.protocol.job import Period, SnapshotRequest
from treevote.protocol.timeline import time_text
from treevote.simulation.network import Machine
from treevote.views.features import Features
from treevote.views.holding import holding_of

N_STATES = 3
COLUMNS = ["x", "y"]
WINDOW_MS = 10_000  # in which a file's states change

Rotation = Literal["copytruncate", "rename", "compress"]

_LEARNT_WINDOWS = 60
_ROW_MS = WINDOW_MS // 4
_HEADER = f"time,{','.join(COLUMNS)}\n"
_LEVELS = np.array([[0.0, 0.0], [3.0, 0.0], [0.0, 3.0]])


def true_state(number: int) -> int:
    return number // 4 % N_STATES


@dataclass
class MadeLog:
    """The node's logger goes on whatever befalls its daemon. Each window is closed `lag_s` after its end.

    The node misses one window in twenty, and sees something quite new in those of `strange`.
    """

    name: str
    now_s: Callable[[], float]
    lag_s: float = 0.0
    noise: float = 1.0
    strange: range = range(0)
    newest_ms: int | None = None
    pauses_s: list[tuple[float, float]] = field(default_factory=list)  # when the logger stopped, and started again

    def values(self, numbers: Sequence[int]) -> tuple[Array, Array]:
        """The numbers of those windows that the node saw, and their values."""
        seen = {number: row for number in numbers if (row := _reading(self.name, number, self.noise)) is not None}
        values = [row + 100 * (number in self.strange) for number, row in seen.items()]
        return np.array(list(seen), np.int64), np.reshape(values, (-1, len(COLUMNS)))

    async def windows(self, window_ms: int, first: int, recipe: bytes) -> tuple[Features, int]:
        stop = self._first_open(window_ms)
        return self.features(range(first, stop), window_ms) if first < stop else _no_windows(window_ms), stop

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        assert request.period is not None
        window_ms, since_ms, until_ms = request.period.window_ms, request.period.since_ms, request.period.until_ms
        stop = self._first_open(window_ms)
        if until_ms is not None:
            stop = min(stop, until_ms // window_ms)
        first = stop - _LEARNT_WINDOWS if since_ms is None else -(-since_ms // window_ms)
        return holding_of(self.features(range(first, stop), window_ms), "kmeans", None, request)

    def features(self, numbers: Sequence[int], window_ms: int) -> Features:
        return _features(*self.values([n for n in numbers if not _is_paused(self.pauses_s, n * window_ms)]), window_ms)

    def without_faults(self, numbers: range, window_ms: int, recipe: bytes) -> Features:
        return self.features(numbers, window_ms)

    async def check(self, fresh: bool = False) -> str:
        self.newest_ms = int(1000 * (self.now_s() - self.lag_s))
        return self.describe()

    def describe(self) -> str:
        return "a made-up log"

    def _first_open(self, window_ms: int) -> int:
        return int(1000 * (self.now_s() - self.lag_s)) // window_ms


class WrittenLog(FeatureFile):
    """A file that its node follows as it would any other. Its logger also keeps a copy, which no fault touches."""

    def __init__(self, name: str, now_s: Callable[[], float], lag_s: float, folder: Path) -> None:
        folder.mkdir()
        self.name, self.now_s, self.lag_s = name, now_s, lag_s
        self.pauses_s: list[tuple[float, float]] = []
        self._file, self._copy = folder / "log.csv", folder / "copy.csv"
        self._rotations = itertools.count(1)
        for path in (self._file, self._copy):
            self._append(path, _HEADER)
        super().__init__(self._file, algorithm="kmeans", in_process=True)

    async def keep_writing(self, machines: Mapping[str, Machine]) -> None:
        """Each row is written `lag_s` after its time, and is dated by its machine's clock."""
        for at_ms in itertools.count(1000 * int(self.now_s()) - _LEARNT_WINDOWS * WINDOW_MS, _ROW_MS):
            if (wait_s := at_ms / 1000 + self.lag_s - self.now_s()) > 0:
                await asyncio.sleep(wait_s)
            if not _is_paused(self.pauses_s, at_ms):
                self._append(self._copy, self._row(at_ms, 0))
                self._append(self._file, self._row(at_ms, machines[self.name].clock_offset_s))

    def misdate(self, offset_s: float) -> None:
        """Add ten rows that are so far from now."""
        now_ms = 1000 * int(self.now_s())
        self._append(self._file, "".join(self._row(now_ms + n * _ROW_MS, offset_s) for n in range(10)))

    def rotate(self, how: Rotation) -> None:
        """As logrotate does. After `copytruncate` the logger writes no new header."""
        old, rows = Path(f"{self._file}.{next(self._rotations)}"), self._file.read_bytes()
        if how == "copytruncate":
            self._append(old, rows.decode())
            os.truncate(self._file, 0)
            return
        self._file.rename(old)
        self._append(self._file, _HEADER)
        if how == "compress":
            old = old.rename(f"{old}.gz")
            old.write_bytes(gzip.compress(rows))
            self._append(old, "")

    def without_faults(self, numbers: range, window_ms: int, recipe: bytes) -> Features:
        return read_view(self._copy, ReadOptions(), LogOptions(), Period(window_ms, numbers.start * window_ms), recipe)

    def _row(self, at_ms: int, offset_s: float) -> str:
        chance = random.Random(f"{self.name}/{at_ms}")
        cells = (f"{level + chance.gauss(0, 1.5):.3f}" for level in _LEVELS[true_state(at_ms // WINDOW_MS)])
        return f"{time_text(at_ms + round(1000 * offset_s), 'milliseconds')},{','.join(cells)}\n"

    def _append(self, path: Path, text: str) -> None:
        with path.open("a") as file:
            file.write(text)
        os.utime(path, (self.now_s(), self.now_s()))


def _is_paused(pauses_s: Sequence[tuple[float, float]], at_ms: int) -> bool:
    return any(since_s < at_ms / 1000 < until_s for since_s, until_s in pauses_s)


def _features(numbers: Array, values: Array, window_ms: int) -> Features:
    return replace(Features.of_array(values, window_ids(numbers, window_ms), COLUMNS), window_ms=window_ms)


@cache
def _no_windows(window_ms: int) -> Features:
    return _features(np.zeros(0, np.int64), np.zeros((0, len(COLUMNS))), window_ms)


@lru_cache(maxsize=10_000)
def _reading(name: str, number: int, noise: float) -> Array | None:
    chance = random.Random(f"{name}/{number}")
    if chance.random() < 0.05:
        return None
    return _LEVELS[true_state(number)] + [chance.gauss(0, noise) for _ in COLUMNS]
