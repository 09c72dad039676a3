"""What a run would change about the meaning of the states' names, and why. Such a run is held back."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from treevote.coordinator.store.store import Store
from treevote.ensemble.windows import window_numbers
from treevote.phrases import counted, listed, quoted
from treevote.protocol.outcome import Outcome
from treevote.protocol.timeline import Example, Timeline, example_windows

# A name has changed its meaning if this share of its windows leave it, or are new to it, and they are more than a few.
_MUCH, _FEW_WINDOWS = 0.2, 5


def name_changes(
    store: Store, outcome: Outcome, learnt: Timeline, names: Mapping[int, str], examples: Sequence[Example]
) -> str:
    """A sentence on each name that would change, and one on the cause. The clusters would have `names`."""
    present = [quoted(name) for name in dict.fromkeys(store.timeline.states().values()) if name]
    moves = _moves(store, outcome, learnt, names, examples)
    changes = list(_changes(present, set(map(quoted, names.values())), moves))
    return " ".join([*changes, _cause(store, outcome, bool(examples))]) if changes else ""


def _moves(
    store: Store, outcome: Outcome, learnt: Timeline, names: Mapping[int, str], examples: Sequence[Example]
) -> Counter[tuple[str, str]]:
    """How many stored windows would go from each state to each. Taught windows are meant to move, and do not count."""
    window_ms = int(learnt.lengths_ms[0])
    taught = example_windows(examples, window_ms).ids
    assert taught is not None
    middles_ms, before, _ = store.timeline.history(int(learnt.starts_ms[0]), None)
    own = learnt.only(np.searchsorted(learnt.starts_ms, middles_ms, "right") - 1)
    is_shared = (middles_ms < own.starts_ms + window_ms) & (before >= 0) & (own.voters >= outcome.options.min_nodes)
    is_shared &= ~np.isin(middles_ms // window_ms, window_numbers(taught, window_ms))
    past, moves = store.timeline.states(retired_too=True), Counter[tuple[str, str]]()
    pairs, counts = np.unique(np.column_stack([before, own.clusters])[is_shared], axis=0, return_counts=True)
    for (old, new), n_windows in zip(pairs.tolist(), counts.tolist(), strict=True):
        moves[_title(old, past), _title(new, names)] += n_windows
    return moves


def _changes(present: Sequence[str], coming: set[str], moves: Counter[tuple[str, str]]) -> Iterator[str]:
    """A state that is merely absent from the run's windows has not changed, as long as some other name goes on."""
    for title in present:
        left = Counter({new: n for (old, new), n in moves.items() if old == title != new})
        came = Counter({old: n for (old, new), n in moves.items() if new == title != old})
        n_before, n_after = moves[title, title] + left.total(), moves[title, title] + came.total()
        if title not in coming and left:
            yield f"{title} would be lost, mostly to {_commonest(left)}."
        elif coming.isdisjoint(present):
            yield f"{title} would be lost, since the run has none of its windows."
        elif left.total() > max(_MUCH * n_before, _FEW_WINDOWS):
            yield f"{left.total() / n_before:.0%} of {title} would move, mostly to {_commonest(left)}."
        elif came.total() > max(_MUCH * n_after, _FEW_WINDOWS):
            yield f"{came.total() / n_after:.0%} of {title} would be new to it, mostly from {_commonest(came)}."


def _cause(store: Store, outcome: Outcome, has_examples: bool) -> str:
    assert outcome.options.period is not None
    plan, latest, n_states = store.live.plan(), store.timeline.current(), len(store.timeline.states())
    absent = sorted((plan.rule.weights.keys() if plan else set()) - {node.name for node in outcome.nodes})
    causes = {
        f"it has {counted(len(outcome.clusters), 'state')} in place of {n_states}": len(outcome.clusters) != n_states,
        "its windows have another length": latest and latest.length_ms != outcome.options.period.window_ms,
        f"{listed(absent)} took no part": absent,
        "it was taught examples": has_examples,
    }
    cause = listed(words for words, applies in causes.items() if applies)
    return f"The likely cause is that {cause or 'the readings fall into other clusters'}."


def _commonest(counts: Counter[str]) -> str:
    return counts.most_common(1)[0][0]


def _title(number: int, names: Mapping[int, str | None]) -> str:
    return quoted(name) if (name := names.get(number)) else f"cluster {number}"
