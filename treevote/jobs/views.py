"""Views as a job's inputs: each is clustered as a node would, and their objects are joined."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Ensemble, Holding
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.files.inputs.ensemble import abridged
from treevote.files.inputs.label_file import Classes
from treevote.phrases import counted, length_text, quoted
from treevote.protocol.inputs import Inputs
from treevote.protocol.job import Numbering, Options
from treevote.protocol.outcome import Exclusion
from treevote.protocol.run import check_options
from treevote.views.clusterers import Algorithm
from treevote.views.features import Features
from treevote.views.holding import holding_of


@dataclass(frozen=True)
class NodeSettings:
    """What `treevote node` is told of how to cluster its measurements."""

    algorithm: Algorithm = Algorithm.AUTO
    n_clusters: int | None = None
    share_means: bool = False


def inputs_of(
    views: Mapping[str, Features],
    settings: NodeSettings,
    options: Options,
    on_view: Callable[[str], None] | None = None,
) -> Inputs:
    """A view that cannot be clustered abstains, as a node does."""
    check_options(options, views)
    own = settings.algorithm, settings.n_clusters, options.snapshot_request, settings.share_means
    holdings, errors = {}, {}
    for name, view in views.items():
        if on_view:
            on_view(name)
        try:
            holdings[name] = holding_of(view, *own)
        except InputError as error:
            errors[name] = error
    if not holdings:
        first = next(iter(errors))
        raise InputError("View {name}: {error}", name=quoted(first), error=errors[first])
    return replace(_joined(views, holdings), abstaining=[Exclusion(name, str(each)) for name, each in errors.items()])


def _joined(views: Mapping[str, Features], holdings: Mapping[str, Holding]) -> Inputs:
    voting = [views[name] for name in holdings]
    ids, order, window_ms = all_ids(voting), None, voting[0].window_ms
    n_objects = voting[0].values.shape[0] if ids is None else len(ids)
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
        notes=abridged([note for view in views.values() for note in view.notes]),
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
        return np.arange(views[0].values.shape[0] if ids is None else len(ids))
    positions = np.concatenate([_positions(view, ids) for view in views])
    return positions[np.sort(np.unique(positions, return_index=True)[1])]


def _positions(view: Features, ids: Ids | None) -> Array:
    positions = np.arange(view.values.shape[0]) if ids is None or view.ids is None else view.ids.positions_in(ids)
    return positions if view.order is None else positions[view.order]


def as_examples(known: Classes, ids: Ids | None) -> Numbering:
    """The known classes of these objects, as `Options.examples` holds them."""
    return Numbering(ids, known.labels.astype(np.int64) - 1, dict(enumerate(known.names)))
