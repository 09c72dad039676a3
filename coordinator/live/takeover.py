"""Whether a finished run takes over the timeline and the labelling, and with what plan. These functions block."""

from itertools import count

import numpy as np
from msgspec.structs import replace

from treevote.coordinator.live.known_states import examples_for, known_states
from treevote.coordinator.live.name_changes import name_changes
from treevote.coordinator.status import RunRequest
from treevote.coordinator.store.records import LivePlan, RunDetails
from treevote.coordinator.store.store import Store
from treevote.errors import InputError, Option
from treevote.phrases import counted, listed
from treevote.protocol.handover import first_live_window, timeline_of
from treevote.protocol.outcome import Outcome
from treevote.protocol.steps.numbering import earlier_numbers, number_clusters
from treevote.protocol.steps.roll_call import NO_WEIGHT
from treevote.protocol.timeline import Timeline
from treevote.views.decision import Rule


def conclude(
    store: Store, number: int, request: RunRequest, outcome: Outcome, model_id: int, lacking: set[str], now_ms: int
) -> None:
    """Store a run, and let it take over unless it is only a trial or is held back.

    `lacking` has the nodes that could not store their models.
    """
    details = RunDetails(request.topology, request.min_nodes, model_id)
    if outcome.options.period is None:
        store.finish_run(number, outcome, details)
        return
    examples = examples_for(store.timeline, request.examples, outcome.options)
    if not examples and store.timeline.examples():
        note = "Only --method vote learns from examples, so those that were taught were not used."
        outcome = replace(outcome, notes=[*outcome.notes, note])
    known = store.timeline.states(retired_too=True)
    states = _states_of(outcome, request, store, {each.name for each in examples})
    names = {each: name for each, state in states.items() if (name := known.get(state) or outcome.names.get(each))}
    # Only the names that the run brings are stored with it. The others belong to the states, and may change.
    outcome = replace(
        outcome, names={cluster: name for cluster, name in names.items() if not known.get(states[cluster])}
    )
    learnt, is_meant = timeline_of(outcome), request.live or store.live.plan() is None
    reason = _too_few_models(outcome, lacking) if request.live else ""
    if is_meant and not reason:
        reason = name_changes(store, outcome, learnt, names, examples)
    held_back = f"{reason} `treevote live --use {number}` accepts it." if reason else None
    with store.database.transaction():
        store.finish_run(number, outcome, details, list(states.values()), held_back)
        if is_meant and not reason:
            plan = _plan_of(store, number, outcome, learnt, now_ms) if request.live else None
            store.enter_run(number, outcome, learnt, plan)


def use(store: Store, number: int, now_ms: int) -> None:
    """Label with a stored run's model, from the end of that run's windows on."""
    outcome, plan = store.outcome(number), store.live.plan()
    if outcome.options.period is None:
        raise InputError(
            f"Run {number} had no {{window}}, so it cannot label windows of time.", window=Option("window")
        )
    if plan is None or plan.run != number:
        learnt = timeline_of(outcome)
        store.enter_run(number, outcome, learnt, _plan_of(store, number, outcome, learnt, now_ms))


def _plan_of(store: Store, number: int, outcome: Outcome, learnt: Timeline, now_ms: int) -> LivePlan:
    options, before = outcome.options, store.live.plan()
    window_ms = int(learnt.lengths_ms[0])
    numbers, now = learnt.starts_ms // window_ms, now_ms // window_ms
    if (first := first_live_window(outcome, options.min_nodes)) > now:
        # Rows that are dated ahead must not put the labelling off until their time.
        first = int(max(numbers[(numbers < now) & (learnt.voters >= options.min_nodes)], default=now - 1)) + 1
    weights = dict.fromkeys((node.name for node in outcome.nodes), 1)
    return LivePlan(
        run=number,
        model_id=store.details(number).model_id or number,
        window_ms=window_ms,
        learnt=(int(numbers[0]), first),
        first=first,
        rule=outcome.rule or Rule.of(outcome.clusters, weights, options.min_nodes, numbers, learnt.clusters),
        deliver=options.deliver,
        kept_from=max(first, -(-store.timeline.end_of_other_lengths(window_ms, now_ms) // window_ms)),
        seed=options.seed,
        unwanted=[each.name for each in outcome.excluded if each.reason == NO_WEIGHT],
        earlier_run=before.run if before else None,
    )


def _states_of(outcome: Outcome, request: RunRequest, store: Store, taught: set[str]) -> dict[int, int]:
    """The number of the state that each cluster is, whatever numbers `--align-to` gave the clusters."""
    assert outcome.options.period is not None
    states, known = {cluster: cluster for cluster in outcome.clusters}, store.timeline.states(retired_too=True)
    if request.options.align_to is not None and known:
        past = known_states(outcome.options.period, store.timeline)
        labels = np.searchsorted(outcome.clusters, outcome.labels, "right")
        earlier = earlier_numbers(past, outcome.ids, len(labels))
        numbers = number_clusters(labels[labels > 0], earlier[labels > 0], past.first_free)
        states = {cluster: numbers[label] for label, cluster in enumerate(outcome.clusters, 1)}
    fresh = count(max([*known, *states.values()]) + 1)
    for cluster, name in outcome.names.items():
        if name in taught and known.get(states[cluster]) not in (None, name):
            namesakes = (number for number, each in known.items() if each == name and number not in states.values())
            states[cluster] = next(namesakes, next(fresh))
    return states


def _too_few_models(outcome: Outcome, lacking: set[str]) -> str:
    n_stored = len(outcome.rule.weights.keys() - lacking) if outcome.rule else 0
    if n_stored >= outcome.options.min_nodes:
        return ""
    cause = f"{listed(sorted(lacking))} could not. Is a disk full?" if lacking else "Only a node with a log learns one."
    return f"{counted(n_stored, 'node')} stored the new model, and a window needs {outcome.options.min_nodes}. {cause}"
