"""A log that grows in virtual time, of a thing that keeps changing between three states."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Holding
from treevote.ensemble.windows import window_ids
from treevote.protocol.job import SnapshotRequest
from treevote.views.features import Features
from treevote.views.holding import holding_of

N_STATES = 3
COLUMNS = ["x", "y"]

_LEARNT_WINDOWS = 60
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

    def values(self, numbers: Sequence[int]) -> tuple[Array, Array]:
        """The numbers of those windows that the node saw, and their values."""
        seen = {number: row for number in numbers if (row := _reading(self.name, number, self.noise)) is not None}
        values = [row + 100 * (number in self.strange) for number, row in seen.items()]
        return np.array(list(seen), np.int64), np.reshape(values, (-1, len(COLUMNS)))

    async def windows(self, window_ms: int, first: int, recipe: bytes | None = None) -> Any:
        stop = self._first_open(window_ms)
        if recipe is None:
            return *self.values(range(first, stop)), COLUMNS, stop
        return self.features(range(first, stop), window_ms), stop

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        assert request.period is not None
        window_ms, since_ms, until_ms = request.period.window_ms, request.period.since_ms, request.period.until_ms
        stop = self._first_open(window_ms)
        if until_ms is not None:
            stop = min(stop, until_ms // window_ms)
        first = stop - _LEARNT_WINDOWS if since_ms is None else -(-since_ms // window_ms)
        return holding_of(self.features(range(first, stop), window_ms), "kmeans", None, request)

    def features(self, numbers: Sequence[int], window_ms: int) -> Features:
        seen, values = self.values(numbers)
        return replace(Features.of_array(values, window_ids(seen, window_ms), COLUMNS), window_ms=window_ms)

    async def check(self, fresh: bool = False) -> str:
        self.newest_ms = int(1000 * (self.now_s() - self.lag_s))
        return self.describe()

    def describe(self) -> str:
        return "a made-up log"

    def _first_open(self, window_ms: int) -> int:
        return int(1000 * (self.now_s() - self.lag_s)) // window_ms


@lru_cache(maxsize=10_000)
def _reading(name: str, number: int, noise: float) -> Array | None:
    chance = random.Random(f"{name}/{number}")
    if chance.random() < 0.05:
        return None
    return _LEVELS[true_state(number)] + [chance.gauss(0, noise) for _ in COLUMNS]
