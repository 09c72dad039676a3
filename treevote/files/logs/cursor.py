"""How far a log has been read, and all that the next rows need of the earlier ones.

A `Cursor` is small and needs only NumPy, so a daemon keeps it and hands it to the process that reads.
"""

import glob
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.files.cells.position import Position
from treevote.files.logs.damage import Damage
from treevote.files.logs.layout import Layout
from treevote.windows.recipe import Recipe
from treevote.windows.shapes import Excerpts, Words
from treevote.windows.summaries import Channel, Summariser

# Rows enough to tell what each column is. A layout from fewer is worked out again as the log grows.
SETTLING_ROWS = 200


class Version(NamedTuple):
    inode: int
    size_bytes: int
    modified_ns: int


@dataclass
class Place:
    """One file, known by what it holds, so that it is still known under another name."""

    path: Path
    layout: int  # which of the cursor's
    start: Position
    position: Position
    first_us: int
    sampled_us: int  # the latest time in its sample
    direction: int  # 1 if time runs down the file, -1 if up it, 0 if the rows are in no order
    is_whole: bool  # it cannot be read on from a position, so it is read again at each change
    version: Version | None = None  # when it was last read to its end
    checksum: int = 0


@dataclass
class Pace:
    """What one sensor's next times are judged by."""

    recent: tuple[int, ...] = ()  # the times of its last two rows
    repeated_us: int = 0  # and of the last that fell in autumn's repeated hour
    offset_us: int = 0  # what its clock has lost by starting again


@dataclass
class Memory:
    """What one column's next cells are judged by."""

    ordinary: float = float("nan")  # its last reading that was no sentinel
    categories: list[str] = field(default_factory=list)
    category: int = -1  # which of them its last row held


@dataclass
class Cursor:
    window_ms: int
    recipe: Recipe = field(default_factory=Recipe)
    survey: list[tuple[int, int]] = field(default_factory=list)  # the windows that excerpts are taken from
    headers: list[tuple[str, ...]] = field(default_factory=list)  # for a file that is cut short, and has none
    rotated: list[Path] = field(default_factory=list)  # files of the log that its path does not name
    finished: list[Path] = field(default_factory=list)  # the latest such files that were read to their end
    places: list[Place] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)
    n_sampled: int = 0  # the rows that the layouts were found from
    are_times_ids: bool = False
    step_us: float = 0  # the usual time from a sensor's row to its next
    last_us: int | None = None  # the time of the last row that was read
    whole_since_us: int | None = None  # if earlier windows were read, and then forgotten
    later_keys: list[str] = field(default_factory=list)  # measurements that no layout knows
    paces: dict[str, Pace] = field(default_factory=dict)
    memories: dict[Channel, Memory] = field(default_factory=dict)
    summarisers: dict[Channel, Summariser] = field(default_factory=dict)
    words: dict[Channel, Words] = field(default_factory=dict)
    excerpts: dict[Channel, Excerpts] = field(default_factory=dict)
    damage: Damage = field(default_factory=Damage)

    @property
    def layout(self) -> Layout:
        """That of the newest file."""
        return self.layouts[self.places[-1].layout if self.places else -1]

    @property
    def is_settled(self) -> bool:
        return self.n_sampled >= SETTLING_ROWS and not any(len(each.clock.date_formats) > 1 for each in self.layouts)

    @property
    def is_in_order(self) -> bool:
        return all(place.direction for place in self.places)

    def surveys(self, numbers: Array) -> Array:
        """Whether excerpts are taken from each of these windows."""
        is_within = np.zeros(len(numbers), bool)
        for first, stop in self.survey:
            is_within |= (first <= numbers) & (numbers < stop)
        return is_within

    def afresh(self) -> Self:
        """A cursor at the start of the same files."""
        paths = [*self.rotated, *(place.path for place in self.places)]
        return type(self)(self.window_ms, self.recipe, self.survey, self.headers, paths, self.finished)


@dataclass(frozen=True, eq=False)
class Advance:
    """What one go at reading gave. With `is_fresh`, it started again from the first row."""

    cursor: Cursor
    completed: list[tuple[Channel, Array]]
    is_fresh: bool
    is_done: bool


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
