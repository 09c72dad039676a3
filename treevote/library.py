"""`combine` and `certify` for Python programs: users' containers in, plain arrays out."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from treevote.ensemble.certificates import certificate
from treevote.ensemble.certificates.certificate import Certificate
from treevote.ensemble.clustering import Array, Clustering, canonical
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.ids import Ids
from treevote.ensemble.labels import to_clustering
from treevote.errors import InputError
from treevote.limits import check_size
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import run_ensemble


@dataclass(frozen=True, eq=False)
class Consensus:
    """The result of `combine`. Its arrays have one row per object, in the order of the input."""

    labels: Array  # clusters from 0, largest first; -1 where no clustering labelled the object
    k: int
    objective: float  # the weighted sum of the clusterings' distances to `labels`
    ids: Any  # the pandas index that the rows follow, or None
    agreement: dict[Hashable, float | None] = field(repr=False)  # by each voter's key or position
    odd: list[Hashable]  # the clusterings that do not agree with the rest
    evidence: dict[int, float] = field(repr=False)  # when k was chosen: the mean agreement for the numbers around it
    notes: list[str]
    _outcome: Outcome = field(repr=False)
    _rows: Array | slice = field(repr=False)

    @cached_property
    def confidence(self) -> Array:
        """The share of the votes that went to each object's cluster; NaN where it has none."""
        return self._outcome.confidence()[self._rows]

    @cached_property
    def memberships(self) -> Array:
        """Each object's share of the votes for each cluster, shape (n_objects, k)."""
        return self._outcome.memberships()[self._rows]


def combine(
    clusterings: Any,
    k: int | None = None,
    method: str = "vote",
    weights: Any = None,
    seed: int = 0,
    *,
    missing: Any = None,
    metric: str = "matching",
    eta: float = 0.1,
    dimensions: int | None = None,
) -> Consensus:
    """One clustering from several of the same objects.

    `clusterings` is a sequence or mapping of label vectors, an array with one row per clustering, or a DataFrame
    with one column per clustering. Series are joined by their index. `weights` has one number per clustering, or
    maps their keys to numbers. None, NaN and `pd.NA` are missing labels, and so is -1 among integers that include
    0; `missing`, a label or a list of them, replaces the rule for -1. Raises `InputError`, a `ValueError`.
    """
    given = _read(clusterings, missing)
    names = [str(key) for key in given.keys]
    if len(set(names)) < len(names):
        names = [f"{name} ({position})" for position, name in enumerate(names)]
    by_name = None if weights is None else dict(zip(names, _weights(weights, given.keys), strict=True))
    options = Options(
        k=None if k is None else _whole(k, "k"),
        method=method,
        seed=_whole(seed, "seed"),
        weights=by_name,
        metric=metric,
        eta=eta,
        dimensions=None if dimensions is None else _whole(dimensions, "dimensions"),
    )
    outcome = run_ensemble(Ensemble(names, given.clusterings), options)
    keys = dict(zip(names, given.keys, strict=True))
    rows = slice(None) if given.order is None else np.argsort(given.order)
    return Consensus(
        labels=outcome.labels[rows].astype(np.int64),
        k=len(outcome.clusters),
        objective=outcome.objective or 0,
        ids=given.index,
        agreement={keys[node.name]: node.agreement for node in outcome.nodes},
        odd=[keys[node.name] for node in outcome.nodes if node.odd],
        evidence={each.k: each.agreement for each in outcome.evidence},
        notes=outcome.notes,
        _outcome=outcome,
        _rows=rows,
    )


def certify(
    clusterings: Any,
    consensus: Any,
    metric: str | Callable[[Array, Array], float] = "matching",
    weights: Any = None,
    *,
    missing: Any = None,
    epsilon: float = 0.0,
) -> Certificate:
    """How near the best possible `consensus` is: its `objective`, a `lower_bound`, and the `gap` between them.

    `consensus` is a result of `combine` or a label vector from any tool. `metric` may be your own distance between
    two label vectors, if d(a, c) <= (1 + epsilon) · (d(a, b) + d(b, c)) always holds for it.
    """
    given = _read(clusterings, missing)
    if isinstance(consensus, Consensus):
        consensus, missing = consensus.labels, -1
    elif given.index is not None and _index_of(consensus) is not None:
        if not given.index.isin(consensus.index).any():
            raise InputError("The consensus has none of the clusterings' ids. Give it their index, or pass an array.")
        consensus = _reindexed(consensus, given.index, "The consensus")
    labels = _clustering(consensus, "The consensus", missing, given.clusterings[0].n_objects, given.order)
    weights = None if weights is None else _weights(weights, given.keys)
    return certificate.certify(given.clusterings, labels, metric, weights, epsilon)


