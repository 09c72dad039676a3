"""What kind each column of a log is, from how it behaves within a period, with its name as a hint."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from treevote.choices import Kind
from treevote.ensemble.clustering import Array
from treevote.phrases import words
from treevote.windows.failures import far_values, is_code
from treevote.windows.history import History
from treevote.windows.recipe import Recipe, Use, category_part
from treevote.windows.shapes import Excerpts, Shape
from treevote.windows.summaries import Channel

_ANGLE = re.compile(r"\b(direction|dir|winddir|wdir|wd|heading|bearing|azimuth|yaw|course|angle|roll|pitch)\b")
_METER = re.compile(r"\b([km]?wh|kvarh|energy|total|meter|odometer|cumulative|pulses)\b")
_NO_METER = re.compile(r"\b(temp|temperature|humidity|rh|pressure|level|depth|height|position|altitude|co)\b")
_HOUSEKEEPING = re.compile(
    r"\b(rssi|lqi|snr|link ?quality|(wifi )?signal (strength|quality)|wifi signal|firmware|fw|version|uptime|"
    r"(free )?heap|battery|batt?|battv|vbatt?|battery (voltage|volts?|v|mv|level|state|ok|low))"
    r"( (ver|version|free|pct|percent|percentage|dbm|db|min|avg|s|sec|v))*$"
)
# These are housekeeping only beside one of the above: on a server or a power meter, they are what is measured.
_PERHAPS_HOUSEKEEPING = re.compile(r"\b(mem|memory|ram|adc|vcc|voltage)( free)?$")
_FEW_CHANGES = 3
# A sensor with fewer rows is more likely the debris of a torn line.
LEAST_ROWS = 3
# A silence so many times as long as the longest that was seen ends a held value.
_FAR_LONGER = 4

Within = Callable[[Channel], Array]


def says_angle(name: str) -> bool:
    return _ANGLE.search(_words(name)) is not None


def says_meter(name: str) -> bool:
    return _METER.search(_words(name)) is not None


def decide(
    history: History,
    plain: Sequence[Use],
    within: Within,
    told: Mapping[str, Kind],
    excerpts: Mapping[Channel, Excerpts],
    says_on_change: bool,
) -> Recipe:
    """`within` gives a channel's summaries in the period, and `told` the user's own choices, by name."""
    parts = parts_of(history.channels)
    uses, times, is_quiet = [], [], []
    for use in plain:
        counts = {part: int(within(use.channel(part))["readings"].sum()) for part in parts[use.channel()]}
        own, kind = within(use.channel()), told.get(use.name)
        found = of_kind(use, np.concatenate([own["low"], own["high"]]), counts, kind)
        if found and own["rows"].sum() >= (LEAST_ROWS if use.sensor else 1):
            if kind is None and found.kind is Kind.LEVEL and _is_total(use.name, own):
                found = replace(found, kind=Kind.TOTAL)
            is_held = kind is not Kind.LEVEL and _is_on_change(own, history.window_us, says_on_change)
            uses.append(replace(found, is_held=is_held or kind is Kind.HELD))
            times.append(np.column_stack([own["start"], own["end"]]))
            is_quiet.append(kind is None and int(own["changes"].sum()) < _FEW_CHANGES)
        del own  # a year's are many megabytes
    if says_on_change or any(use.is_held for use in uses):
        # A column that has hardly changed shows nothing of when it is written, so it goes by its neighbours.
        uses = [replace(use, is_held=use.is_held or quiet) for use, quiet in zip(uses, is_quiet, strict=True)]
    uses = [_finished(use, within, excerpts) for use in without_housekeeping(uses, told)]
    held = [own for use, own in zip(uses, times, strict=True) if use.is_held and use.kind is not Kind.IGNORE]
    if not held:
        return Recipe(tuple(uses))
    every = np.concatenate(times)
    end_us, least_us = int(every.max()), history.window_us
    hold_us = _FAR_LONGER * max(least_us, *(_longest_silence_us(own, end_us) for own in held))
    return Recipe(tuple(uses), b"", hold_us, _FAR_LONGER * max(least_us, _longest_silence_us(every, end_us)))


def parts_of(channels: Iterable[Channel]) -> dict[Channel, list[str]]:
    """The parts of each column, with "" for its numbers."""
    parts: dict[Channel, list[str]] = {}
    for channel in channels:
        parts.setdefault(channel._replace(part=""), []).append(channel.part)
    return parts


def of_kind(use: Use, values: Array, counts: Mapping[str, int], told: Kind | None) -> Use | None:
    """The kind as far as the cells show it, whatever their times. None if they are neither numbers nor a few texts.

    `values` include the column's extremes, and `counts` are the numbers of readings in each of its parts.
    """
    values = values[~np.isnan(values)]
    use = replace(use, is_switch=len(values) > 0 and bool(((values == 0) | (values == 1)).all()))
    texts = {part[1:]: count for part, count in counts.items() if part.startswith(category_part("")) and count}
    n_texts = sum(texts.values())
    if told is Kind.CATEGORY or (told is None and n_texts and (use.is_switch or n_texts > counts[""])):
        is_few = 10 * texts.pop("", 0) <= n_texts and (len(texts) > 1 or use.is_switch)
        return replace(use, kind=Kind.CATEGORY, categories=tuple(sorted(texts))) if is_few or told else None
    if told is None and not len(values):
        return None
    return replace(use, kind=told or (Kind.ANGLE if says_angle(use.name) and _wraps(values) else Kind.LEVEL))


def _wraps(degrees: Array) -> bool:
    return bool(
        degrees.min() >= -180
        and degrees.max() <= 360
        and np.ptp(degrees) <= 360
        and max(np.ptp(degrees), degrees.max()) > 180
    )


def _is_total(name: str, own: Array) -> bool:
    """It almost never falls, except back to near 0."""
    changes, falls, resets = (int(own[field].sum()) for field in ("changes", "falls", "resets"))
    if not says_meter(name) and (changes < 10 or _NO_METER.search(_words(name))):
        return False
    return changes >= _FEW_CHANGES and 100 * (falls - resets) <= changes and 10 * resets <= changes


def _is_on_change(own: Array, window_us: int, is_hinted: bool) -> bool:
    """Whether rows come when the value changes. If no window is left without a row, that makes no difference."""
    n_gaps = int(np.count_nonzero(np.diff(own["start"] // window_us) > 1))
    rows, changes, returns, off_beat = (int(own[field].sum()) for field in ("rows", "changes", "returns", "off_beat"))
    # A polled value repeats the one before it at least as often as it returns to the one before that.
    never_repeats = returns > max(3 * (rows - changes), rows / 20) and n_gaps >= _FEW_CHANGES
    keeps_no_beat = changes >= _FEW_CHANGES and 2 * off_beat > changes and 5 * n_gaps >= len(own)
    return bool(n_gaps) and (is_hinted or never_repeats or keeps_no_beat)


def without_housekeeping(uses: list[Use], told: Mapping[str, Kind]) -> list[Use]:
    """A device's figures about itself are ignored, where the log has other measurements."""
    sure = {use for use in uses if _HOUSEKEEPING.search(_words(use.name))}
    devices = {use.sensor for use in sure}
    found = sure | {use for use in uses if use.sensor in devices and _PERHAPS_HOUSEKEEPING.search(_words(use.name))}
    if len(found) == len(uses):
        return uses
    return [replace(use, kind=Kind.IGNORE) if use in found and use.name not in told else use for use in uses]


