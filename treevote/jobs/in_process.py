"""Measurements in, consensus out, in one process: what `treevote cluster` and `treevote.cluster` share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.ensemble.one_thread import one_thread
from treevote.errors import InputError
from treevote.limits import check_memory, check_size
from treevote.phrases import listed, quoted
from treevote.protocol.job import Evidence, Options
from treevote.protocol.outcome import Exclusion, Outcome
from treevote.protocol.run import check_options, run_holdings
from treevote.protocol.steps.learn import learn_alone
from treevote.views import one_table
from treevote.views.clusterers import Algorithm
from treevote.views.features import Features
from treevote.views.holding import ViewHolding, check_enough, hold, holding_of
from treevote.views.model import Model
from treevote.views.view import View

# The co-association is stored for up to this many clusters.
_MOST_PAIRED = 300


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
    holdings: Mapping[str, Holding]  # by voter: the views, or the resamples of one table
    models: Mapping[str, Model]  # by view


def cluster_views(
    views: Mapping[str, Features],
    settings: NodeSettings,
    options: Options,
    on_view: Callable[[str], None] | None = None,
    on_round: Callable[[str], None] | None = None,
) -> Clustered:
    """Several views vote as a fleet of nodes would. A single one is resampled."""
    if len(views) == 1:
        [(name, only)] = views.items()
        if on_view:
            on_view(name)
        return _resampled(name, only, settings, options, on_round)
    held = Held.of(views, settings, options, on_view)
    outcome, models = run_holdings(held.holdings, held.options_for(options), on_round)
    structure = any(
        _has_structure(each.view, options.seed) for each in held.holdings.values() if isinstance(each, ViewHolding)
    )
    return Clustered(msgspec.structs.replace(held.noted_in(outcome), structure=structure), held.holdings, models)


def all_ids(views: Sequence[Features]) -> Ids | None:
    """The objects of a run on these views, if they all have ids."""
    ids = [view.ids for view in views if view.ids is not None]
    return Ids.union(list({each.digest: each for each in ids}.values())) if len(ids) == len(views) else None


def positions_of(view: Features, ids: Ids | None) -> Array:
    """Where the view's objects stand among `ids`, in the order of the rows that they were read from."""
    positions = np.arange(len(view.values)) if ids is None or view.ids is None else view.ids.positions_in(ids)
    return positions if view.order is None else positions[view.order]


def _has_structure(view: View, seed: int) -> bool:
    with one_thread():
        return one_table.has_structure(view, np.random.default_rng(seed % 2**64))


def _about_choice(choice: one_table.Choice) -> list[str]:
    if not (choice.structure and choice.stabilities):
        return []
    others = listed([str(level) for level in choice.other_levels])
    return [
        f"k = {choice.k} was chosen for clusters that are stable and distinct. The agreement shown for each k is the "
        f"stability of its least stable cluster.{f' Other levels also fit: k = {others}.' if others else ''}"
    ]


def _resampled(
    name: str, table: Features, settings: NodeSettings, options: Options, on_round: Callable[[str], None] | None
) -> Clustered:
    check_options(options, [name])
    n_objects, given = len(table.values), settings.n_clusters or options.k
    check_size(n_objects, one_table.RESAMPLES)
    check_memory(4 * n_objects * one_table.RESAMPLES, f"Resampling {n_objects:,} objects")
    random = np.random.default_rng(options.seed % 2**64)
    with one_thread():
        try:
            check_enough(table.values, given)
            view, objects = one_table.view_alone(table, given, options.seed, settings.share_means)
        except InputError as error:
            raise InputError(f"View {quoted(name)}: {error}") from None
        choice = one_table.choose(view, given, random)
        resamples = one_table.resample(view.points, settings.algorithm, choice.k, random)
        held = (hold(view, objects, [codes], n_objects, table.ids) for codes in resamples)
        holdings = {f"resample-{number:02}": Holding(each.clustering, each.ids) for number, each in enumerate(held, 1)}
    # HDBSCAN finds its own count, so there the resamples choose.
    k = options.k or (None if settings.algorithm == Algorithm.HDBSCAN else choice.k)
    outcome, _ = run_holdings(holdings, msgspec.structs.replace(options, k=k, weights=None, explain=False), on_round)

    n_clusters = len(outcome.clusters)
    labels = np.searchsorted(outcome.clusters, outcome.labels, side="right")
    model, means = learn_alone(name, view, Clustering(labels[objects], n_clusters), options.seed)
    shares = None
    if n_clusters <= _MOST_PAIRED:
        shares = one_table.pair_shares([each.clustering for each in holdings.values()], labels, n_clusters)
    outcome = msgspec.structs.replace(
        outcome,
        options=msgspec.structs.replace(outcome.options, k=options.k),
        structure=choice.structure,
        evidence=[Evidence(*each) for each in choice.stabilities.items()] if k else outcome.evidence,
        pair_shares=None if shares is None else shares.round(4).tolist(),
        means=means,
        # That resamples repeat one another, or that one strays, is what stability measures.
        notes=_about_choice(choice) if k else [],
        other_levels=list(choice.other_levels) if k else outcome.other_levels,
        nodes=[msgspec.structs.replace(node, odd=False) for node in outcome.nodes],
    )
    return Clustered(outcome, holdings, {name: model})
