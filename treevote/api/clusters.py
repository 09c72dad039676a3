"""What `cluster` returns to a Python program: a consensus that can also label new objects."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import numpy as np

from treevote.api.results import Consensus, frame_of
from treevote.api.tables import by_key, check_joinable, own_ids, source_of
from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import window_ids, window_numbers
from treevote.errors import InputError, worded_for_python
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions, zone_of
from treevote.jobs.labelling import Labelled, label
from treevote.jobs.sources import Sources
from treevote.jobs.views import rows_in_order
from treevote.phrases import length_text, listed, quoted
from treevote.protocol.job import Period
from treevote.protocol.sentences import sentences
from treevote.views.decision import UNDECIDED, UNFAMILIAR
from treevote.views.features import Features
from treevote.views.model import Model

# A longer gap between two windows is taken for a wrong clock, and its windows are not listed.
_LONGEST_GAP = 100_000


@dataclass(frozen=True, eq=False)
class Labels:
    """New objects' clusters, with a row for each object."""

    ids: Any = field(repr=False)  # a pandas index or a list, or None where the objects are known by position
    labels: Array  # -1 where the object is unfamiliar, or there are no data
    confidence: Array  # the chance that the label is right; NaN where there is none
    unfamiliar: Array  # whether it is unlike anything learnt
    no_data: Array  # whether no view has a measurement of it
    names: dict[int, str]

    def to_frame(self) -> Any:
        """A pandas DataFrame of these columns, by id."""
        return frame_of(self.ids, self.labels, self.confidence, self.names).assign(
            unfamiliar=self.unfamiliar, no_data=self.no_data
        )


@dataclass(frozen=True, eq=False)
class Clusters(Consensus):
    """The result of `cluster`: that of `combine`, and a model of each view."""

    _names: Mapping[Hashable, str] = field(repr=False)  # each view's name in the run, by the user's key
    _models: Mapping[str, Model] = field(repr=False)
    _reading: ReadOptions = field(repr=False)
    _log: LogOptions = field(repr=False)

    @property
    def structure(self) -> bool:
        """Whether, in some view, gaps or valleys part the clusters. If not, they are cuts of one lump."""
        return bool(self._outcome.structure)

    @property
    def stability(self) -> dict[int, float]:
        """By cluster number, how often two of its objects are put together."""
        return dict(zip(self.clusters, self._outcome.stability(), strict=True))

    @property
    def sentences(self) -> dict[int, str]:
        """By cluster number: its most telling columns and, for windows, its usual hours and how long it lasts."""
        return sentences(self._outcome, self._zone)

    @property
    def window(self) -> str | None:
        """The length of the windows, such as "5min"."""
        period = self._outcome.options.period
        return None if period is None else length_text(period.window_ms)

    @property
    def held_out(self) -> float | None:
        """The share of the windows that got their state again from models that had not seen them."""
        return self._outcome.held_out

    @worded_for_python()
    def predict(self, views: Any) -> Array:
        """The cluster of each new object, in the order in which `cluster` would give them.

        `views` are given as they were to `cluster`; a mapping may leave some out. An object gets -1 if it has no
        measurement, or is unlike anything learnt.
        """
        labelled, rows = self._labelled(views)
        return labelled.states[rows].clip(-1)

    @worded_for_python()
    def label(self, views: Any) -> Labels:
        """As `predict`, with each object's id and confidence, and why it has no cluster. It lists empty windows too."""
        labelled, rows = self._labelled(views)
        states, confidence, ids = labelled.states, labelled.confidence, labelled.ids
        if ids is not None and (period := self._outcome.options.period):
            numbers = window_numbers(ids, period.window_ms)
            steps = np.diff(numbers, append=numbers[-1] + 1)
            counts = np.where(steps > _LONGEST_GAP, 1, steps)
            places, rows = np.cumsum(counts) - counts, np.arange(counts.sum())
            ids = window_ids(rows + np.repeat(numbers - places, counts), period.window_ms)
            states, confidence = np.full(len(rows), UNDECIDED), np.zeros(len(rows))
            states[places], confidence[places] = labelled.states, labelled.confidence
        states = states[rows]
        return Labels(
            own_ids(list(by_key(views).values()), ids, rows),
            states.clip(-1),
            np.where(states >= 0, confidence[rows], np.nan),
            states == UNFAMILIAR,
            states == UNDECIDED,
            self.names,
        )

    @property
    def _zone(self) -> tzinfo | None:
        return zone_of(self._log.timezone)

    def _labelled(self, views: Any) -> tuple[Labelled, Array]:
        """The new objects' states, and their positions in the order of the user's rows."""
        outcome, read = self._outcome, self._read(views)
        if not any(view.values.shape[0] for view in read.values()):
            raise InputError("No window of these logs has closed yet. Give more rows.")
        assert outcome.rule is not None
        labelled = label(self._models, outcome.rule, read, self.names)
        return labelled, rows_in_order(list(read.values()), labelled.ids)

    def _read(self, views: Any) -> dict[str, Features]:
        tables, period = by_key(views), self._outcome.options.period
        if not isinstance(views, Mapping):
            if len(tables) != len(self._names):
                raise InputError(
                    f"The clusters were learnt on {len(self._names):,} views, and these are {len(tables):,}."
                )
            tables = dict(zip(self._names, tables.values(), strict=True))
        if unknown := [key for key in tables if key not in self._names]:
            raise InputError(f"There was no view {unknown[0]!r}. The views are {listed(map(repr, self._names))}.")
        columns = {name: model.columns for name, model in self._models.items()}
        how = self._reading, self._log, period is not None
        sources = {
            self._names[key]: source_of(key, table, *how, columns.get(self._names[key], ()))
            for key, table in tables.items()
        }
        read = Sources(sources, dict.fromkeys(sources, self._reading), self._log).read(
            period and Period(period.window_ms), self._models
        )
        check_joinable(list(read.values()))
        for key in tables:
            view = read[self._names[key]]
            if lacking := sorted(set(columns.get(self._names[key], ())) - set(view.names)):
                raise InputError(
                    f"View {key!r} was learnt with column {listed(map(quoted, lacking))}, which it now lacks."
                )
        return read
