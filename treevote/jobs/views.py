"""From sources of measurements to a job's inputs: each is read as a view, and clustered as a node would."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Ensemble, Holding
from treevote.ensemble.ids import Ids
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Table
from treevote.files.inputs.ensemble import abridged
from treevote.files.logs.options import LogOptions, length_text
from treevote.files.logs.view import read_view
from treevote.phrases import counted
from treevote.protocol.inputs import Inputs
from treevote.protocol.job import Period
from treevote.views.features import Features
from treevote.views.model import Model


@dataclass(frozen=True)
class Sources:
    """By each view's name: a file, a frame's cells, or features that need no reading."""

    tables: Mapping[str, Path | Table | Features]
    readings: Mapping[str, ReadOptions]
    log: LogOptions
    on_read: Callable[[str], None] = field(default=lambda name: None)

    def read(self, period: Period | None, models: Mapping[str, Model] | None = None) -> dict[str, Features]:
        """A view that has a model is read as it was when that was learnt."""
        views = {}
        for name, table in self.tables.items():
            self.on_read(name)
            recipe = models[name].recipe if models and name in models else b""
            if isinstance(table, Features):
                views[name] = table
            else:
                views[name] = read_view(table, self.readings[name], self.log, period, recipe)
        return views


def inputs_of(views: Mapping[str, Features], holdings: Mapping[str, Holding]) -> Inputs:
    """The voters' first clusterings, and what to say of the views."""
    voting = [view for name, view in views.items() if name in holdings or len(views) == 1]
    ids, order, window_ms = all_ids(voting), None, voting[0].window_ms
    n_objects = len(voting[0].values) if ids is None else len(ids)
    clusterings = [
        each.clustering
        if ids is None or each.ids is None or len(each.ids) == n_objects
        else each.clustering.spread(each.ids.positions_in(ids), n_objects)
        for each in holdings.values()
    ]
    if ids is not None and window_ms is None:
        order = rows_in_order(voting, ids)
    objects = counted(n_objects, "object")
    if window_ms is not None:
        objects = f"{counted(n_objects, 'window')} of {length_text(window_ms)}"
    features = counted(sum(len(view.used) for view in views.values()), "feature")
    return Inputs(
        Ensemble(list(holdings), clusterings, ids),
        order,
        description=f"Read {objects} with {features}, in {counted(len(views), 'view')}.",
        notes=abridged([str(note) for view in views.values() for note in view.notes]),
        views=views,
        view_holdings=holdings,
    )


def all_ids(views: list[Features]) -> Ids | None:
    """The objects of a run on these views, if they all have ids."""
    ids = [view.ids for view in views if view.ids is not None]
    return Ids.union(list({each.digest: each for each in ids}.values())) if len(ids) == len(views) else None


def rows_in_order(views: list[Features], ids: Ids | None) -> Array:
    """Every object's position, in the order in which the views' rows first show it. Windows go in order of time."""
    if all(view.order is None for view in views):
        return np.arange(len(views[0].values) if ids is None else len(ids))
    positions = np.concatenate([_positions(view, ids) for view in views])
    return positions[np.sort(np.unique(positions, return_index=True)[1])]


def _positions(view: Features, ids: Ids | None) -> Array:
    positions = np.arange(len(view.values)) if ids is None or view.ids is None else view.ids.positions_in(ids)
    return positions if view.order is None else positions[view.order]
