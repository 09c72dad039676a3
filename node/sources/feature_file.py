"""A node's clusterings from its measurements: a table, a log, or an array in memory."""

import ctypes
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from treevote.choices import Kind
from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.errors import InputError, Reader
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.cursor import is_pattern, versions_of
from treevote.files.logs.layout import NoTimeError
from treevote.files.logs.log import Log
from treevote.files.logs.options import LogOptions
from treevote.node.sources.discretion import Discretion
from treevote.node.sources.followed_log import FollowedLog
from treevote.node.sources.watched_file import USUAL_PATIENCE, Patience, Watched, is_held
from treevote.phrases import counted, listed, quoted
from treevote.protocol.job import Period, SnapshotRequest
from treevote.views import holding_of
from treevote.views.clusterers import Algorithm
from treevote.views.features import Features
from treevote.windows.recipe import Recipe
from treevote.wire.threads import in_thread

logger = logging.getLogger(__name__)

_AS_FOUND, _TIME_AS_FOUND = ReadOptions(), LogOptions()
_M_ARENA_MAX = -8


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
            raise InputError("{path}: {error}", path=self.path, error=error) from None


class FeatureFile:
    """A table, read once it stands still, or a log, read as it grows.

    Child processes read and cluster them, unless that is to be done `in_process`.
    """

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
        in_process: bool = False,
    ) -> None:
        self._path, self._reading, self._log = path, replace(reading, ids_leave=True), log
        self._cluster = _Clusterer(path, Algorithm(algorithm), n_clusters, share_means)
        self._followed = FollowedLog(path, self._reading, log, in_process)
        self._holding = Watched[Holding](path, patience)
        self._summary = Watched[str](path, patience)
        self._discretion = Discretion()

    @property
    def newest_ms(self) -> int | None:
        return self._followed.newest_ms

    def attach(self, folder: Path, clock: Callable[[], float]) -> None:
        """Keep a log's header and windows in this folder, and tell the time of day by this clock."""
        self._followed.attach(folder, clock)
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)  # glibc gives back nothing from the top of a thread's own heap

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        with self._discretion:
            if request.period is not None:
                features = await self._followed.learn(request.period)
                return await self._followed.call(partial(self._cluster, features, request), "Clustering")
            work = partial(_cluster_file, self._path, self._reading, self._log, self._cluster, request)
            cluster = partial(self._followed.call, work, "Clustering")
            with suppress(NoTimeError):
                if (await self._followed.latest(retry=True)).cursor.are_times_ids:
                    return await cluster()
            return await (cluster() if is_pattern(self._path) else self._holding.get(cluster, request, retry=True))

    async def proposal(self, period: Period) -> int:
        """The length of window that suits the log, for `--window auto`."""
        with self._discretion:
            return await self._followed.proposal(period)

    async def windows(self, window_ms: int, first: int, recipe: bytes) -> tuple[Features, int]:
        """The closed windows from number `first` on that have a reading, and the number of the first open one.

        With no recipe, every column is a level. A note says why the window that is due has no vote.
        """
        with self._discretion:
            return await self._followed.windows(window_ms, first, recipe)

    async def check(self, fresh: bool = False) -> str:
        _give_back_memory()
        with self._discretion:
            try:
                log = await self._followed.latest(may_lag=not fresh)
            except NoTimeError:
                if is_pattern(self._path):
                    raise
            else:
                cursor = log.cursor
                if cursor.are_times_ids or cursor.recipe.uses or is_pattern(self._path) or cursor.is_in_order:
                    return _log_words(log, self._followed.recipe_of(log))
            return await self._summary.get(self._survey)

    def describe(self) -> str:
        return f"the features in {self._path}"

    async def _survey(self) -> str:
        work = partial(_survey_table, self._path, self._reading, self._log)
        words, notes = await self._followed.call(work, "Reading")
        for note in notes:
            logger.warning("%s", note)
        return words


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


def _log_words(log: Log, recipe: Recipe) -> str:
    """They stay the same while a sound log grows, so they are not sent again."""
    cursor = log.cursor
    name = cursor.places[-1].path.name if cursor.places else "no rows since it was emptied"
    parts = [f"time in {cursor.layout.time_title.text}", _feature_words(recipe)]
    if question := cursor.layout.question(None):
        parts.append(question.worded(Reader.COORDINATOR))
    return f"{name}: {'; '.join([*parts, *cursor.damage.phrases(roughly=True)])}"


def _feature_words(recipe: Recipe) -> str:
    """The columns by the names that may leave the node, each with its kind unless it is a level."""
    names = {quoted(use.public_name): use.kind for use in recipe.uses}
    used = [
        name if kind is Kind.LEVEL else f"{name} ({kind})" for name, kind in names.items() if kind is not Kind.IGNORE
    ]
    words = f"{counted(len(used), 'feature')}: {listed(used)}" if used else "no features"
    ignored = [name for name, kind in names.items() if kind is Kind.IGNORE]
    return f"{words}; ignores {listed(ignored)}" if ignored else words


# These run in the child process.


def _survey_table(path: Path, reading: ReadOptions, log: LogOptions) -> tuple[str, Sequence[str]]:
    from treevote.files.logs.view import read_view

    features = read_view(path, reading, log, None)
    ids = "no ids" if features.id_name is None else f"ids in {quoted(features.id_name)}"
    recipe = Recipe.from_bytes(features.recipe)
    columns = _feature_words(recipe) if recipe.uses else counted(len(features.columns), "feature")
    return f"{path.name}: {len(features.values):,} objects; {ids}; {columns}", list(map(str, features.notes))


def _cluster_file(
    path: Path, reading: ReadOptions, log: LogOptions, cluster: _Clusterer, request: SnapshotRequest
) -> Holding:
    from treevote.files.logs.view import read_view

    features = read_view(path, reading, log, None, is_growing=any(map(is_held, list(versions_of(path))[-2:])))
    return cluster(features, request)
