"""New objects labelled in one process, exactly as a live fleet with the same models would label them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.ids import Ids
from treevote.ensemble.windows import window_numbers
from treevote.errors import InputError
from treevote.jobs.views import all_ids
from treevote.views.decision import Decided, Rule
from treevote.views.features import Features
from treevote.views.model import Model


@dataclass(frozen=True, eq=False)
class Labelled(Decided):
    """The rows are in the order of `ids`. An object of which no view has data is `UNDECIDED`, with no voter."""

    ids: Ids | None


def label(
    models: Mapping[str, Model], rule: Rule, views: Mapping[str, Features], names: Mapping[int, str] | None = None
) -> Labelled:
    """The state of every object of these views, which all have ids or else all have the same rows.

    A view with no model casts no vote. The first window has no past, as when a fleet goes live.
    """
    if not views:
        raise InputError("There are no views to label.")
    ids, first = all_ids(list(views.values())), next(iter(views.values()))
    sums = np.zeros((first.values.shape[0] if ids is None else len(ids), rule.width), np.int64)
    for name, view in views.items():
        if name in rule.weights:
            objects = slice(None) if ids is None or view.ids is None else view.ids.positions_in(ids)
            try:
                sums[objects] += rule.votes(name, models[name].rate(view))
            except InputError as error:
                raise InputError("View {name}: {error}", name=repr(name), error=error) from None
    numbers = window_numbers(ids, first.window_ms) if ids is not None and first.window_ms else None
    decided = rule.decide(sums, numbers, names)
    return Labelled(decided.states, decided.confidence, decided.voters, ids)
