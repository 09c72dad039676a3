"""A node's clusterings from its measurements: a table, a log, or an array in memory."""

import ctypes
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.ensemble.windows import window_ids
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.cursor import Cursor, NoTimeError, is_pattern, versions_of
from treevote.files.logs.options import LogOptions
from treevote.node.sources.child_process import in_child
from treevote.node.sources.discretion import discreetly, titled
from treevote.node.sources.followed_log import FollowedLog
from treevote.node.sources.watched_file import USUAL_PATIENCE, Patience, Watched, is_held
from treevote.phrases import counted, listed
from treevote.protocol.job import SnapshotRequest
from treevote.views import holding_of
from treevote.views.clusterers import Algorithm
from treevote.views.features import Features
from treevote.wire.threads import in_thread

T = TypeVar("T")

logger = logging.getLogger(__name__)

_AS_FOUND, _TIME_AS_FOUND = ReadOptions(), LogOptions()


@dataclass(frozen=True)
class _Clusterer:
    path: Path
    algorithm: Algorithm
    n_clusters: int | None
    share_means: bool

    def __call__(self, features: Features, request: SnapshotRequest) -> Holding:
        try:
            return holding_of(features, self.algorithm, self.n_clusters, request, self.share_means)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None


class FeatureFile:
    """A table, read once it stands still, or a log, read as it grows. Child processes read and cluster them."""

    def __init__(
        self,
        path: Path,
        reading: ReadOptions = _AS_FOUND,
        algorithm: Algorithm | str = Algorithm.AUTO,
        n_clusters: int | None = None,
        patience: Patience = USUAL_PATIENCE,
        *,
        log: LogOptions = _TIME_AS_FOUND,
        share_means: bool = False,
    ) -> None:
        self._path, self._reading, self._log = path, reading, log
        self._cluster = _Clusterer(path, Algorithm(algorithm), n_clusters, share_means)
        self._followed = FollowedLog(path, reading, log)
        self._holding = Watched[Holding](path, patience)
        self._summary = Watched[str](path, patience)

    @property
    def newest_ms(self) -> int | None:
        return self._followed.newest_ms

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        if request.period is not None:
            history = await self._followed.history(request.period.window_ms, retry=True)
            numbers, values, columns = history.within(request.period, self._path)
            window_ms = request.period.window_ms
            features = Features(values, window_ids(numbers, window_ms), columns, window_ms=window_ms)
            return await self._in_child(partial(self._cluster, features, request), "Clustering")
        work = partial(_cluster_file, self._path, self._reading, self._log, self._cluster, request)
        cluster = partial(self._in_child, work, "Clustering")
        with suppress(NoTimeError):
            if (await self._followed.history(None, retry=True)).cursor.layout.times_are_ids:
                return await cluster()
        return await (cluster() if is_pattern(self._path) else self._holding.get(cluster, request, retry=True))

    def attach(self, folder: Path, clock: Callable[[], float]) -> None:
        """Keep what was read in this folder, and tell the time of day by this clock."""

    async def windows(self, window_ms: int, first: int, recipe: bytes | None = None) -> Any:
        """The closed windows from number `first` on that have a reading, and the number of the first open one."""
        history = await self._followed.history_when_due(window_ms)
        history.cursor.refuse_doubt(self._path)
        stop = history.cursor.stop
        stop = first if stop is None else stop
        numbers, values, columns = history.windows(first, stop)
        if recipe is None:
            return numbers, values, [feature.name for feature in columns], stop
        return Features(values, window_ids(numbers, window_ms), columns, window_ms=window_ms), stop

    async def check(self, fresh: bool = False) -> str:
        _give_back_memory()
        try:
            cursor = (await (self._followed.history(None) if fresh else self._followed.history_of_late())).cursor
        except NoTimeError:
            if is_pattern(self._path):
                raise
        else:
            if cursor.layout.direction or cursor.layout.times_are_ids or cursor.window_ms or is_pattern(self._path):
                return _log_words(cursor)
        return await self._summary.get(self._survey)

    def describe(self) -> str:
        return f"the features in {self._path}"

    async def _survey(self) -> str:
        words, notes = await self._in_child(partial(_survey_table, self._path, self._reading, self._log), "Reading")
        for note in notes:
            logger.warning("%s", note)
        return words

    async def _in_child(self, work: Callable[[], T], doing: str) -> T:
        await self._followed.rest()
        return await in_child(partial(discreetly, work, self._path, self._reading), f"{doing} {self._path}")


@dataclass(frozen=True, eq=False)
class FeatureArray:
    """A few measurements in memory, shape (n_objects, n_features), in the order of `ids`."""

    features: Array
    ids: Ids | None = None
    algorithm: Algorithm | str = Algorithm.AUTO
    n_clusters: int | None = None
    columns: Sequence[str] | None = None
    share_means: bool = False
    newest_ms: int | None = None

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        features = Features.of_array(np.asarray(self.features, np.float64), self.ids, self.columns)
        settings = self.algorithm, self.n_clusters, request, self.share_means
        return await in_thread(partial(holding_of, features, *settings))

    async def check(self, fresh: bool = False) -> str:
        return f"{len(self.features):,} objects, {counted(self.features.shape[1], 'feature')}"

    def describe(self) -> str:
        return "features in memory"


def _give_back_memory() -> None:
    """glibc keeps what a run's arrays took for later use, and a small machine's logger needs it more."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _log_words(cursor: Cursor) -> str:
    """They stay the same while a sound log grows, so they are not sent again."""
    layout = cursor.layout
    name = cursor.places[-1].path.name if cursor.places else "no rows since it was emptied"
    ids = [] if layout.id_place is None else [f"ids in {titled(layout.name(layout.id_place))}"]
    doubt = ["day and month could be either way round, so --window needs --time-format"] * layout.is_in_doubt
    parts = [*ids, f"time in {titled(layout.time_name)}", _feature_words(cursor.features), *doubt]
    return f"{name}: {'; '.join([*parts, *cursor.damage.phrases()])}"


def _feature_words(names: Sequence[str]) -> str:
    return f"{counted(len(names), 'feature')}{': ' * bool(names)}{listed(map(titled, names))}"


# These run in the child process.


def _survey_table(path: Path, reading: ReadOptions, log: LogOptions) -> tuple[str, Sequence[str]]:
    from treevote.files.logs.view import read_view

    features = read_view(path, reading, log, None)
    ids = "no ids" if features.id_name is None else f"ids in {titled(features.id_name)}"
    return f"{path.name}: {len(features.values):,} objects; {ids}; {_feature_words(features.used)}", list(
        map(str, features.notes)
    )


def _cluster_file(
    path: Path, reading: ReadOptions, log: LogOptions, cluster: _Clusterer, request: SnapshotRequest
) -> Holding:
    from treevote.files.logs.view import read_view

    features = read_view(path, reading, log, None, is_growing=any(map(is_held, list(versions_of(path))[-2:])))
    return cluster(features, request)
