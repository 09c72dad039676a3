"""A sentence for each state of a run with windows: what is high or low, its usual hours, and how long it lasts."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo

import numpy as np

from treevote.ensemble.windows import window_numbers
from treevote.numerics.arrays import Array, evenly
from treevote.phrases import duration, listed, printable
from treevote.protocol.outcome import Outcome, Trait
from treevote.views.profile import SHAPES
from treevote.views.sequence import HOURS, days_of, visits

_TRAITS = 4
# Hours are usual if the state is this many times as common in them as in the others.
_USUAL = 1.5
_TIMED_WINDOWS = 10_007  # a prime, so that evenly spaced windows do not keep to the same hours


def sentences(outcome: Outcome, zone: tzinfo = UTC) -> dict[int, str]:
    """By cluster number, and none for a table. They hold the names of columns, so a page must escape them."""
    if outcome.options.period is None or outcome.ids is None:
        return {}
    window_ms = outcome.options.period.window_ms
    numbers, labels = window_numbers(outcome.ids, window_ms)[outcome.labels >= 0], outcome.labels[outcome.labels >= 0]
    timed = evenly(np.arange(len(numbers)), _TIMED_WINDOWS)
    if days_of(numbers, window_ms) is None:
        timed = timed[:0]
    hours = np.array([datetime.fromtimestamp(each * window_ms / 1000, zone).hour for each in numbers[timed]], np.intp)
    nodes_with = Counter(feature for feature, _ in {(trait.feature, trait.node) for trait in outcome.traits})
    found = {}
    for cluster in outcome.clusters:
        traits = _high_and_low([trait for trait in outcome.traits if trait.cluster == cluster], nodes_with)
        lengths = np.sort([len(visit) for visit in visits(numbers[labels == cluster])])
        typical_s = np.repeat(lengths, lengths)[lengths.sum() // 2] * window_ms / 1000
        usual = _usual_hours(hours, labels[timed] == cluster)
        lasting = f"{'about ' if len(lengths) > 1 else 'once, for '}{duration(typical_s)}"
        when = f"Usually {usual[0]:02}:00 to {usual[1]:02}:00 {zone}, and lasts" if usual else "Lasts"
        found[cluster] = f"{traits} {when} {lasting}.".strip()
    return found


def _high_and_low(traits: Sequence[Trait], nodes_with: Counter[str]) -> str:
    """The most telling come first. A column is named with its node where several nodes have one of that name."""
    named: dict[str, list[str]] = {}
    for trait in sorted(traits, key=lambda each: (each.figure in SHAPES, -abs(each.rank - 50)))[:_TRAITS]:
        name = trait.feature if nodes_with[trait.feature] == 1 else f"{trait.feature} on {trait.node}"
        named.setdefault("high" if trait.rank > 50 else "low", []).append(printable(name))
    words = "; ".join(f"{way} {listed(names)}" for way, names in named.items())
    return words and f"{words[0].upper()}{words[1:]}."


def _usual_hours(hours: Array, is_state: Array) -> tuple[int, int] | None:
    """The start and end of the hours in which the state is most above its mean share, if it keeps to them at all."""
    windows, own = np.bincount(hours, minlength=HOURS), np.bincount(hours, is_state, HOURS)
    if not windows.all():
        return None
    shares = own / windows
    so_far = np.r_[0, np.cumsum(np.tile(shares - shares.mean(), 2))]
    spans = [(start, start + length) for length in range(1, HOURS) for start in range(HOURS)]
    start, stop = max(spans, key=lambda span: so_far[span[1]] - so_far[span[0]])
    shares = np.roll(shares, -start)
    return (start, stop % HOURS) if shares[: stop - start].mean() > _USUAL * shares[stop - start :].mean() else None
