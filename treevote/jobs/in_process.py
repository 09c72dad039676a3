"""Measurements in, consensus out, in one process: what `treevote cluster` and `treevote.cluster` share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.phrases import quoted
from treevote.protocol.job import Options
from treevote.protocol.outcome import Exclusion, Outcome
from treevote.protocol.run import check_options, run_holdings
from treevote.views.clusterers import Algorithm
from treevote.views.features import Features
from treevote.views.holding import holding_of
from treevote.views.model import Model


@dataclass(frozen=True)
class NodeSettings:
    """What `treevote node` is told of how to cluster its measurements."""

    algorithm: Algorithm = Algorithm.AUTO
    n_clusters: int | None = None
    share_means: bool = False


@dataclass(frozen=True)
class Held:
    """What a node would make of each view. One that cannot be clustered abstains, as a node does."""

    holdings: dict[str, Holding]
    abstaining: list[Exclusion]

    @classmethod
    def of(
        cls,
        views: Mapping[str, Features],
        settings: NodeSettings,
        options: Options,
        on_view: Callable[[str], None] | None = None,
    ) -> Self:
        check_options(options, views)
        holdings, abstaining = {}, []
        for name, view in views.items():
            if on_view:
                on_view(name)
            own = settings.algorithm, settings.n_clusters, options.snapshot_request, settings.share_means
            try:
                holdings[name] = holding_of(view, *own)
            except InputError as error:
                abstaining.append(Exclusion(name, str(error)))
        if not holdings:
            raise InputError(f"View {quoted(abstaining[0].name)}: {abstaining[0].reason}")
        return cls(holdings, abstaining)

    def options_for(self, options: Options) -> Options:
        weights = options.weights and {name: each for name, each in options.weights.items() if name in self.holdings}
        return msgspec.structs.replace(options, weights=weights)

    def noted_in(self, outcome: Outcome) -> Outcome:
        excluded = sorted([*outcome.excluded, *self.abstaining], key=lambda each: each.name)
        return msgspec.structs.replace(outcome, excluded=excluded)


@dataclass(frozen=True)
class Clustered:
    outcome: Outcome
    holdings: Mapping[str, Holding]
    models: Mapping[str, Model]  # by view


def cluster_views(
    views: Mapping[str, Features],
    settings: NodeSettings,
    options: Options,
    on_view: Callable[[str], None] | None = None,
    on_round: Callable[[str], None] | None = None,
) -> Clustered:
    """The views vote as a fleet of nodes would."""
    held = Held.of(views, settings, options, on_view)
    outcome, models = run_holdings(held.holdings, held.options_for(options), on_round)
    return Clustered(held.noted_in(outcome), held.holdings, models)


def all_ids(views: Sequence[Features]) -> Ids | None:
    """The objects of a run on these views, if they all have ids."""
    ids = [view.ids for view in views if view.ids is not None]
    return Ids.union(list({each.digest: each for each in ids}.values())) if len(ids) == len(views) else None


def positions_of(view: Features, ids: Ids | None) -> Array:
    """Where the view's objects stand among `ids`, in the order of the rows that they were read from."""
    positions = np.arange(len(view.values)) if ids is None or view.ids is None else view.ids.positions_in(ids)
    return positions if view.order is None else positions[view.order]
