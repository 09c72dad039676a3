"""`combine` and `certify` for Python programs: users' containers in, plain arrays out."""

from collections.abc import Callable, Hashable, Sequence
from numbers import Integral
from typing import Any

import msgspec
import numpy as np

from treevote.api.containers import read_clusterings
from treevote.api.results import Consensus
from treevote.choices import DEFAULT_ETA, DEFAULT_METHOD, DEFAULT_METRIC
from treevote.ensemble.certificates import certificate
from treevote.ensemble.certificates.certificate import Certificate
from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.weights import check_unlisted
from treevote.errors import InputError, Reader, worded_for_python
from treevote.protocol.job import Options
from treevote.protocol.run import run_ensemble


@worded_for_python()
def combine(
    clusterings: Any,
    k: int | None = None,
    method: str = DEFAULT_METHOD,
    weights: Any = None,
    seed: int = 0,
    *,
    missing: Any = None,
    align_to: Any = None,
    long: Sequence[Hashable] | bool | None = None,
    columns: Sequence[Hashable] | str | None = None,
    id_column: Hashable | None = None,
    metric: str = DEFAULT_METRIC,
    eta: float = DEFAULT_ETA,
    dimensions: int | None = None,
) -> Consensus:
    """One clustering from several of the same objects.

    `clusterings` is a sequence or mapping of label vectors, an array with one row per clustering, or a pandas, polars
    or Arrow table with one column per clustering. Series and mappings from id to label are joined by id. A table may
    instead have a row per object and node: `long` names its columns of object, node and label, or is False.
    A table's columns vote as its file's would; `columns` ("*" for all) and `id_column` overrule that.

    `weights` has one number per clustering, or maps their keys to numbers. None, NaN and `pd.NA` are missing labels,
    and so is scikit-learn's -1; `missing`, a label or a list of them, replaces the rule for -1. `align_to` is an
    earlier result whose cluster numbers are kept. Raises `InputError`, a `ValueError`.
    """
    given = read_clusterings(clusterings, missing, long, columns, id_column)
    names = [str(key) for key in given.keys]
    if len(set(names)) < len(names):
        names = [f"{name} ({position})" for position, name in enumerate(names)]
    numbering = None
    if isinstance(align_to, Consensus):
        numbering = given.numbering(align_to.ids, align_to.labels.tolist(), align_to.names)
    elif align_to is not None:
        numbering = given.numbering_of(align_to)
    options = Options(
        k=None if k is None else whole(k, "k"),
        method=method,
        seed=whole(seed, "seed"),
        weights=None if weights is None else dict(zip(names, weights_of(weights, given.keys), strict=True)),
        metric=metric,
        eta=eta,
        dimensions=None if dimensions is None else whole(dimensions, "dimensions"),
        align_to=numbering,
    )
    outcome = run_ensemble(Ensemble(names, given.clusterings), options)
    notes = [note if isinstance(note, str) else note.worded(Reader.PYTHON) for note in given.notes]
    outcome = msgspec.structs.replace(outcome, notes=[*notes, *outcome.notes])
    rows = slice(None) if given.order is None else np.argsort(given.order)
    return Consensus.of(outcome, dict(zip(names, given.keys, strict=True)), given.ids, rows)


@worded_for_python()
def certify(
    clusterings: Any,
    consensus: Any,
    metric: str | Callable[[Array, Array], float] = DEFAULT_METRIC,
    weights: Any = None,
    *,
    missing: Any = None,
    long: Sequence[Hashable] | bool | None = None,
    columns: Sequence[Hashable] | str | None = None,
    id_column: Hashable | None = None,
    epsilon: float = 0.0,
) -> Certificate:
    """How near the best possible `consensus` is: its `objective`, a `lower_bound`, and the `gap` between them.

    `consensus` is a result of `combine` or a label vector from any tool. `metric` may be your own distance between
    two label vectors, if d(a, c) <= (1 + epsilon) · (d(a, b) + d(b, c)) always holds for it.
    """
    given = read_clusterings(clusterings, missing, long, columns, id_column)
    if isinstance(consensus, Consensus):
        ids = None if given.ids is None else consensus.ids
        consensus, missing = given.in_own_order(ids, consensus.labels.tolist()), -1
        if max(consensus) < 0:
            raise InputError("The consensus has none of the clusterings' ids. Give them its ids, or pass its labels.")
    labels = given.clustering_of(consensus, "The consensus", missing)
    weights = None if weights is None else weights_of(weights, given.keys)
    return certificate.certify(given.clusterings, labels, metric, weights, epsilon)


def weights_of(weights: Any, keys: list[Hashable]) -> list[float]:
    if hasattr(weights, "keys"):
        if unknown := set(weights.keys()) - set(keys):
            raise InputError(f"There is a weight for {unknown.pop()!r}, but no clustering has that key.")
        given = dict(weights)
        check_unlisted(
            dict(zip(map(str, given), weights_of(given.values(), list(given)), strict=True)), list(map(str, keys))
        )
        weights = [weights.get(key, 1) for key in keys]
    try:
        numbers = [float(weight) for weight in weights]
    except (TypeError, ValueError):
        raise InputError("The weights must be numbers, one for each clustering.") from None
    if len(numbers) != len(keys):
        raise InputError(f"There are {len(numbers):,} weights for {len(keys):,} clusterings.")
    return numbers


def whole(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    return int(value)
