"""`--algorithm auto`: a node's pool of unlike clusterings, which together tell far more of its view than one does."""

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from treevote.numerics.arrays import Array, blocks, cluster_means, evenly
from treevote.numerics.k_means import k_means, nearest
from treevote.views import tuning
from treevote.views.choose_k import Levels, view_levels
from treevote.views.landmarks import Landmarks, best_cut, quick_cut
from treevote.views.view import View

_FINEST = 54  # clusters in a member, where no count is given


class Member(IntEnum):
    """The places in a pool. Only a view with a second space has the last two."""

    BEST = 0  # the view's best clustering, which is the result if no other node votes
    OWN_COUNT = 1  # its best at the count, up to `k`, that suits this view alone
    K_MEANS = 2
    FINE_K_MEANS = 3
    MIXTURE = 4
    GRAPH = 5
    FINE_GRAPH = 6
    SECOND_GRAPH = 7
    FINE_SECOND_GRAPH = 8


@dataclass(frozen=True)
class Pool:
    members: list[Array]  # for the view's rows, codes from 0, or -1
    levels: Levels = field(default_factory=lambda: Levels({}))  # empty if the count was given


def pool_of(view: View, k: int | None, random: np.random.Generator) -> Pool:
    """Without `k`, the first two members have the view's own count, and the rest leave the fleet a wide choice."""
    points, spaces = view.points, view.spaces()
    if k is not None and not 1 < k <= tuning.MOST_CLUSTERS:
        return Pool([_by_k_means(points, k, random)])
    if k is None:
        fine = finer = max(2, min(math.isqrt(len(points)), _FINEST if view.window_ms is None else 2 * tuning.FEW))
        coarse = min(round(math.sqrt(3 * fine)), fine)
    else:
        coarse, fine, finer = (min(times * k, max(k, len(points) // 4)) for times in (1, 2, 3))
    pieces = _by_k_means(points, finer, random)
    rows = np.union1d(landmark_rows(pieces, max(tuning.LANDMARKS, 8 * fine)), _far_rows(points, pieces))
    # A view alone is asked only for a trait with a few values, which the fleet may cross with those of other views.
    few = min(k or tuning.FEW, tuning.FEW)
    most, limit = (tuning.MOST_TRIED, tuning.MOST_CHOSEN) if k is None and view.window_ms is None else (few, few)
    levels = view_levels([each[rows] for each in spaces], most, limit, random) if most > 2 else Levels({})
    count = k or levels.best
    marks = [Landmarks(each[rows], random, max(fine, count), count) for each in spaces]
    if min(len(each.distinct) for each in marks) < count:
        return Pool([_by_k_means(points, count, random)])
    if view.window_ms is None:
        cuts, merits = zip(*(best_cut(each, count) for each in marks), strict=True)
        place = int(np.argmax(merits))
        best, own = cuts[place], quick_cut(marks[place], levels.best)
    else:
        # A drifting sensor leaves a gap between one day and the next, so among windows a clean cut proves nothing.
        place, best, own = 0, marks[0].by_k_means(count), marks[0].by_k_means(levels.best)
    owners = nearest_landmarks(spaces[place], rows)
    graphs = [each.by_graph(size) for each in marks for size in (coarse, fine)]
    rest = [marks[-1].by_mixture(coarse, one_shape=True), *graphs]
    members = [best[owners], own[owners], _by_k_means(points, count, random), pieces]
    return Pool([*members, *(codes[owners] for codes in rest)], Levels({}) if k else levels)


def landmark_rows(codes: Array, count: int) -> Array:
    """About `count` rows, evenly spaced, and some of each cluster of `codes`, so that a rare one is not passed over."""
    if len(codes) <= count:
        return np.arange(len(codes))
    order, sizes = np.argsort(codes.astype(np.int16), kind="stable"), np.bincount(codes)
    is_early = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes) < tuning.NEIGHBOURS
    rare = order[is_early & np.repeat(sizes * count < tuning.NEIGHBOURS * len(codes), sizes)]
    return np.union1d(evenly(np.arange(len(codes)), count), rare)


def _far_rows(points: Array, codes: Array) -> Array:
    """Some rows of a group that is too small for k-means to heed, but lies far from the means of its clusters."""
    some = evenly(np.arange(len(codes)), tuning.K_MEANS_OBJECTS)
    means = cluster_means(points[some], codes[some], codes.max() + 1)[0].astype(np.float32)
    gaps = np.concatenate([np.linalg.norm(points[at] - means[codes[at]], axis=1) for at in blocks(*points.shape)])
    far = np.flatnonzero(gaps > tuning.FAR_GROUP * np.quantile(gaps, 0.99))
    return evenly(far, 3 * tuning.NEIGHBOURS) if len(far) >= tuning.NEIGHBOURS else far[:0]


def nearest_landmarks(points: Array, rows: Array) -> Array:
    """Each point's nearest among `points[rows]`, by its place in `rows`."""
    owners = nearest(points, points[rows]) if len(rows) < len(points) else np.empty(len(points), np.intp)
    owners[rows] = np.arange(len(rows))
    return owners


def _by_k_means(points: Array, count: int, random: np.random.Generator) -> Array:
    sample = evenly(points, max(tuning.K_MEANS_OBJECTS, 20 * count))
    centres = k_means(sample, count, random)
    if len(centres) < count and len(sample) < len(points):
        # A sensor that is nearly always at rest shows too few values in a sample.
        centres = k_means(evenly(np.unique(points, axis=0), len(sample)), count, random)
    return nearest(points, centres)
