"""What a live fleet would have said of the windows that came after a run."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np

from treevote.ensemble.windows import window_numbers
from treevote.errors import InputError, Option
from treevote.jobs.labelling import label
from treevote.jobs.sources import Sources
from treevote.protocol.handover import default_quorum, first_live_window, timeline_of
from treevote.protocol.job import Period
from treevote.protocol.outcome import Outcome
from treevote.protocol.timeline import Timeline
from treevote.views.model import Model


def replay(
    outcome: Outcome, models: Mapping[str, Model], sources: Sources, until_ms: int | None
) -> tuple[Timeline, int]:
    """The timeline of a fleet that went live with this run, and how many of its windows were learnt."""
    assert outcome.rule is not None
    learnt, quorum = timeline_of(outcome), default_quorum(len(sources.tables))
    window_ms, first = int(learnt.lengths_ms[0]), first_live_window(outcome, quorum)
    rule = msgspec.structs.replace(outcome.rule, quorum=quorum)
    voters = replace(sources, tables={name: sources.tables[name] for name in models})
    views = voters.read(Period(window_ms, first * window_ms, until_ms), models)
    if not any(view.ids for view in views.values()):
        raise InputError("No window is left to label after {option}.", option=Option("learn_until"))
    later = label(models, rule, views, outcome.names)
    assert later.ids is not None
    n_learnt = int(np.searchsorted(learnt.starts_ms, first * window_ms))
    starts_ms = np.r_[learnt.starts_ms[:n_learnt], window_numbers(later.ids, window_ms) * window_ms]
    return Timeline(
        starts_ms,
        np.full(len(starts_ms), window_ms),
        np.r_[learnt.clusters[:n_learnt], later.states],
        np.r_[learnt.confidence[:n_learnt], later.confidence],
        np.r_[learnt.voters[:n_learnt], later.voters],
        learnt.names,
    ), n_learnt
