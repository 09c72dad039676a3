"""Where a node's clustering comes from. A run takes one snapshot and uses it throughout."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from treevote.ensemble.clustering import Array, canonical
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.ensemble.labels import to_clustering
from treevote.errors import InputError
from treevote.files.logs.options import LogOptions
from treevote.files.tables.options import ReadOptions
from treevote.limits import check_size
from treevote.node.sources.child_process import in_child
from treevote.node.sources.watched_file import Patience, Watched
from treevote.phrases import counted
from treevote.protocol.job import SnapshotRequest
from treevote.views.clusterers import Algorithm
from treevote.views.holding import holding_of
from treevote.wire.threads import in_thread

T = TypeVar("T")

logger = logging.getLogger(__name__)

_AS_FOUND = ReadOptions()
_USUAL_PATIENCE = Patience()


class Source(Protocol):
    """Picklable, so that a local fleet can hand one to each of its processes.

    An `InputError` gives the reason to abstain. The loop is never blocked, and cancelling kills any child process.
    """

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        """The clustering as it is now, given the run's `k` and `seed`."""

    async def check(self) -> str:
        """A few words on the data, if the node could vote now. It costs next to nothing while they are unchanged."""

    def describe(self) -> str:
        """A few words on the source, such as "labels in pi-07.csv"."""


@dataclass(frozen=True)
class Fixed:
    """A clustering that is already in memory."""

    holding: Holding

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        return self.holding

    async def check(self) -> str:
        return _sizes(self.holding)

    def describe(self) -> str:
        return "labels in memory"


class NoData:
    """The source of a node that only passes on what others send."""

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        raise InputError(await self.check())

    async def check(self) -> str:
        raise InputError("it only relays")

    def describe(self) -> str:
        return "no data of its own"


class LabelFile:
    """A file with one clustering, read again when it has changed."""

    def __init__(self, path: Path, reading: ReadOptions = _AS_FOUND, patience: Patience = _USUAL_PATIENCE) -> None:
        self._path = path
        self._read = partial(_noted, partial(_read_labels, path, reading), f"Reading {path}")
        self._holding = Watched[Holding](path, patience)

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        return await self._holding.get(self._read, retry=True)

    async def check(self) -> str:
        return f"{self._path.name}: {_sizes(await self._holding.get(self._read))}"

    def describe(self) -> str:
        return f"labels in {self._path}"


class FeatureFile:
    """A file of measurements. They are read and clustered in a child process, which hands back only labels."""

    def __init__(
        self,
        path: Path,
        reading: ReadOptions = _AS_FOUND,
        algorithm: Algorithm | str = Algorithm.AUTO,
        n_clusters: int | None = None,
        patience: Patience = _USUAL_PATIENCE,
        *,
        log: LogOptions | None = None,
        share_means: bool = False,
    ) -> None:
        self._log, self._share_means = log, share_means
        self._path, self._reading = path, reading
        self._algorithm, self._n_clusters = Algorithm(algorithm), n_clusters
        self._holding = Watched[Holding](path, patience)
        self._summary = Watched[str](path, patience)

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        settings = self._algorithm, self._n_clusters, request
        work = partial(_cluster_file, self._path, self._reading, *settings)
        return await self._holding.get(partial(in_child, work, f"Clustering {self._path}"), settings, retry=True)

    async def check(self) -> str:
        work = partial(_survey_features, self._path, self._reading)
        return await self._summary.get(partial(_noted, work, f"Reading {self._path}"))

    def describe(self) -> str:
        return f"{self._algorithm} on the features in {self._path}"


@dataclass(frozen=True, eq=False)
class FeatureArray:
    """A few measurements in memory, shape (n_objects, n_features), in the order of `ids`."""

    features: Array
    ids: Ids | None = None
    algorithm: Algorithm | str = Algorithm.AUTO
    n_clusters: int | None = None

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        features = np.asarray(self.features, np.float64)
        columns = [f"column {place}" for place in range(1, features.shape[1] + 1)]
        return await in_thread(
            partial(holding_of, features, self.ids, columns, self.algorithm, self.n_clusters, request)
        )

    async def check(self) -> str:
        return _shape(self.features)

    def describe(self) -> str:
        return f"{self.algorithm} on features in memory"


class Function:
    """A user's function, called once for each run, and never twice at a time.

    It may be a coroutine function, and is handed `k` and `seed` if it has parameters of those names. It returns a
    vector of labels, or a mapping or pandas Series from ids to labels.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._call: asyncio.Future[Any] | None = None

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        # A thread cannot be killed, so one from a cancelled run may still have the user's sensor open.
        while self._call is not None and not self._call.done():
            await asyncio.wait([self._call])
        try:
            wanted = inspect.signature(self._function).parameters
            arguments = {name: value for name, value in (("k", request.k), ("seed", request.seed)) if name in wanted}
            self._call = asyncio.ensure_future(in_thread(partial(self._function, **arguments)))
            labels = await asyncio.shield(self._call)
            labels = await labels if inspect.isawaitable(labels) else labels
        except Exception as error:
            logger.exception("%s failed", self.describe())
            raise InputError(f"{self.describe()} raised {type(error).__name__}: {error}") from None
        try:
            return await in_thread(partial(_holding_of, labels))
        except InputError as error:
            raise InputError(f"What {self.describe()} returned cannot be used: {error}.") from None

    async def check(self) -> str:
        return self.describe()

    def describe(self) -> str:
        return f"the function {getattr(self._function, '__name__', type(self._function).__name__)}"


def _holding_of(labels: Any) -> Holding:
    if isinstance(labels, Mapping):
        keys, labels = list(labels), list(labels.values())
    else:
        named = hasattr(labels, "iloc") and list(labels.index) != list(range(len(labels)))
        keys = list(labels.index) if named else []
    clustering = to_clustering(labels)
    if not clustering.n_objects:
        raise InputError("it has no labels")
    check_size(clustering.n_objects, 1)
    if not keys:
        return Holding(clustering)
    texts = list(map(str, keys))
    if len(set(texts) - {""}) < len(texts):
        raise InputError("its ids must be distinct and not empty")
    ids, order = Ids.sort(texts)
    return Holding(canonical(clustering.labels[order]), ids)


def _sizes(holding: Holding) -> str:
    return f"{holding.clustering.n_objects:,} objects, {holding.clustering.n_clusters:,} clusters"


def _shape(features: Array) -> str:
    return f"{len(features):,} objects, {counted(features.shape[1], 'feature')}"


async def _noted(work: Callable[[], tuple[T, Sequence[str]]], what: str) -> T:
    result, notes = await in_child(work, what)
    for note in notes:
        logger.warning("%s", note)
    return result


# These run in the child process, which alone may load pandas.


def _read_labels(path: Path, reading: ReadOptions) -> tuple[Holding, Sequence[str]]:
    from treevote.files.inputs.ensemble import read_holding

    return read_holding(path, reading)


def _survey_features(path: Path, reading: ReadOptions) -> tuple[str, Sequence[str]]:
    from treevote.files.inputs.features import read_features

    features = read_features(path, reading)
    return f"{path.name}: {_shape(features.values)}", features.notes


def _cluster_file(
    path: Path, reading: ReadOptions, algorithm: Algorithm, n_clusters: int | None, request: SnapshotRequest
) -> Holding:
    from treevote.files.inputs.features import read_features

    features = read_features(path, reading)
    try:
        return holding_of(features.values, features.ids, features.columns, algorithm, n_clusters, request)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