@dataclass(frozen=True)
class _Given:
    """With an index, the clusterings are in the order of its sorted ids: object `i` is row `order[i]`."""

    keys: list[Hashable]
    clusterings: list[Clustering]
    index: Any
    order: Array | None


def _read(clusterings: Any, missing: Any) -> _Given:
    if isinstance(clusterings, Mapping) or hasattr(clusterings, "columns"):
        items = list(clusterings.items())
    elif isinstance(clusterings, str | bytes) or not hasattr(clusterings, "__iter__"):
        raise InputError(
            f"Give a list, mapping, array or DataFrame of clusterings, not a {type(clusterings).__name__}."
        )
    else:
        if getattr(clusterings, "ndim", None) == 2:
            check_size(clusterings.shape[1], clusterings.shape[0])
        items = list(enumerate(clusterings))
    if not items:
        raise InputError("There are no clusterings to combine.")
    keys, vectors = [key for key, _ in items], [vector for _, vector in items]

    index, order = None, None
    indexes = [_index_of(vector) for vector in vectors]
    if all(each is not None for each in indexes):
        index = indexes[0]
        if not all(each.equals(index) for each in indexes):
            index = index.append(indexes[1:]).unique()
            vectors = [_reindexed(vector, index, f"Clustering {key!r}") for key, vector in items]
        order = _id_order(index)
    elif any(not a.equals(b) for a, b in pairwise(each for each in indexes if each is not None)):
        raise InputError("Some clusterings have differing indexes and others have none. Give all of them an index.")

    first = _clustering(vectors[0], f"Clustering {keys[0]!r}", missing, None, order)
    if first.n_objects == 0:
        raise InputError("The clusterings have no objects.")
    check_size(first.n_objects, len(items))
    rest = [
        _clustering(v, f"Clustering {key!r}", missing, first.n_objects, order)
        for key, v in zip(keys[1:], vectors[1:], strict=True)
    ]
    return _Given(keys, [first, *rest], index, order)


def _index_of(vector: Any) -> Any:
    return vector.index if hasattr(vector, "reindex") else None


def _reindexed(series: Any, index: Any, what: str) -> Any:
    if series.index.equals(index):
        return series
    if not series.index.is_unique:
        raise InputError(f"{what} has the id {series.index[series.index.duplicated()][0]!r} more than once.")
    return series.astype(object).reindex(index)


def _id_order(index: Any) -> Array | None:
    """The order in which a file with these ids would be taken, or None for row order."""
    if index.dtype.kind in "iu" and index.is_monotonic_increasing and (len(index) == 0 or index[0] >= 0):
        return None
    texts = [str(each) for each in index]
    if len(set(texts)) < len(texts) or "" in texts:
        return None
    return Ids.sort(texts)[1]


def _clustering(vector: Any, what: str, missing: Any, n_objects: int | None, order: Array | None) -> Clustering:
    if missing is not None and (isinstance(missing, str | bytes) or not isinstance(missing, Collection)):
        missing = [missing]
    try:
        clustering = to_clustering(vector, missing)
    except InputError as error:
        raise InputError(f"{what} cannot be used: {error}.") from None
    if n_objects not in (None, clustering.n_objects):
        raise InputError(
            f"{what} has {clustering.n_objects:,} labels, but the first clustering has {n_objects:,}. "
            "Use None for an object without a label, or pass Series with ids as their index."
        )
    return clustering if order is None else canonical(clustering.labels[order])


def _weights(weights: Any, keys: list[Hashable]) -> list[float]:
    if hasattr(weights, "keys"):
        if unknown := set(weights.keys()) - set(keys):
            raise InputError(f"There is a weight for {unknown.pop()!r}, but no clustering has that key.")
        weights = [weights.get(key, 1) for key in keys]
    try:
        numbers = [float(weight) for weight in weights]
    except (TypeError, ValueError):
        raise InputError("The weights must be numbers, one for each clustering.") from None
    if len(numbers) != len(keys):
        raise InputError(f"There are {len(numbers):,} weights for {len(keys):,} clusterings.")
    return numbers


def _whole(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    return int(value)
