"""The number of clusters in measurements, where none is given: that of one view, and that of a fleet's pools."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from treevote.numerics.arrays import Array, evenly
from treevote.views import tuning
from treevote.views.landmarks import Landmarks, quick_cut


@dataclass(frozen=True)
class Levels:
    """How well each count that was tried fits, from 0 to 1."""

    fits: Mapping[int, float]

    @property
    def best(self) -> int:
        return max(self.fits, key=self.fits.__getitem__, default=2)

    @property
    def others(self) -> list[int]:
        """The counts that fit nearly as well as the best."""
        least = max(self.fits.values(), default=0) - tuning.ALSO_FITS
        return [count for count, fit in self.fits.items() if fit > max(least, 0.5) and count != self.best]


def view_levels(spaces: Sequence[Array], most: int, limit: int, random: np.random.Generator) -> Levels:
    """A count fits by how much less its leakiest cluster leaks than that of any larger count, in one of the spaces.

    Counts are tried up to `most`, and on toward `limit` for as long as the last ones leak next to nothing.
    """
    fits: dict[int, float] = {}
    for points in spaces:
        landmarks = Landmarks(evenly(points, tuning.COUNT_OBJECTS), random, most + tuning.LOOK_AHEAD, 2)
        n_distinct = len(landmarks.distinct)
        top = min(most + tuning.LOOK_AHEAD, n_distinct, max(len(landmarks.points) // tuning.OBJECTS_PER_CLUSTER, 4))
        leaks = [tuning.LEAK_FLOOR + landmarks.leaks(quick_cut(landmarks, k)).max() for k in range(2, top + 1)]
        if most < min(limit, top) and min(leaks[most - 1 :]) < tuning.CLEAR_LEAK:
            return view_levels(spaces, min(2 * most, limit), limit, random)
        # Where every distinct point has a cluster, one more could only part equal points.
        leaks += [1.0] * (top == n_distinct <= most)
        for count, leak in enumerate(leaks[:-1][: most - 1], 2):
            fits[count] = max(fits.get(count, 0), float(1 - leak / min(leaks[count - 1 :])))
    return Levels(fits)


def fleet_levels(agreement: Callable[[int], float | None], most: int) -> Levels:
    """Every count up to a dozen or so, then steps of an eighth, until `agreement` says that one cannot be had."""
    fits, count = {}, 2
    while count <= most and (fit := agreement(count)) is not None:
        fits[count] = fit
        count += max(count // 8, 1)
    return Levels(fits)
