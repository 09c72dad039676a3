"""What a job starts from, whether it was read as labels or as measurements, or was made up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.holdings import Ensemble, Holding
from treevote.errors import Message
from treevote.protocol.job import Options
from treevote.protocol.outcome import Exclusion, Outcome
from treevote.protocol.run import run_holdings
from treevote.views.features import Features
from treevote.views.model import Model


@dataclass(frozen=True, eq=False)
class Inputs:
    """`ensemble` has each voter's first clustering. Positions and the truth follow the order of its ids."""

    ensemble: Ensemble
    first_order: Array | None = None  # every object's position: those of the first file as its rows go, then the others
    truth: Clustering | None = None
    description: str = ""
    notes: Sequence[Message | str] = ()
    views: Mapping[str, Features] = field(default_factory=dict)  # by name, where the inputs are measurements
    view_holdings: Mapping[str, Holding] = field(default_factory=dict)  # of those views that could be clustered
    abstaining: Sequence[Exclusion] = ()  # the other views

    @property
    def holdings(self) -> Mapping[str, Holding]:
        """What each voter would hold as a node of a fleet."""
        return self.view_holdings or self.ensemble.holdings()

    def for_voters(self, options: Options) -> Options:
        """The options, without the weights of views that abstain."""
        absent = {each.name for each in self.abstaining}
        weights = options.weights and {name: each for name, each in options.weights.items() if name not in absent}
        return msgspec.structs.replace(options, weights=weights)

    def noted_in(self, outcome: Outcome) -> Outcome:
        """The outcome, with the views that abstain among those that it left out."""
        excluded = sorted([*outcome.excluded, *self.abstaining], key=lambda each: each.name)
        return msgspec.structs.replace(outcome, excluded=excluded)

    def run(self, options: Options, on_round: Callable[[str], None] | None = None) -> tuple[Outcome, dict[str, Model]]:
        """A run with every node in this process, and the models that it left, by the view's name."""
        outcome, models = run_holdings(self.holdings, self.for_voters(options), on_round)
        return self.noted_in(outcome), models
