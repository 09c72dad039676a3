"""What a run with windows is told of the past: the states' numbers, the named states' windows, and the examples."""

import numpy as np
from msgspec.structs import replace

from treevote.coordinator.store.timeline import TimelineStore
from treevote.ensemble.windows import window_ids, window_numbers
from treevote.numerics.arrays import ascending_set
from treevote.protocol.job import Numbering, Options, Period
from treevote.protocol.timeline import Example, example_windows, namesakes

# A run learns from at least so many of the latest windows of each named state, even if they are before `--since`.
_WINDOWS_PER_NAME = 50


def with_known_states(store: TimelineStore, own_examples: list[Example], options: Options) -> Options:
    """A run's options, aligned to the timeline unless the user gave something else to align them to."""
    assert options.period is not None
    examples = examples_for(store, own_examples, options)
    period = _widened(options.period, examples, store)
    known = known_states(period, store)
    named = {number: name for number, name in store.states().items() if name and options.method == "vote"}
    past = known
    if options.k is not None and options.k < len(store.states()):
        # With too few clusters to go round, states that share a name are the first to be joined.
        past = replace(known, clusters=np.array(namesakes(known.clusters.tolist(), named), np.int64))
    guides = _guides(past, named, example_windows(examples, period.window_ms), period.window_ms)
    return replace(
        options,
        period=period,
        align_to=options.align_to or (known if known.first_free else None),
        examples=options.examples or (replace(guides, is_given=bool(own_examples)) if guides.names else None),
    )


def examples_for(store: TimelineStore, own_examples: list[Example], options: Options) -> list[Example]:
    """What a run is taught. Only `vote` can learn, so another method goes without those that are stored."""
    return [*(store.examples() if options.method == "vote" else ()), *own_examples]


def known_states(period: Period, store: TimelineStore) -> Numbering:
    """The timeline as an earlier result. With another length, each stored window stands for the one at its middle."""
    states = store.states(retired_too=True)
    since_ms = None if period.since_ms is None else min([period.since_ms, *(since for since, _ in period.also)])
    middles_ms, clusters, former = store.history(since_ms, period.until_ms)
    numbers, firsts, counts = np.unique(middles_ms // period.window_ms, return_index=True, return_counts=True)
    rows = firsts + counts // 2
    return Numbering(
        window_ids(numbers, period.window_ms),
        clusters[rows].clip(-1),
        names={number: name for number, name in states.items() if name},
        first_free=max(states, default=-1) + 1,
        former=former[rows],
        is_given=False,
    )


def _widened(period: Period, examples: list[Example], store: TimelineStore) -> Period:
    """The period, with the stretches before it that were taught or that hold a named state's latest windows."""
    if period.since_ms is None:
        return period
    stretches = [(each.since_ms, each.until_ms) for each in examples]
    for number in (number for number, name in store.states().items() if name):
        stretches += store.latest_of(number, period.until_ms, _WINDOWS_PER_NAME).tolist()
    merged: list[tuple[int, int]] = []
    for since_ms, until_ms in sorted((since, until) for since, until in stretches if since < period.since_ms):
        since_ms, until_ms = since_ms - since_ms % period.window_ms, until_ms + -until_ms % period.window_ms
        if merged and since_ms <= merged[-1][1]:
            since_ms, until_ms = merged[-1][0], max(merged.pop()[1], until_ms)
        merged.append((since_ms, until_ms))
    return replace(period, also=tuple(merged))


def _guides(known: Numbering, named: dict[int, str], taught: Numbering, window_ms: int) -> Numbering:
    """The taught windows, which are held in place, and the other windows of named states, which only guide."""
    assert known.ids is not None and taught.ids is not None  # noqa: PT018
    past, held = window_numbers(known.ids, window_ms), window_numbers(taught.ids, window_ms)
    is_named = np.isin(known.clusters, list(named))
    numbers = ascending_set(past[is_named], held)
    clusters, places = np.full(len(numbers), -1), np.searchsorted(numbers, held)
    clusters[np.searchsorted(numbers, past[is_named])] = known.clusters[is_named]
    names = dict(named)
    for code, name in taught.names.items():
        own = [number for number, each in [*named.items(), *known.names.items()] if each == name]
        names[number := own[0] if own else known.first_free + code] = name
        rows = places[taught.clusters == code]
        clusters[rows[~np.isin(clusters[rows], own)]] = number
    is_held = np.isin(numbers, held).view(np.uint8)
    in_use = {number: names[number] for number in np.unique(clusters).tolist() if number in names}
    return Numbering(window_ids(numbers, window_ms), clusters, in_use, is_held=is_held)
