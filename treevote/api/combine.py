"""`combine` and `certify` for Python programs: users' containers in, plain arrays out."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from treevote.api.containers import read_clusterings, sorted_ids
from treevote.ensemble.certificates import certificate
from treevote.ensemble.certificates.certificate import Certificate
from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.weights import check_unlisted
from treevote.errors import InputError
from treevote.files.output import check_writable, write_atomically
from treevote.phrases import counted
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import run_ensemble

_ROWS_SHOWN = 12


@dataclass(frozen=True, eq=False)
class Consensus:
    """The result of `combine`. Its arrays have one row per object, in the order of the input."""

    labels: Array  # clusters from 0, largest first, unless aligned; -1 where no clustering labelled the object
    k: int
    objective: float  # the weighted sum of the clusterings' distances to `labels`
    ids: Any = field(repr=False)  # the pandas index or the list of ids that the rows follow, or None
    agreement: dict[Hashable, float | None] = field(repr=False)  # by each voter's key or position
    odd: list[Hashable]  # the clusterings that do not agree with the rest
    evidence: dict[int, float] = field(repr=False)  # when k was chosen: the mean agreement for the numbers around it
    notes: list[str]
    _outcome: Outcome = field(repr=False)
    _rows: Array | slice = field(repr=False)

    @classmethod
    def of(
        cls, outcome: Outcome, keys: Mapping[str, Hashable], ids: Any, rows: Array | slice, **own_fields: Any
    ) -> Self:
        """`keys` are the user's for each node's name. Row `i` of the input is object `rows[i]` of the outcome."""
        return cls(
            labels=outcome.labels[rows].astype(np.int64),
            k=len(outcome.clusters),
            objective=outcome.objective or 0,
            ids=ids,
            agreement={keys[node.name]: node.agreement for node in outcome.nodes},
            odd=[keys[node.name] for node in outcome.nodes if node.odd],
            evidence={each.k: each.agreement for each in outcome.evidence},
            notes=outcome.notes,
            _outcome=outcome,
            _rows=rows,
            **own_fields,
        )

    @property
    def clusters(self) -> list[int]:
        """The cluster numbers in use, ascending: one for each column of `memberships`."""
        return self._outcome.clusters

    @property
    def names(self) -> dict[int, str]:
        """By cluster number, the names that `align_to` carried along."""
        return self._outcome.names

    @cached_property
    def confidence(self) -> Array:
        """The share of the votes that went to each object's cluster; NaN where it has none."""
        return self._outcome.confidence()[self._rows]

    @cached_property
    def memberships(self) -> Array:
        """Each object's share of the votes for each cluster, shape (n_objects, k)."""
        return self._outcome.memberships()[self._rows]

    def to_frame(self) -> Any:
        """A pandas DataFrame of what `--out` writes, with the ids as its index. An object with no cluster has -1."""
        try:
            import pandas as pd
        except ImportError:
            raise ImportError("to_frame() needs pandas. Install it, or use .ids, .labels and .confidence.") from None
        columns: dict[str, Any] = {"cluster": self.labels, "confidence": self.confidence}
        if self.names:
            columns["name"] = list(map(self.names.get, self.labels.tolist()))
        frame = pd.DataFrame(columns, self.ids)
        return frame.rename_axis("id") if frame.index.names == [None] else frame

    def report(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the page that explains the result. Without `force`, it replaces only an earlier output of treevote."""
        from treevote.report.findings import Findings
        from treevote.report.page import render_report

        try:
            check_writable([Path(path)], [], force=force)
        except InputError as error:
            raise InputError(str(error).replace("--force", "force=True")) from None
        outcome = self._outcome
        if outcome.ids is None and self.ids is not None and (ids := sorted_ids(self.ids)):
            outcome = msgspec.structs.replace(outcome, ids=ids[0])
        write_atomically(Path(path), render_report(Findings(outcome, description=self._headline())))

    def _repr_html_(self) -> str:
        """What a notebook shows: the largest clusters, and the notes."""
        places = np.searchsorted(self.clusters, self.labels[self.labels >= 0])
        sizes = np.bincount(places, minlength=self.k)
        sums = np.bincount(places, self.confidence[self.labels >= 0], self.k)
        rows = [
            f"<tr><td>{self.clusters[place]} {escape(self.names.get(self.clusters[place], ''))}</td>"
            f"<td>{sizes[place]:,}</td><td>{sums[place] / max(sizes[place], 1):.0%}</td></tr>"
            for place in np.argsort(-sizes, kind="stable")[:_ROWS_SHOWN].tolist()
        ]
        if self.k > _ROWS_SHOWN:
            rows.append(f'<tr><td colspan="3">and {self.k - _ROWS_SHOWN:,} more</td></tr>')
        return (
            f"<div><p><b>{self._headline()}</b></p><table><thead><tr><th>Cluster</th><th>Objects</th>"
            f"<th>Mean confidence</th></tr></thead><tbody>{''.join(rows)}</tbody></table>"
            f"{''.join(f'<p>{escape(note)}</p>' for note in self.notes)}</div>"
        )

    def _headline(self) -> str:
        clusters, objects = counted(self.k, "cluster"), counted(len(self.labels), "object")
        return f"{clusters} of {objects}, from {counted(len(self.agreement), 'clustering')}."


def combine(
    clusterings: Any,
    k: int | None = None,
    method: str = "vote",
    weights: Any = None,
    seed: int = 0,
    *,
    missing: Any = None,
    align_to: Any = None,
    long: Sequence[Hashable] | bool | None = None,
    metric: str = "matching",
    eta: float = 0.1,
    dimensions: int | None = None,
) -> Consensus:
    """One clustering from several of the same objects.

    `clusterings` is a sequence or mapping of label vectors, an array with one row per clustering, or a pandas, polars
    or Arrow table with one column per clustering. Series and mappings from id to label are joined by id. A table may
    instead have a row per object and node: `long` names its columns of object, node and label, or is False.

    `weights` has one number per clustering, or maps their keys to numbers. None, NaN and `pd.NA` are missing labels,
    and so is scikit-learn's -1; `missing`, a label or a list of them, replaces the rule for -1. `align_to` is an
    earlier result whose cluster numbers are kept. Raises `InputError`, a `ValueError`.
    """
    given = read_clusterings(clusterings, missing, long)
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
    outcome = msgspec.structs.replace(outcome, notes=[*given.notes, *outcome.notes])
    rows = slice(None) if given.order is None else np.argsort(given.order)
    return Consensus.of(outcome, dict(zip(names, given.keys, strict=True)), given.ids, rows)


def certify(
    clusterings: Any,
    consensus: Any,
    metric: str | Callable[[Array, Array], float] = "matching",
    weights: Any = None,
    *,
    missing: Any = None,
    long: Sequence[Hashable] | bool | None = None,
    epsilon: float = 0.0,
) -> Certificate:
    """How near the best possible `consensus` is: its `objective`, a `lower_bound`, and the `gap` between them.

    `consensus` is a result of `combine` or a label vector from any tool. `metric` may be your own distance between
    two label vectors, if d(a, c) <= (1 + epsilon) · (d(a, b) + d(b, c)) always holds for it.
    """
    given = read_clusterings(clusterings, missing, long)
    if isinstance(consensus, Consensus):
        consensus, missing = consensus.labels, -1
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
