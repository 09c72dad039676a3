"""What `combine` and `cluster` return to a Python program."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np

from treevote.api.containers import sorted_ids
from treevote.ensemble.clustering import Array
from treevote.errors import worded_for_python
from treevote.files.output import check_writable, write_atomically
from treevote.phrases import counted
from treevote.protocol.outcome import Outcome
from treevote.report.scatter import Scatter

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
    _scatter: Scatter | None = field(default=None, repr=False, kw_only=True)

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
        """By cluster number, the names that `examples` gave, or that `align_to` carried along."""
        return self._outcome.names

    @cached_property
    def confidence(self) -> Array:
        """The share of the votes that went to each object's cluster; NaN where it has none."""
        return self._outcome.confidence[self._rows]

    @cached_property
    def memberships(self) -> Array:
        """Each object's share of the votes for each cluster, shape (n_objects, k)."""
        return self._outcome.memberships()[self._rows]

    def to_frame(self) -> Any:
        """A pandas DataFrame of what `--out` writes, with the ids as its index. An object with no cluster has -1."""
        return frame_of(self.ids, self.labels, self.confidence, self.names)

    @worded_for_python()
    def report(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the page that explains the result. Without `force`, it replaces only an earlier output of treevote."""
        from treevote.report.findings import Findings
        from treevote.report.page import render_report

        check_writable([Path(path)], [], force=force)
        outcome = self._outcome
        if outcome.ids is None and self.ids is not None and (ids := sorted_ids(self.ids)):
            outcome = msgspec.structs.replace(outcome, ids=ids[0])
        findings = Findings(outcome, self._headline(), scatter=self._scatter, zone=self._zone)
        write_atomically(Path(path), render_report(findings))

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

    @property
    def _zone(self) -> tzinfo | None:
        return None

    def _headline(self) -> str:
        clusters, objects = counted(self.k, "cluster"), counted(len(self.labels), "object")
        return f"{clusters} of {objects}, from {counted(len(self.agreement), 'clustering')}."


def frame_of(ids: Any, labels: Array, confidence: Array, names: Mapping[int, str]) -> Any:
    try:
        import pandas as pd
    except ImportError:
        raise ImportError("to_frame() needs pandas. Install it, or use .ids, .labels and .confidence.") from None
    columns: dict[str, Any] = {"cluster": labels, "confidence": confidence}
    if names:
        columns["name"] = list(map(names.get, labels.tolist()))
    frame = pd.DataFrame(columns, ids)
    return frame.rename_axis("id") if frame.index.names == [None] else frame
