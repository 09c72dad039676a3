"""Whether points have any clusters at all: a group that stands apart, a valley in their density, or two humps.

One lump has neither, whatever its skew, and nor has an even spread. Two arms of a spiral have a valley between them.
"""

import numpy as np

from treevote.numerics.arrays import Array, cluster_means, evenly, squared_distances
from treevote.numerics.k_means import k_means, k_means_codes, lloyd
from treevote.views import tuning

_COUNTS = (2, 3, 4, 5, 8, 13, 21, 34)
_FEWEST = 3
_NEAREST = 3
# Along the line from one centre at 0 to another at 1: half the width of each hill, and half that of the valley.
_WIDTHS = np.array([(0.25, 0.25), (0.1, 0.3), (0.04, 0.35), (0.3, 0.1)])


def has_structure(points: Array, random: np.random.Generator) -> bool:
    points = evenly(points, tuning.STRUCTURE_OBJECTS).astype(np.float64)
    counts = [count for count in _COUNTS if count == 2 or count * _FEWEST <= len(points)]
    return _has_two_humps(points, random) or any(
        (count <= 5 and _apartness(points, count, random) > tuning.APART)
        or _valley(points, count, random) > tuning.VALLEY_NATS
        for count in counts
    )


def _has_two_humps(points: Array, random: np.random.Generator) -> bool:
    """Whether two bell-shaped clusters overlap so far that the valley between them is too shallow to count.

    Along the line between them the points then spread far, and are much flatter than a bell, yet have tails that an
    even spread lacks. Across it they are bell-shaped, which an even spread that is seen at a slant is not.
    """
    centres = k_means(points, 2, random, 3)
    if len(centres) < 2 or len(points) < tuning.HUMP_OBJECTS or points.shape[1] < 2:
        return False
    line = (centres[1] - centres[0]) / np.linalg.norm(centres[1] - centres[0])
    centred = points - points.mean(axis=0)
    rest = centred - np.outer(centred @ line, line)
    both = np.c_[centred @ line, rest @ np.linalg.eigh(rest.T @ rest)[1][:, -1]]
    scores = both / np.maximum(both.std(axis=0), 1e-12)
    along, across = (scores**4).mean(axis=0) - (scores**3).mean(axis=0) ** 2
    has_tails = min(np.quantile(scores[:, 0], 0.995), -np.quantile(scores[:, 0], 0.005)) > tuning.HUMP_TAILS
    is_long = both[:, 0].var() > 2 * both[:, 1].var()
    return bool(is_long and has_tails and along < tuning.HUMP_KURTOSIS[0] and across > tuning.HUMP_KURTOSIS[1])


def _apartness(points: Array, count: int, random: np.random.Generator) -> float:
    """How surely some cluster is further from all others, for their widths, than two halves of an even spread are.

    It finds what too few points cannot show as a valley.
    """
    codes = k_means_codes(points, count, random, 3)
    means, sizes = cluster_means(points, codes, count)
    kept = np.flatnonzero(sizes >= _FEWEST)
    if len(kept) < 2:
        return 0.0
    lines, sizes = means[kept, None] - means[kept], sizes[kept]
    widths = np.array(
        [(points[codes == own] @ each.T).std(axis=0, ddof=1) for own, each in zip(kept, lines, strict=True)]
    )
    # In many dimensions, the means of few points differ by chance.
    chance = np.array([points[codes == own].var(axis=0).sum() for own in kept]) / (sizes - 1)
    gaps = ((lines**2).sum(axis=2) - chance - chance[:, None]) / (widths + widths.T + 1e-12)
    errors = np.log(gaps.clip(min=1e-3) / np.sqrt(3)) / np.sqrt(1 / sizes + 1 / sizes[:, None])
    np.fill_diagonal(errors, np.inf)
    return float(errors.min(axis=1).max())


def _valley(points: Array, count: int, random: np.random.Generator) -> float:
    """How unlikely the deepest valley between neighbouring centres is on level ground, in nats.

    Centres fit chance clumps, so each half of the points is counted between the centres of the other half.
    """
    halves = points[::2], points[1::2]
    centres = k_means(points, count, random, 1)
    if len(centres) < 2:
        return 0.0
    nearest = np.argsort(squared_distances(centres, centres), axis=1)[:, 1 : 1 + _NEAREST]
    pairs = np.unique(np.sort(np.c_[np.repeat(np.arange(len(centres)), nearest.shape[1]), nearest.ravel()]), axis=0)
    left, valley, right = np.add(
        *(_counts(counted, lloyd(fitted, centres[None])[0][0], pairs) for fitted, counted in (halves, halves[::-1]))
    )
    hill, share = np.minimum(left, right), _WIDTHS[:, 1:] / _WIDTHS.sum(axis=1, keepdims=True)
    # Chernoff's bound on the binomial's tail.
    expected = np.maximum(hill + valley, 1e-9) * np.array([share, 1 - share])
    nats = (np.array([valley, hill]) * np.log(np.maximum([valley, hill], 1e-9) / expected)).sum(axis=0)
    return float((nats * (valley < expected[0])).max())


def _counts(points: Array, centres: Array, pairs: Array) -> Array:
    """The points on one hill, in the valley and on the other hill: shape (3, len(_WIDTHS), len(pairs)).

    Only those in a tube around the line count, so that clusters beside it neither fill nor fake a valley.
    """
    distances, lengths = squared_distances(points, centres), ((centres[pairs[:, 0]] - centres[pairs[:, 1]]) ** 2).sum(1)
    first, second = distances[:, pairs[:, 0]], distances[:, pairs[:, 1]]
    along = (first - second + lengths) / np.maximum(2 * lengths, 1e-300)
    across = first - along**2 * lengths
    is_member = (distances.argmin(axis=1)[:, None, None] == pairs).any(axis=2)
    along[across > 2 * (across * is_member).sum(axis=0) / np.maximum(is_member.sum(axis=0), 1) + 1e-9] = np.inf
    return np.array(
        [
            [np.count_nonzero(np.abs(along - middle) <= half, axis=0) for half in halves]
            for middle, halves in ((0, _WIDTHS[:, 0]), (0.5, _WIDTHS[:, 1]), (1, _WIDTHS[:, 0]))
        ]
    )
