"""A sentence for each cluster: what is high or low in it, and for a state its usual hours and how long it lasts."""

from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from treevote.ensemble.windows import is_elapsed, local_time, window_numbers, zone_name
from treevote.numerics.arrays import Array, evenly
from treevote.phrases import duration, listed, printable
from treevote.protocol.outcome import Outcome, Trait
from treevote.views.profile import SHAPES
from treevote.views.sequence import HOURS, days_of, visits

_TRAITS = 4
# Hours are usual if the state is this many times as common in them as in the others.
_USUAL = 1.5
# They must also make up this share of its daily rhythm, which no one stretch does for a state that peaks twice a day.
_OF_RHYTHM = 0.6
_TIMED_WINDOWS = 10_007  # a prime, so that evenly spaced windows do not keep to the same hours


def sentences(outcome: Outcome, zone: tzinfo | None = None) -> dict[int, str]:
    """By cluster number, where there is something to say. They hold columns' names, so a page must escape them.

    Hours are in `zone`, by default the machine's.
    """
    nodes_with = Counter(feature for feature, _ in {(trait.feature, trait.node) for trait in outcome.traits})
    found = {
        cluster: _high_and_low([trait for trait in outcome.traits if trait.cluster == cluster], nodes_with)
        for cluster in outcome.clusters
    }
    if outcome.options.period is not None and outcome.ids is not None:
        window_ms, labels = outcome.options.period.window_ms, outcome.labels[outcome.labels >= 0]
        numbers = window_numbers(outcome.ids, window_ms)[outcome.labels >= 0]
        ends_ms = (numbers[[0, -1]] * window_ms).tolist()
        has_hours = days_of(numbers, window_ms) is not None and not is_elapsed(*ends_ms)
        timed = evenly(np.arange(len(numbers) if has_hours else 0), _TIMED_WINDOWS)
        hours = np.array([local_time(each * window_ms, zone).hour for each in numbers[timed].tolist()], np.intp)
        name = zone_name(zone, *ends_ms)
        for cluster in outcome.clusters:
            usual = _usual_hours(hours, labels[timed] == cluster)
            when = f"Usually {usual[0]:02}:00 to {usual[1]:02}:00 {name}, and lasts" if usual else "Lasts"
            found[cluster] += f" {when} {_lasting(numbers[labels == cluster], window_ms)}."
    return {cluster: words.strip() for cluster, words in found.items() if words}


def _lasting(numbers: Array, window_ms: int) -> str:
    """The length of the visit that the state's median window is in, so that a few stray windows do not shorten it."""
    lengths = np.sort([len(visit) for visit in visits(numbers)])
    typical = duration(np.repeat(lengths, lengths)[len(numbers) // 2] * window_ms / 1000).replace(".0 ", " ")
    return f"about {typical}" if len(lengths) > 1 else f"{typical}, once"


def _high_and_low(traits: Sequence[Trait], nodes_with: Counter[str]) -> str:
    """The most telling come first. A column is named with its node where several nodes have one of that name."""
    named: dict[str, list[str]] = {}
    for trait in sorted(traits, key=lambda each: (each.figure in SHAPES, -abs(each.rank - 50)))[:_TRAITS]:
        name = trait.feature if nodes_with[trait.feature] == 1 else f"{trait.feature} on {trait.node}"
        named.setdefault("high" if trait.rank > 50 else "low", []).append(printable(name))
    words = "; ".join(f"{way} {listed(names)}" for way, names in named.items())
    return words and f"{words[0].upper()}{words[1:]}."


def _usual_hours(hours: Array, is_state: Array) -> tuple[int, int] | None:
    """The start and end of the hours in which the state is most above its mean share, if most of it keeps to them."""
    windows, own = np.bincount(hours, minlength=HOURS), np.bincount(hours, is_state, HOURS)
    if not windows.all():
        return None
    shares = own / windows
    so_far = np.r_[0, np.cumsum(np.tile(shares - shares.mean(), 2))]
    spans = [(start, start + length) for length in range(1, HOURS) for start in range(HOURS)]
    start, stop = max(spans, key=lambda span: so_far[span[1]] - so_far[span[0]])
    if so_far[stop] - so_far[start] < _OF_RHYTHM * (shares - shares.mean()).clip(0).sum():
        return None
    is_inside = (np.arange(HOURS) - start) % HOURS < stop - start
    holds_most = 2 * own[is_inside].sum() > own.sum()
    is_commoner = shares[is_inside].mean() > _USUAL * shares[~is_inside].mean()
    return (start, stop % HOURS) if holds_most and is_commoner else None
