"""A node's run goes on from an earlier run's reading, where that gives exactly what reading afresh would.

That holds if the files start with the bytes that were read, are laid out and summed up alike, and the excerpts that the
period needs were taken. The reading waits in a file, so it costs the daemon no memory.
"""

import pickle
import time
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from xxhash import xxh3_128

from treevote.files.atomic_write import atomic_write
from treevote.files.cells.opening import is_compressed
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.cursor import Cursor, Place, versions_of
from treevote.files.logs.follow import MOST_SHAPED_COLUMNS
from treevote.files.logs.log import Log
from treevote.files.logs.log_files import LogFiles
from treevote.files.logs.options import LogOptions
from treevote.windows.shapes import Excerpts

# Less of a log than this is read again in a moment, which spares an SD card the writing.
_WORTH_BYTES = 1 << 22
_BLOCK_BYTES = 1 << 18
# What a cursor knows before it has read a row.
_FROM_THE_SAMPLE = "recipe", "headers", "rotated", "finished", "n_sampled", "are_times_ids", "step_us"


class _Checksum:
    """Of a file's first `size_bytes`."""

    def __init__(self, path: Path) -> None:
        self._path, self._hash, self.size_bytes = path, xxh3_128(), 0

    def up_to(self, size_bytes: int | None = None) -> tuple[int, bytes]:
        """The size and the checksum, once it has gone on to this size, or else to the file's present end."""
        with suppress(OSError), self._path.open("rb") as file:
            file.seek(self.size_bytes)
            stop = self._path.stat().st_size if size_bytes is None else size_bytes
            while block := file.read(max(min(_BLOCK_BYTES, stop - self.size_bytes), 0)):
                self._hash.update(block)
                self.size_bytes += len(block)
        return self.size_bytes, self._hash.digest()


class ResumedFiles(LogFiles):
    """A log that grows. With no `folder`, nothing is kept of it."""

    is_growing = True

    def __init__(self, path: Path, reading: ReadOptions, options: LogOptions, folder: Path | None) -> None:
        super().__init__(path, reading, options)
        self._folder = folder

    def read(self, cursor: Cursor, now_us: int) -> Log:
        if self._folder is None:
            return super().read(cursor, now_us)
        cursor = self._located(cursor)
        file = self._folder / ("by-recipe.reading" if cursor.recipe.layout else "plain.reading")
        maker = version("treevote"), self.reading, self.options, time.tzname, time.timezone
        how = repr(maker), Log.key_of(cursor.window_ms, cursor.recipe), repr(cursor.layouts)
        paths = [place.path for place in cursor.places]
        checksums = list(map(_Checksum, paths))
        log = _resumed(file, how, cursor, checksums)
        n_known = sum(each.size_bytes for each in checksums) if log else 0
        # These come before the reading, so that an edit during it shows at the next run.
        sums = [each.up_to() for each in checksums]
        log = self._read_on(log or Log(self.path, self.options, cursor), now_us)
        places = log.cursor.places
        if sum(size for size, _ in sums) - n_known >= _WORTH_BYTES and [place.path for place in places] == paths:
            if _can_grow(places[-1]):
                sums[-1] = checksums[-1].up_to()
            _keep(file, (how, places, sums), log)
        return log


def _keep(file: Path, about: object, log: Log) -> None:
    """A node that cannot write here only reads more at its next run."""
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for draft in file.parent.glob(f".{file.name}.*"):  # of a child that was killed
            draft.unlink()
        with atomic_write(file) as sink:
            pickle.dump(about, sink, pickle.HIGHEST_PROTOCOL)
            pickle.dump(log, sink, pickle.HIGHEST_PROTOCOL)


def _resumed(file: Path, how: object, fresh: Cursor, checksums: list[_Checksum]) -> Log | None:
    """The kept reading, as `fresh` would stand after the same rows. None if that cannot be had."""
    try:
        with file.open("rb") as source:
            kept_how, places, sums = pickle.load(source)
            if kept_how != how or not _have_only_grown(places, fresh.places):
                return None
            if any(each.up_to(own[0]) != own for each, own in zip(checksums, sums, strict=False)):
                return None
            log: Log = pickle.load(source)
    except Exception:  # a damaged pickle may raise anything
        return None
    log.resume(
        replace(
            log.cursor,
            **{name: getattr(fresh, name) for name in _FROM_THE_SAMPLE},
            places=[*log.cursor.places, *fresh.places[len(places) :]],
        )
    )
    return log if log.cursor.survey == fresh.survey or _resurvey(log, fresh.survey) else None


def _have_only_grown(kept: list[Place], now: list[Place]) -> bool:
    """Whether any new rows come after all that were read: at the end of the last file, or in later ones."""
    return len(kept) <= len(now) and all(
        (old.path, old.layout, old.start, old.direction) == (new.path, new.layout, new.start, new.direction)
        and ((old is kept[-1] and _can_grow(old)) or versions_of(old.path).get(old.path) == old.version)
        for old, new in zip(kept, now, strict=False)
    )


def _can_grow(place: Place) -> bool:
    return not (place.is_whole or is_compressed(place.path))


def _resurvey(log: Log, survey: list[tuple[int, int]]) -> bool:
    """Cut the excerpts down to those of another period. False if it needs one that was not taken."""
    cursor, history = log.cursor, log.history
    taken, cursor.excerpts, cursor.survey = cursor.excerpts, {}, survey
    for channel in history.columns if len(cursor.memories) <= MOST_SHAPED_COLUMNS else ():
        numbers = history.of(channel)["start"] // history.window_us
        if len(numbers := numbers[cursor.surveys(numbers)]):
            wanted = cursor.excerpts[channel] = Excerpts(cursor.window_ms)
            wanted.add(numbers, np.zeros(len(numbers), np.float32))
            try:
                wanted.runs = {
                    rank: {n: taken[channel].runs[rank][n] for n in run} for rank, run in wanted.runs.items()
                }
            except KeyError:
                return False
    return True