def _finished(use: Use, within: Within, excerpts: Mapping[Channel, Excerpts]) -> Use:
    if use.is_held:
        return replace(use, kind=Kind.HELD) if use.kind is Kind.LEVEL else use
    if use.kind in (Kind.IGNORE, Kind.CATEGORY) or use.is_switch:
        return use
    own = within(use.channel())
    low, high = own["low"], own["high"]
    far = far_values(np.concatenate([low, high[high > low]]), own["first"])
    failed = [value for value in far if not _lasts(value, own)]
    shape = Shape.learn(excerpts[use.channel()]) if use.kind is Kind.LEVEL and use.channel() in excerpts else None
    return replace(use, failed=tuple(failed), shape=shape)


def _lasts(value: float, own: Array) -> bool:
    """Whether a far value stays, as a heater's full power does: from window to window, or for a few rows at a time."""
    is_low, is_high = own["low"] == value, own["high"] == value
    fills, holds = is_low & is_high, is_low | is_high
    if 4 * np.count_nonzero(fills[1:] & fills[:-1]) >= np.count_nonzero(holds):
        return True
    if is_code(value) or holds.all():
        return False
    repeats = own["rows"].astype(float) - own["changes"]
    error = repeats[~holds].std() / np.sqrt(np.count_nonzero(holds))
    return bool(repeats[holds].mean() > repeats[~holds].mean() + 0.5 + 3 * error)


def _longest_silence_us(times: Array, end_us: int) -> int:
    """`times` has the start and the end of each summary."""
    starts, ends = times[np.argsort(times[:, 0])].T
    return int((np.append(starts[1:], end_us) - np.maximum.accumulate(ends)).max())


def _words(name: str) -> str:
    return " ".join(words(name))
