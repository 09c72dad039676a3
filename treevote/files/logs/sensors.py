"""Which columns say whose reading a row holds. Each value of such a column has a clock of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells.numbers import numbers_in
from treevote.files.cells.table import Column
from treevote.files.logs.layout import says_value
from treevote.files.logs.times import NO_TIME
from treevote.files.roles.ids import is_counter
from treevote.phrases import words

# Text under these names can only be a sensor's name, even while the log has just one.
_SENSOR_WORDS = {"sensor", "entity", "field", "measurement", "metric", "topic", "device", "meter", "probe"}
_PLAIN_WORDS = _SENSOR_WORDS | {"channel", "variable", "parameter", "series", "signal", "quantity", "id"}
# These often name sensors, and as often hold something private.
_LIKELY_WORDS = {"name", "tag", "key", "type", "room", "location", "station", "host", "node", "mac", "address", "site"}
_FILLERS = {"id", "name", "no", "nr", "num", "number", "index", "idx"}
_FEW_VALUES = 10


def says_sensors(name: str) -> bool:
    """Whether the name plainly says so, so that the cells under it may leave the node as sensors' names."""
    return _says(name, _PLAIN_WORDS)


def find_sensors(
    candidates: Sequence[Column], numeric: Sequence[Column], told: Sequence[Column], tags: Sequence[str], written: Array
) -> list[Column]:
    """`numeric` are the candidates that hold numbers, and `told` those that the user gave as measurements.

    `tags` are the keys that the file's format gives as sensors.
    """
    has_value = any(says_value(column.name) for column in candidates)
    rest = [column for column in candidates if column.sample and not column.is_fractional and column not in told]
    rest = [column for column in rest if column.key not in tags and not says_value(column.name)]

    def is_named(column: Column) -> bool:
        return _says(column.name, _PLAIN_WORDS | _LIKELY_WORDS)

    def is_sure(column: Column) -> bool:
        if tags or column in numeric:
            is_id = "id" in words(column.name) and not tags
            return is_id and (_says(column.name, _SENSOR_WORDS) or (is_named(column) and len(column.texts) == 1))
        return _says(column.name, _SENSOR_WORDS) or (has_value and is_named(column))

    found = [column for column in candidates if column.key in tags or (column in rest and is_sure(column))]
    groups = groups_of(found, len(written))
    few = [
        column for column in rest if column not in found and len(column.texts) <= max(_FEW_VALUES, len(written) // 2)
    ]
    singles = [[column] for column in sorted(few, key=lambda column: (not is_named(column), column in numeric))]
    # Two columns, such as a place and a quantity, may name sensors only together.
    pairs = combinations([column for column in few if column not in numeric][:_FEW_VALUES], 2)
    for more in [*singles, *map(list, pairs)]:
        column, readings = more[0], [each for each in numeric if each not in found and each not in more]
        if any(each in found for each in more) or len(found) + len(more) == len(candidates):
            continue
        split, is_text = groups_of([*found, *more], len(written)), column not in numeric
        if split.max() == groups.max():
            is_sensor = len(more) == 1 and is_named(column) and len(column.texts) > 1 and not tags
        elif (turns := _Turns.of(written, groups, split)) is None or len(more) > 1:
            is_sensor = turns is not None and turns.share_times and turns.keep_time
        elif (is_named(column) and not is_counter(column)) or (has_value and is_text and not found):
            is_sensor = True
        elif turns.keep_time:
            # A reading that goes round a few values keeps time too, but shows none of these other signs.
            is_sensor = turns.are_stacked or turns.share_times or turns.explain(readings)
        else:
            is_sensor = is_text and turns.are_haphazard and turns.explain(readings)
        if is_sensor:
            found, groups = [*found, *more], split
    return sorted(found, key=lambda column: column.place)


def groups_of(columns: Sequence[Column], n_rows: int) -> Array:
    """A number from 0 for each combination of the columns' cells."""
    groups = np.zeros(n_rows, np.int64)
    for column in columns:
        groups = np.unique(groups * len(column.texts) + column.codes, return_inverse=True)[1]
    return groups


def successors(written: Array, groups: Array) -> tuple[Array, Array]:
    """Each row that has a time, and the next such row of its group."""
    rows = np.flatnonzero(written != NO_TIME)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    is_pair = groups[rows[1:]] == groups[rows[:-1]]
    return rows[:-1][is_pair], rows[1:][is_pair]


def _says(name: str, wanted: set[str]) -> bool:
    said = set(words(name))
    return bool(said & wanted) and said <= wanted | _FILLERS and not name[-1].isdigit()


@dataclass(frozen=True, eq=False)
class _Turns:
    """How rows fall to the groups that a column would make, if those take turns or each starts afresh."""

    mixed: tuple[Array, Array]  # each row and the next, without the column
    own: tuple[Array, Array]  # and within each of its groups
    are_stacked: bool
    share_times: bool  # rows with one time are told apart by it
    keep_time: bool  # each group has a steady pace
    are_haphazard: bool  # the rows have no common pace, and are not one for each change of the column

    @classmethod
    def of(cls, written: Array, groups: Array, split: Array) -> Self | None:
        """None if each group lasts for a while and time runs on, as with a state."""
        mixed, own = successors(written, groups), successors(written, split)
        steps, own_steps = (written[after] - written[before] for before, after in (mixed, own))
        is_change = split[mixed[1]] != split[mixed[0]]
        if not is_change.any() or not len(own_steps):
            return None
        back = -(np.sign(np.sign(own_steps).sum()) or 1)
        are_stacked = (np.sign(steps[is_change]) == back).mean() >= 1 / 3 and (np.sign(own_steps) == back).mean() < 0.1
        if not are_stacked and is_change.mean() < 0.3:
            return None
        share_times = (steps == 0).mean() > 0.3 and (own_steps == 0).mean() < 0.1
        are_haphazard = is_change.mean() < 0.9 and not _keep_time(steps, groups[mixed[0]])
        return cls(mixed, own, are_stacked, share_times, _keep_time(own_steps, split[own[0]]), are_haphazard)

    def explain(self, columns: Sequence[Column]) -> bool:
        """Whether one of these columns jumps far less from row to row within the groups."""
        readings = (numbers_in(column.cells)[0] for column in columns)
        return any(2 * _jumps(values, *self.own) < _jumps(values, *self.mixed) for values in readings)


def _keep_time(steps: Array, groups: Array) -> bool:
    """Whether, in the average group, most steps are of about one length."""
    own = np.split(abs(steps[steps != 0]), np.flatnonzero(np.diff(groups[steps != 0])) + 1)
    shares = [np.mean(4 * abs(each - np.median(each)) <= np.median(each)) for each in own if len(each) > 2]
    return 2 * len(shares) > len(own) and bool(np.mean(shares) >= 0.6)


def _jumps(values: Array, before: Array, after: Array) -> float:
    return float(np.nansum(abs(values[after] - values[before])) / len(before))
