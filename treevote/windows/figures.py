"""The features of windows, from a history and a recipe. A window's depend only on the rows up to its end."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treevote.choices import Kind
from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import window_ids
from treevote.limits import check_memory, check_size
from treevote.numerics.arrays import ascending_set
from treevote.views.features import Features
from treevote.windows.history import History
from treevote.windows.recipe import ANGLE_PARTS, Recipe, Use, category_part
from treevote.windows.summaries import SHAPE_PART

_HOUR_US = 3.6e9
_BYTES_A_WINDOW = 200


class _Means(NamedTuple):
    """By window. The weight is a number of readings or, for a held value, the time that it covers."""

    numbers: Array
    mean: Array
    weight: Array
    spread: Array


def features_of(history: History, recipe: Recipe, spans: list[tuple[int, int]]) -> Features:
    """Of the windows that have a reading, in these ranges of their numbers, which ascend and do not overlap."""
    columns = [feature for use in recipe.uses for feature in use.features()]
    blocks = [_block(history, recipe, first, stop, len(columns)) for first, stop in spans if first < stop]
    numbers = np.concatenate([np.zeros(0, np.int64), *(numbers for numbers, _ in blocks)])
    values = np.concatenate([np.zeros((0, len(columns))), *(values for _, values in blocks)])
    ids = window_ids(numbers, history.window_ms)
    return Features(values, ids, columns, window_ms=history.window_ms, recipe=recipe.to_bytes(), kinds=recipe.kinds)


def _block(history: History, recipe: Recipe, first: int, stop: int, n_columns: int) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        figures = [figure for use in recipe.uses for figure in _figures(history, recipe, use, first, stop)]
    numbers = ascending_set(np.zeros(0, np.int64), *(own[np.isfinite(values)] for own, values in figures))
    check_memory(24 * n_columns * len(numbers), "Holding so many windows", "Use longer ones.")
    block = np.full((len(numbers), n_columns), np.nan)
    for place, (own, values) in enumerate(figures):
        known = np.isfinite(values)
        block[np.searchsorted(numbers, own[known]), place] = values[known]
    return numbers, block


def _figures(history: History, recipe: Recipe, use: Use, first: int, stop: int) -> Iterator[tuple[Array, Array]]:
    """The windows and the values of each of the use's features."""
    window_us = history.window_us

    def summaries(part: str = "", lead: int = 0) -> Array:
        own = history.of(use.channel(part), first * window_us, stop * window_us, lead=lead)
        # Rows whose files are gone were summed up before these values were known for failures.
        return own[~(np.isin(own["low"], use.failed) | np.isin(own["high"], use.failed))] if use.failed else own

    def means(part: str = "") -> _Means:
        if use.is_held:
            return _over_time(summaries(part, lead=1), window_us, recipe.hold_us, first, stop)
        own = summaries(part)
        mean = own["total"] / own["readings"]
        variance = np.maximum(own["squares"] / own["readings"] - mean * mean, 0)
        return _joined(own["start"] // window_us, own["first"] + mean, own["readings"], variance)

    match use.kind:
        case Kind.LEVEL if not use.is_switch:
            level = means()
            yield from [(level.numbers, level.mean), (level.numbers, level.spread)]
            if use.shape:
                own = history.of(use.channel(SHAPE_PART), first * window_us, stop * window_us)
                numbers, at = np.unique(own["start"] // window_us, return_inverse=True)
                for sums in own["sums"].T[: use.shape.n_figures]:
                    yield numbers, np.bincount(at, sums) / np.bincount(at, own["readings"])
        case Kind.LEVEL | Kind.HELD | Kind.ANGLE:
            yield from (means(part)[:2] for part in (ANGLE_PARTS if use.kind is Kind.ANGLE else [""]))
        case Kind.TOTAL:
            own = summaries()
            numbers = means().numbers if use.is_held else ascending_set(own["start"] // window_us)
            rise, elapsed = (_sums(numbers, own["start"] // window_us, own[name]) for name in ("rise", "elapsed"))
            yield numbers, rise / (window_us if use.is_held else elapsed) * _HOUR_US
        case Kind.CATEGORY:
            parts = [means(category_part(text))[::2] for text in use.categories]
            if use.is_switch:
                switch = means()
                parts += [(switch.numbers, switch.weight * share) for share in (switch.mean, 1 - switch.mean)]
            # A text that is new since the recipe was made takes its share from these, which a model finds unfamiliar.
            texts = {channel.part for channel in filter(use.is_text, history.channels)}
            new = [means(part)[::2] for part in sorted(texts - set(map(category_part, use.categories)))]
            numbers = ascending_set(np.zeros(0, np.int64), *(own for own, _ in [*parts, *new]))
            weights = [_sums(numbers, *part) for part in [*parts, *new]]
            yield from ((numbers, weight / sum(weights)) for weight in weights[: len(parts)])


def _over_time(own: Array, window_us: int, hold_us: int, first: int, stop: int) -> _Means:
    """Each summary gives the time between its rows, and its last value fills the time until the next summary."""
    since = np.maximum(own["end"], first * window_us)
    until = np.minimum(np.append(own["start"][1:], stop * window_us), own["end"] + hold_us)
    n_windows = np.where((until > since) & ~np.isnan(own["last"]), (until - 1) // window_us - since // window_us + 1, 0)
    check_memory(_BYTES_A_WINDOW * int(n_windows.sum()), "Holding values through so many windows", "Use longer ones.")
    check_size(int(n_windows.sum()), 1)
    tail = np.repeat(np.arange(len(own)), n_windows)
    numbers = (since // window_us - np.cumsum(n_windows) + n_windows)[tail] + np.arange(len(tail))
    lengths = np.minimum(until[tail], (numbers + 1) * window_us) - np.maximum(since[tail], numbers * window_us)
    inner = own[own["start"] >= first * window_us]
    return _joined(
        np.concatenate([inner["start"] // window_us, numbers]),
        np.concatenate([inner["first"] + inner["area"] / inner["covered"], own["last"][tail]]),
        np.concatenate([inner["covered"], lengths]),
        np.zeros(len(inner) + len(tail)),
    )


def _joined(numbers: Array, means: Array, weights: Array, variances: Array) -> _Means:
    """The pieces of each window as one. The sums are about its first piece, so a constant stays exactly that."""
    numbers, means, weights, variances = (each[weights > 0] for each in (numbers, means, weights, variances))
    windows, firsts, at = np.unique(numbers, return_index=True, return_inverse=True)
    weight = np.bincount(at, weights)
    mean = means[firsts] + np.bincount(at, weights * (means - means[firsts][at])) / weight
    variance = np.bincount(at, weights / weight[at] * (variances + (means - mean[at]) ** 2))
    return _Means(windows, mean, weight, np.sqrt(variance))


def _sums(windows: Array, numbers: Array, terms: Array) -> Array:
    """The sum of the terms that fall in each of these windows."""
    is_in = np.isin(numbers, windows)
    return np.bincount(np.searchsorted(windows, numbers[is_in]), terms[is_in], len(windows))
