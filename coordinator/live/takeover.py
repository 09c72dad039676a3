"""Whether a finished run takes over the timeline and the labelling, and with what plan. These functions block."""

from collections import Counter
from collections.abc import Mapping
from itertools import count

import numpy as np
from msgspec.structs import replace

from treevote.coordinator.live.known_states import known_states
from treevote.coordinator.status import RunRequest
from treevote.coordinator.store.records import LivePlan, RunDetails, StoredTopology, converted
from treevote.coordinator.store.store import Store
from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import window_numbers
from treevote.errors import InputError, Option
from treevote.phrases import counted, listed, quoted
from treevote.protocol.handover import first_live_window, timeline_of
from treevote.protocol.outcome import Outcome
from treevote.protocol.steps.numbering import earlier_numbers, number_clusters
from treevote.protocol.timeline import example_windows
from treevote.views.decision import Rule

# A name has changed its meaning if this share of its windows leave it, or come to it, and they are more than a few.
_MUCH, _FEW_WINDOWS = 0.2, 5


def conclude(
    store: Store, number: int, request: RunRequest, outcome: Outcome, model_id: int, lacking: set[str], now_ms: int
) -> None:
    """Store a run, and let it take over unless it is only a trial or is held back.

    `lacking` has the nodes that could not store their models.
    """
    details = RunDetails(converted(request.topology, StoredTopology), request.min_nodes, model_id)
    if outcome.options.period is None:
        store.finish_run(number, outcome, details)
        return
    examples = [*store.timeline.examples(), *request.examples]
    states, known = (
        _states_of(outcome, request, store, {each.name for each in examples}),
        store.timeline.states(retired_too=True),
    )
    names = {
        cluster: name for cluster, state in states.items() if (name := known.get(state) or outcome.names.get(cluster))
    }
    reason = None
    if is_meant := request.live or store.live.plan() is None:
        taught = example_windows(examples, outcome.options.period.window_ms)
        assert taught.ids is not None
        changes = _changes(store, outcome, names, window_numbers(taught.ids, outcome.options.period.window_ms))
        reason = (request.live and _too_few_models(outcome, lacking)) or (
            changes and _explained(changes, outcome, store, bool(examples))
        )
    # Only the names that the run brings are stored with it. The others belong to the states, and may change.
    outcome = replace(
        outcome, names={cluster: name for cluster, name in names.items() if not known.get(states[cluster])}
    )
    unused = f"{reason or 'It could not take over.'} `treevote live --use {number}` accepts it." if is_meant else None
    store.finish_run(number, outcome, details, list(states.values()), unused)
    if is_meant and not reason:
        store.enter_run(number, outcome, _plan_of(store, number, outcome, now_ms) if request.live else None)


def use(store: Store, number: int, now_ms: int) -> None:
    """Label with a stored run's model, from the end of that run's windows on."""
    outcome, plan = store.outcome(number), store.live.plan()
    if outcome.options.period is None:
        raise InputError(
            f"Run {number} had no {{window}}, so it cannot label windows of time.", window=Option("window")
        )
    if plan is None or plan.run != number:
        store.enter_run(number, outcome, _plan_of(store, number, outcome, now_ms))


def _plan_of(store: Store, number: int, outcome: Outcome, now_ms: int) -> LivePlan:
    options, learnt, before = outcome.options, timeline_of(outcome), store.live.plan()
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
        unwanted=[each.name for each in outcome.excluded if (options.weights or {}).get(each.name) == 0],
        earlier_run=before.run if before else None,
    )


def _states_of(outcome: Outcome, request: RunRequest, store: Store, taught: set[str]) -> dict[int, int]:
    """The number of the state that each cluster is, whatever numbers `--align-to` gave the clusters."""
    assert outcome.options.period is not None
    states, known = {cluster: cluster for cluster in outcome.clusters}, store.timeline.states(retired_too=True)
    if request.options.align_to is not None and known:
        past = known_states(outcome.options.period, store.timeline)
        labels, earlier = (
            np.searchsorted(outcome.clusters, outcome.labels, "right"),
            earlier_numbers(past, outcome.ids, len(outcome.labels)),
        )
        numbers = number_clusters(labels[labels > 0], earlier[labels > 0], past.first_free)
        states = {cluster: numbers[label] for label, cluster in enumerate(outcome.clusters, 1)}
    fresh = count(max([*known, *states.values()]) + 1)
    for cluster, name in outcome.names.items():
        if name in taught and known.get(states[cluster]) not in (None, name):
            states[cluster] = next(
                (n for n, each in known.items() if each == name and n not in states.values()), next(fresh)
            )
    return states


