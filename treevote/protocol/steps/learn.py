"""How a run leaves a model on each node that has measurements, and what such a node tells of the clusters."""

import math
from typing import Any

import msgspec
import numpy as np

from treevote.ensemble.clustering import Clustering
from treevote.numerics.arrays import Array
from treevote.protocol.gather import Objects
from treevote.protocol.job import Job
from treevote.protocol.methods.vote.run_off import JUDGE, in_order, to_learn_from
from treevote.protocol.outcome import Means, Trait
from treevote.protocol.query import NodeContext, PerNode, fits
from treevote.protocol.tree import Tree
from treevote.views.classifier import Classifier
from treevote.views.features import Figure
from treevote.views.judge import Judge
from treevote.views.model import Model
from treevote.views.profile import LEAST_OBJECTS, MOST_COLUMNS, SHAPES, ranks, telling_columns
from treevote.views.scaling import is_sparse

_NAME_CHARS = 100
_DIGITS = 6
_NO_MEAN = 1_000  # in place of an exponent
# A node tells of up to this many columns in each of up to this many states, if their ranks are this far from 50.
_TRAITS, _MOST_STATES, _TELLING = 3, 64, 20


class SharedMeans(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """The mean of a column in a cluster is `digits` times ten to the `exponents`: shape (n_clusters, n_columns)."""

    columns: list[str]
    digits: Array
    exponents: Array


class Told(msgspec.Struct, frozen=True, eq=False, array_like=True):
    ranks: list[tuple[int, str, Figure, int]] = []  # a state from 0, a feature, and its rank there as in `Trait`
    means: SharedMeans | None = None


class Learn(PerNode[Told]):
    """Learn a model from the consensus `labels` of these objects, in ascending order."""

    objects: Objects
    labels: Array
    n_clusters: int
    with_ranks: bool
    phase = "model"
    reply_type = dict[int, Told]

    def value(self, context: NodeContext) -> Told:
        objects = in_order(self.objects, context.clustering.n_objects)
        context.scratch[JUDGE] = judge = Judge(context.held, objects, self.labels, self.n_clusters)
        if judge.classifier is None:
            return Told()
        context.model = Model.of(judge.classifier)
        return _told(judge.classifier, self.with_ranks)

    def is_valid_value(self, value: Told) -> bool:
        names = [name for _, name, _, _ in value.ranks] + (value.means.columns if value.means else [])
        if means := value.means:
            shape = self.n_clusters, min(len(means.columns), MOST_COLUMNS)
            are_numbers = fits(means.digits, shape, 10**_DIGITS, -(10**_DIGITS))
            if len(means.columns) > shape[1] or not (are_numbers and fits(means.exponents, shape, _NO_MEAN, -_NO_MEAN)):
                return False
        return (
            len(value.ranks) <= _TRAITS * _MOST_STATES
            and all(0 <= state < self.n_clusters and 0 <= rank <= 100 for state, _, _, rank in value.ranks)
            and all(len(name) <= _NAME_CHARS for name in names)
        )

    def max_cells(self, n_nodes: int) -> int:
        return 2 * n_nodes * self.n_clusters * MOST_COLUMNS


async def leave_models(
    tree: Tree, job: Job, consensus: Clustering, clusters: list[int]
) -> tuple[list[Means], list[Trait]]:
    """Each model's clusters are those of `consensus`, whose numbers are `clusters`. Returns what the nodes tell."""
    learners = {voter.index: voter.name for voter in job.voters if voter.has_view}
    if not learners:
        return [], []
    objects = to_learn_from(job, consensus.labels)
    with_ranks = job.numbers is not None or job.options.exact or job.options.explain
    query = Learn(objects, consensus.labels[in_order(objects, job.n_objects)], consensus.n_clusters, with_ranks)
    replies = sorted((learners[index], told) for index, told in (await tree.ask(query, to=learners)).items())
    traits = [
        Trait(clusters[state], node, name, figure, rank)
        for node, told in replies
        for state, name, figure, rank in told.ranks
    ]
    return [_read(node, told.means) for node, told in replies if told.means], traits


def _told(classifier: Classifier, with_ranks: bool) -> Told:
    view, k = classifier.view, classifier.n_clusters
    lesson = view, classifier.rows, classifier.codes, k
    columns = telling_columns(*lesson)
    features = [view.features[column] for column in columns]
    names, found = [feature.public_name[:_NAME_CHARS] for feature in features], []
    if with_ranks and classifier.factor and k <= _MOST_STATES:
        for state, row in enumerate(ranks(*lesson, columns).tolist()):
            # A column is told of once, and by its level if that is telling.
            best: dict[str, int] = {}
            for place in sorted(range(len(row)), key=lambda at: (features[at].figure in SHAPES, -abs(row[at] - 50))):
                if abs(row[place] - 50) >= _TELLING:
                    best.setdefault(features[place].column, place)
            found += [(state, names[at], features[at].figure, row[at]) for at in list(best.values())[:_TRAITS]]
    if view.values is None:
        return Told(found)
    values: Any = view.values[:, columns][classifier.rows]
    return Told(found, _shared(names, values.toarray() if is_sparse(values) else values, classifier.codes, k))


def _shared(columns: list[str], values: Array, codes: Array, n_clusters: int) -> SharedMeans:
    shape = n_clusters, len(columns)
    digits, exponents = np.zeros(shape, np.int32), np.full(shape, _NO_MEAN, np.int16)
    for cluster in range(n_clusters):
        for place, column in enumerate(values[codes == cluster].T):
            known = column[~np.isnan(column)]
            if len(known) >= LEAST_OBJECTS and math.isfinite(mean := (known / len(known)).sum()):
                mantissa, exponent = f"{mean:.{_DIGITS - 1}e}".replace(".", "").split("e")
                digits[cluster, place], exponents[cluster, place] = int(mantissa), int(exponent) - _DIGITS + 1
    return SharedMeans(columns, digits, exponents)


def _read(node: str, shared: SharedMeans) -> Means:
    def mean(digits: int, exponent: int) -> float | None:
        return value if exponent != _NO_MEAN and math.isfinite(value := float(f"{digits}e{exponent}")) else None

    rows = zip(shared.digits.tolist(), shared.exponents.tolist(), strict=True)
    return Means(node, shared.columns, [list(map(mean, *row)) for row in rows])
