"""Which columns say whose reading a row holds. Each value of such a column has a clock of its own."""

from collections.abc import Sequence

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells.column_names import words
from treevote.files.cells.numbers import numbers_in
from treevote.files.cells.table import Column
from treevote.files.logs.layout import says_value
from treevote.files.logs.times import NO_TIME
from treevote.files.roles.ids import is_counter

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
    candidates: Sequence[Column], numeric: Sequence[Column], tags: Sequence[str], written: Array
) -> list[Column]:
    """`numeric` are the candidates that hold numbers. `tags` are the keys that the file's format gives as sensors."""
    has_value = any(says_value(column.name) for column in candidates)
    rest = [c for c in candidates if c.key not in tags and c.sample and not c.is_fractional and not says_value(c.name)]

    def is_named(column: Column) -> bool:
        return _says(column.name, _PLAIN_WORDS | _LIKELY_WORDS)

    def is_sure(column: Column) -> bool:
        if tags or column in numeric:
            is_id = "id" in words(column.name) and not tags
            return is_id and (_says(column.name, _SENSOR_WORDS) or (is_named(column) and len(column.texts) == 1))
        return _says(column.name, _SENSOR_WORDS) or (has_value and is_named(column))

    found = [column for column in candidates if column.key in tags or (column in rest and is_sure(column))]
    groups = groups_of(found, len(written))
    for column in sorted(rest, key=lambda column: (not is_named(column), column in numeric)):
        others = [each for each in candidates if each is not column and each not in found]
        if column in found or not others or len(column.texts) > max(_FEW_VALUES, len(written) // 2):
            continue
        split = groups_of([*found, column], len(written))
        if split.max() == groups.max():
            is_sensor = is_named(column) and len(column.texts) > 1 and not tags
        else:
            is_lone_text = has_value and not found and column not in numeric
            is_likely = not is_counter(column) if is_named(column) else is_lone_text
            readings = [each for each in others if each in numeric]
            is_sensor = _has_own_clocks(written, groups, split, is_likely, readings)
        if is_sensor:
            found, groups = [*found, column], split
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


def _has_own_clocks(written: Array, groups: Array, split: Array, is_likely: bool, numeric: Sequence[Column]) -> bool:
    """Whether the groups of `split` take turns, or each starts again from the beginning. A state does neither."""
    before, after = successors(written, groups)
    steps, is_change = np.sign(written[after] - written[before]), split[after] != split[before]
    own = successors(written, split)
    if not is_change.any() or not len(own[0]):
        return False
    own_steps = written[own[1]] - written[own[0]]
    is_back = steps == -(np.sign(np.sign(own_steps).sum()) or 1)
    is_stacked = 3 * is_back[is_change].sum() >= is_change.sum() and 10 * (own_steps * steps.sum() < 0).mean() < 1
    if not is_stacked and is_change.mean() < 0.3:
        return False
    if is_likely:
        return True
    if not _keep_time(own_steps, split[own[0]]):
        return False
    # A reading that goes round a few values in turn keeps time too, but it neither shares its times with other rows
    # nor explains why the other columns jump.
    shares_times = (steps == 0).mean() > 0.3 and (own_steps == 0).mean() < 0.1
    readings = (numbers_in(column.cells)[0] for column in numeric)
    return is_stacked or shares_times or any(2 * _jumps(each, *own) < _jumps(each, before, after) for each in readings)


def _keep_time(steps: Array, groups: Array) -> bool:
    """Whether, in the average group, most steps are of about one length."""
    own = np.split(abs(steps[steps != 0]), np.flatnonzero(np.diff(groups[steps != 0])) + 1)
    shares = [np.mean(4 * abs(each - np.median(each)) <= np.median(each)) for each in own if len(each) > 2]
    return 2 * len(shares) > len(own) and bool(np.mean(shares) >= 0.6)


def _jumps(values: Array, before: Array, after: Array) -> float:
    return float(np.nansum(abs(values[after] - values[before])) / len(before))