def _too_few_models(outcome: Outcome, lacking: set[str]) -> str:
    n_stored = len(outcome.rule.weights.keys() - lacking) if outcome.rule else 0
    if n_stored >= outcome.options.min_nodes:
        return ""
    cause = f"{listed(sorted(lacking))} could not. Is a disk full?" if lacking else "Only a node with a log learns one."
    return f"{counted(n_stored, 'node')} stored the new model, and a window needs {outcome.options.min_nodes}. {cause}"


def _changes(store: Store, outcome: Outcome, names: Mapping[int, str], taught: Array) -> list[str]:
    """A sentence on each name that the run would lose, or give another meaning. Taught windows are meant to move."""
    period, learnt = outcome.options.period, timeline_of(outcome)
    assert period is not None
    present = {number: name for number, name in store.timeline.states().items() if name}
    middles_ms, before, _ = store.timeline.history(int(learnt.starts_ms[0]), None)
    rows = np.searchsorted(learnt.starts_ms, middles_ms, "right") - 1
    is_shared = (middles_ms < learnt.starts_ms[rows] + period.window_ms) & (before >= 0) & (learnt.clusters[rows] >= 0)
    is_shared &= (learnt.voters[rows] >= outcome.options.min_nodes) & ~np.isin(middles_ms // period.window_ms, taught)
    past = {number: name for number, name in store.timeline.states(retired_too=True).items() if name}
    moves = Counter[tuple[str, str]]()
    for (old, new), n in Counter(
        zip(before[is_shared].tolist(), learnt.clusters[rows][is_shared].tolist(), strict=True)
    ).items():
        moves[_title(old, past), _title(new, names)] += n
    changes, is_any_kept = [], bool(set(present.values()) & set(names.values()))
    for name in dict.fromkeys(present.values()):
        title = quoted(name)
        left = Counter({new: n for (old, new), n in moves.items() if old == title != new})
        came = Counter({old: n for (old, new), n in moves.items() if new == title != old})
        n_kept = moves[title, title]
        if name not in names.values() and (left or not is_any_kept):
            where = (
                f"most of its windows would become {left.most_common(1)[0][0]}"
                if left
                else "the run has none of its windows"
            )
            changes.append(f"{title} would be lost: {where}.")
        elif left.total() > max(_MUCH * (n_kept + left.total()), _FEW_WINDOWS):
            changes.append(
                f"{left.total() / (n_kept + left.total()):.0%} of {title} would move, most of it to {left.most_common(1)[0][0]}."
            )
        elif came.total() > max(_MUCH * (n_kept + came.total()), _FEW_WINDOWS):
            changes.append(
                f"{came.total() / (n_kept + came.total()):.0%} of {title} would be new to it, most of it from {came.most_common(1)[0][0]}."
            )
    return changes


def _title(number: int, names: Mapping[int, str]) -> str:
    return quoted(names[number]) if number in names else f"cluster {number}"


def _explained(changes: list[str], outcome: Outcome, store: Store, has_examples: bool) -> str:
    """The changes, with what is different about this run."""
    assert outcome.options.period is not None
    plan, latest, n_states = store.live.plan(), store.timeline.current(), len(store.timeline.states())
    absent = sorted((plan.rule.weights.keys() if plan else set()) - {node.name for node in outcome.nodes})
    causes = {
        f"it has {counted(len(outcome.clusters), 'state')} in place of {n_states}": len(outcome.clusters) != n_states,
        "its windows have another length": latest and latest.length_ms != outcome.options.period.window_ms,
        f"{listed(absent)} took no part": absent,
        "it was taught examples": has_examples,
    }
    cause = listed(words for words, applies in causes.items() if applies) or "the readings fall into other clusters now"
    return f"{' '.join(changes)} The likely cause is that {cause}."
