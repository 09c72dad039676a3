"""How far a log has been read, and the windows that it has given. NumPy only: a daemon keeps both.

A `Cursor` is small, and goes to the process that reads and back. A `History` stays, and only grows.
"""

import glob
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.files.logs.damage import Damage
from treevote.files.logs.layout import Dialect, Layout
from treevote.files.logs.series import Series
from treevote.phrases import quoted
from treevote.protocol.job import Period
from treevote.views.features import Feature, Figure

Key = tuple[str, ...]  # a series is known by the names of its features

# A sensor of a long log that has fewer readings is more likely the debris of a torn line.
LEAST_READINGS = 3


class NoTimeError(InputError):
    """The file is a table, and no log."""

    @classmethod
    def of(cls, path: Path) -> "NoTimeError":
        return cls(f"{path}: no column of dates or elapsed time was found. See --time-column and --time-format.")


class Version(NamedTuple):
    inode: int
    size_bytes: int
    modified_ns: int


@dataclass
class Place:
    """One file, known by what it holds, so that it is still known under another name."""

    path: Path
    version: Version | None  # when it was last read to its end
    dialect: Dialect
    first_us: int
    is_text: bool  # if not, it is read whole
    offset: int = 0
    line: int = 0
    checksum: int = 0


@dataclass
class Cursor:
    """Without `window_ms`, the rows are only counted."""

    window_ms: int | None
    places: list[Place] = field(default_factory=list)
    layouts: dict[tuple[str, ...], Layout] = field(default_factory=dict)  # by their columns' names
    latest_start_us: dict[tuple[str, ...], int] = field(default_factory=dict)  # of any file with these columns
    series: dict[Key, Series] = field(default_factory=dict)
    damage: Damage = field(default_factory=Damage)

    @property
    def layout(self) -> Layout:
        """That of the newest file."""
        return self.layouts[self.places[-1].dialect.names] if self.places else list(self.layouts.values())[-1]

    @property
    def newest_us(self) -> int | None:
        return max((each.newest_us for each in self.series.values() if each.newest_us is not None), default=None)

    @property
    def features(self) -> list[str]:
        """Those that have had a reading: a wide log's in the order of its columns, and sensors by name."""
        is_long = any(layout.sensors for layout in self.layouts.values())
        names = dict.fromkeys(
            name
            for key in (sorted(self.series) if is_long else self.series)
            for name, count in zip(key, self.series[key].n_readings, strict=True)
            if count >= (LEAST_READINGS if is_long else 1)
        )
        return list(names)

    @property
    def stop(self) -> int | None:
        """The first window that is not closed: a row may still come for it, going by each sensor's own pace."""
        newest_us = self.newest_us
        if newest_us is None or self.window_ms is None:
            return None
        due_us = [due for series in self.series.values() for due in series.due_us(newest_us)]
        return min([newest_us, *due_us]) // (1_000 * self.window_ms)

    def refuse_doubt(self, path: Path) -> None:
        """Windows need to know what the dates mean."""
        for layout in (each for each in self.layouts.values() if each.is_in_doubt):
            choices = " or ".join(f"--time-format '{each}'" for each in layout.time.date_formats)
            raise InputError(
                f"{path}: the day and month in column {quoted(layout.time_name)} could be either way round. "
                f"Pass {choices}."
            )


@dataclass(frozen=True, eq=False)
class Progress:
    """What one go at reading gave. With `is_fresh`, it started from nothing, and what came before is void."""

    cursor: Cursor
    closed: list[tuple[Key, Array, Array]]
    is_fresh: bool
    is_done: bool


class History:
    """The figures of every window so far. Adding to it or looking up recent windows takes no longer as it grows."""

    def __init__(self, window_ms: int | None) -> None:
        self.cursor = Cursor(window_ms)
        self._closed: dict[Key, tuple[bytearray, bytearray]] = {}

    def extend(self, progress: Progress) -> None:
        self.cursor = progress.cursor
        if progress.is_fresh:
            self._closed.clear()
        for key, *arrays in progress.closed:
            for kept, more in zip(self._closed.setdefault(key, (bytearray(), bytearray())), arrays, strict=True):
                kept.extend(np.asarray(more).tobytes())

    def windows(self, first: int, stop: int) -> tuple[Array, Array, list[Feature]]:
        """The numbers of the windows in this range that have a reading, their figures, and the names of those."""
        features = self.cursor.features
        pieces = [piece for series in self.cursor.series.values() for piece in self._pieces(series, first, stop)]
        numbers = np.unique(np.concatenate([np.zeros(0, np.int64), *(piece[1] for piece in pieces)]))
        values = np.full((len(numbers), len(features), 2), np.nan)
        places = {name: place for place, name in enumerate(features)}
        for key, own, figures in pieces:
            rows = np.searchsorted(numbers, own)
            for name, column in zip(key, figures.swapaxes(0, 1), strict=True):
                if name in places:
                    has_value = ~np.isnan(column[:, 0])
                    values[rows[has_value], places[name]] = column[has_value]
        columns = [
            each
            for name in features
            for each in (Feature(name, name), Feature(f"{name} (spread)", name, Figure.SPREAD))
        ]
        kept = ~np.isnan(values).all(axis=(1, 2))
        return numbers[kept], values.reshape(len(numbers), len(columns))[kept], columns

    def within(self, period: Period, path: Path) -> tuple[Array, Array, list[Feature]]:
        """The closed windows that lie wholly in `period`, of which there must be some."""
        self.cursor.refuse_doubt(path)
        first = -(2**62) if period.since_ms is None else -(-period.since_ms // period.window_ms)
        stop = self.cursor.stop or 0
        if period.until_ms is not None:
            stop = min(stop, period.until_ms // period.window_ms)
        numbers, values, columns = self.windows(first, stop)
        if len(numbers):
            return numbers, values, columns
        if period.since_ms is None and period.until_ms is None:
            raise InputError(f"{path}: no window has closed yet. Wait for more rows, or use a shorter --window.")
        raise InputError(f"{path}: it has no closed window within --since and --until.")

    def _pieces(self, series: Series, first: int, stop: int) -> list[tuple[Key, Array, Array]]:
        key = series.columns
        kept_numbers, kept_figures = self._closed.get(key, (b"", b""))
        numbers = np.frombuffer(kept_numbers, np.int64)
        wanted = slice(*np.searchsorted(numbers, [first, stop]))
        pieces = [(key, numbers[wanted], np.frombuffer(kept_figures).reshape(-1, len(key), 2)[wanted])]
        if series.open_number is not None and first <= series.open_number < stop:
            pieces.append((key, np.array([series.open_number]), series.open_figures()))
        return pieces


def is_pattern(path: Path) -> bool:
    return glob.has_magic(str(path)) and not path.exists()


def versions_of(path: Path) -> dict[Path, Version]:
    """The regular files that a path or a pattern names now."""
    found = {}
    # Unlike `Path.glob`, this passes over hidden files, such as those that a copy is written to first.
    names = sorted(glob.glob(str(path))) if is_pattern(path) else [str(path)]  # noqa: PTH207
    for each in map(Path, names):
        try:
            status = each.stat()
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode):
            found[each] = Version(status.st_ino, status.st_size, status.st_mtime_ns)
    return found
