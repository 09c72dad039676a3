"""How a run leaves a model on each node that has measurements, and the means that such a node may share."""

import math

import msgspec
import numpy as np

from treevote.ensemble.clustering import MISSING, Array, Clustering
from treevote.ensemble.randomness import sample
from treevote.protocol.job import Job
from treevote.protocol.outcome import Means
from treevote.protocol.query import NodeContext, PerNode, fits
from treevote.protocol.tree import Tree
from treevote.views.holding import ViewHolding
from treevote.views.model import Model
from treevote.views.several import evenly
from treevote.views.view import View

# Every node learns from about this many of its own objects, and from this many of each cluster if there are such.
_OBJECTS = 20_000
_OBJECTS_PER_CLUSTER = 100
_SHARED_COLUMNS = 64
_NAME_CHARS = 100
_DIGITS = 6
_NO_MEAN = 1_000  # in place of an exponent


class SharedMeans(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """The mean of a column in a cluster is `digits` times ten to the `exponents`: shape (n_clusters, n_columns)."""

    columns: list[str]
    digits: Array
    exponents: Array


class Learn(PerNode[SharedMeans | None]):
    """Learn a model from the consensus `labels` of a seeded sample, then of the `extra` objects."""

    seed: int
    extra: Array
    labels: Array
    n_clusters: int
    phase = "model"
    reply_type = dict[int, SharedMeans | None]

    def value(self, context: NodeContext) -> SharedMeans | None:
        holding = context.held
        if not isinstance(holding, ViewHolding):
            return None
        objects = _sampled(self.seed, len(holding.rows), len(self.labels) - len(self.extra))
        rows = holding.rows[np.concatenate([objects, self.extra], dtype=np.intp)]
        rows, labels, view = rows[rows >= 0], self.labels[rows >= 0], holding.view
        if not len(rows):
            return None
        context.model, shared = _learnt(view, rows, labels, self.n_clusters)
        return shared

    def is_valid_value(self, value: SharedMeans | None) -> bool:
        if value is None:
            return True
        shape = self.n_clusters, min(len(value.columns), _SHARED_COLUMNS)
        return (
            len(value.columns) == shape[1]
            and all(len(name) <= _NAME_CHARS for name in value.columns)
            and fits(value.digits, shape, 10**_DIGITS, -(10**_DIGITS))
            and fits(value.exponents, shape, _NO_MEAN, -_NO_MEAN)
        )

    def max_cells(self, n_nodes: int) -> int:
        return 2 * n_nodes * self.n_clusters * _SHARED_COLUMNS


async def leave_models(tree: Tree, job: Job, consensus: Clustering) -> list[Means]:
    """Each model's clusters are those of `consensus`, in its order. Returns what means the nodes share, by name."""
    learners = {voter.index: voter for voter in job.voters if voter.has_view}
    if not learners:
        return []
    size = _OBJECTS * job.n_objects // min(voter.n_labelled for voter in learners.values())
    objects, extra = _to_learn_from(consensus, job.options.seed, size)
    query = Learn(
        job.options.seed, extra.astype(np.uint32), consensus.labels[np.r_[objects, extra]], consensus.n_clusters
    )
    replies = await tree.ask(query, to=learners)
    means = [_read(learners[index].name, shared) for index, shared in replies.items() if shared]
    return sorted(means, key=lambda each: each.node)


def learn_alone(name: str, view: View, consensus: Clustering, seed: int) -> tuple[Model, list[Means]]:
    """The same for a view in this process. `consensus` labels its rows."""
    rows = np.concatenate(_to_learn_from(consensus, seed, _OBJECTS))
    rows = rows[consensus.labels[rows] != MISSING]
    model, shared = _learnt(view, rows, consensus.labels[rows], consensus.n_clusters)
    return model, [_read(name, shared)] if shared else []


def _learnt(view: View, rows: Array, labels: Array, n_clusters: int) -> tuple[Model, SharedMeans | None]:
    shared = None if view.values is None else _shared(view.columns, view.values[rows], labels, n_clusters)
    return Model.learn(view, rows, labels, n_clusters), shared


def _to_learn_from(consensus: Clustering, seed: int, size: int) -> tuple[Array, Array]:
    """A seeded sample of the objects, and further ones of the clusters of which it has too few."""
    objects = _sampled(seed, consensus.n_objects, size)
    outside = np.delete(np.arange(consensus.n_objects), objects)
    labels = consensus.labels[outside]
    lacking = _OBJECTS_PER_CLUSTER - np.bincount(consensus.labels[objects], minlength=consensus.n_clusters + 1)
    rare = [evenly(outside[labels == label], lacking[label]) for label in np.flatnonzero(lacking[1:] > 0) + 1]
    return objects, np.concatenate([outside[:0], *rare])


def _sampled(seed: int, n_objects: int, size: int) -> Array:
    """In ascending order, in which labels that come in runs pack small."""
    return np.arange(n_objects) if size >= n_objects else np.sort(sample(seed, "model", n_objects, size))


def _shared(columns: list[str], values: Array, labels: Array, n_clusters: int) -> SharedMeans:
    values = values[:, :_SHARED_COLUMNS]
    digits, exponents = (
        np.zeros((n_clusters, values.shape[1]), np.int32),
        np.full((n_clusters, values.shape[1]), _NO_MEAN, np.int16),
    )
    for cluster in range(n_clusters):
        for place, column in enumerate(values[labels == cluster + 1].T):
            if len(known := column[~np.isnan(column)]) and math.isfinite(mean := (known / len(known)).sum()):
                mantissa, exponent = f"{mean:.{_DIGITS - 1}e}".replace(".", "").split("e")
                digits[cluster, place], exponents[cluster, place] = int(mantissa), int(exponent) - _DIGITS + 1
    return SharedMeans([name[:_NAME_CHARS] for name in columns[:_SHARED_COLUMNS]], digits, exponents)


def _read(node: str, shared: SharedMeans) -> Means:
    def mean(digits: int, exponent: int) -> float | None:
        return value if exponent != _NO_MEAN and math.isfinite(value := float(f"{digits}e{exponent}")) else None

    rows = zip(shared.digits.tolist(), shared.exponents.tolist(), strict=True)
    return Means(node, shared.columns, [list(map(mean, *row)) for row in rows])
