"""From the nodes' sums about stretches of time to states: Ward's tree, the level at which to cut it, and the path.

Distances and costs are in units of the penalty for a change of state.
"""

import numpy as np

from treevote.numerics.arrays import Array

# There are at most so many states, unless more are asked for, or a cliff in the gains shows up to so many.
_FEW_STATES, MOST_STATES = 8, 32
# A split's worth is its gain, times its clarity to this power. One that noise alone made is less clear than the least.
_CLARITY_POWER, _LEAST_CLARITY = 3, 0.15
# The share of the best split's worth that another needs. Slow sensors wander, so more of their splits are no state.
_SHARE, _SHARE_WITH_WORDS = 0.2, 0.1
# Or it needs this many times the gain of the next split.
_CLIFF = 8
# Or single windows show it this clearly, which takes a gap of some 14 standard deviations.
_PLAIN = 0.98
# Past the first few, a split needs a lower cliff, and this clarity besides.
_LATE_CLIFF, _LATE_CLARITY = 3, 0.93


def ward_splits(distances: Array, sizes: Array, most_states: int) -> tuple[Array, Array]:
    """The top of Ward's tree, given the stretches' lengths and the squared distances between their means.

    Each split has a row that puts the stretches on side 1 or 2 of it, or 0 if they lie elsewhere, and a gain: by how
    much it lowers the windows' squared distances to their states' means.
    """
    sizes, sides, gains = (
        sizes.astype(float),
        np.zeros((len(sizes) - 1, len(sizes)), np.uint8),
        np.zeros(len(sizes) - 1),
    )
    costs = distances * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    np.fill_diagonal(costs, np.inf)
    roots = np.arange(len(sizes))
    for split in reversed(range(len(gains))):
        kept, gone = divmod(int(costs.argmin()), len(sizes))
        sides[split], gains[split] = (roots == kept) + 2 * (roots == gone), costs[kept, gone]
        # Lance and Williams's recurrence.
        joined = (sizes + sizes[kept]) * costs[kept] + (sizes + sizes[gone]) * costs[gone] - sizes * gains[split]
        sizes[kept] += sizes[gone]
        costs[kept] = costs[:, kept] = joined / (sizes + sizes[kept])
        costs[gone] = costs[:, gone] = np.inf
        roots[roots == gone] = kept
    return sides[: most_states - 1], gains[: most_states - 1]


def clarities(gaps: Array, variances: Array) -> Array:
    """From 0 to 1, how well single windows tell two states apart. The two halves of a bell curve get 0.64."""
    return gaps.clip(min=0) ** 2 / (gaps**2 + 2 * variances + 1e-12)


def most_splits(gains: Array) -> int:
    """How many of the splits are worth a closer look."""
    cliffs = np.flatnonzero(gains > _LATE_CLIFF * _left_after(gains))
    return max(int(cliffs[cliffs < MOST_STATES - 1].max(initial=0)) + 1, _FEW_STATES - 1)


def count_worth_making(gains: Array, clarity: Array, is_step: Array, has_words: bool, are_windows: bool) -> int:
    """How many of the splits that have a `clarity` to make.

    The last is worth a share of the best one, or far more than is left after it. Among groups that `are_windows`, and
    no stretches, it may instead be plain.
    """
    worths, left = gains[: len(clarity)].clip(min=0) * clarity**_CLARITY_POWER, _left_after(gains)[: len(clarity)]
    needed = np.minimum((_SHARE_WITH_WORDS if has_words else _SHARE) * worths.max(), _CLIFF * left)
    needed[_FEW_STATES - 1 :] = np.where(clarity > _LATE_CLARITY, _LATE_CLIFF * left, np.inf)[_FEW_STATES - 1 :]
    is_made = ((worths > needed) | (are_windows & (clarity > _PLAIN))) & is_step & (clarity > _LEAST_CLARITY)
    return int(np.flatnonzero(is_made).max(initial=-1)) + 1


def _left_after(gains: Array) -> Array:
    return np.r_[gains[1:], 0].clip(min=1)


def cheapest_path(costs: Array) -> Array:
    """Viterbi's path through `costs`, of shape (n_windows, n_states), where each change of state costs 1."""
    totals = costs.astype(float)
    for window in range(1, len(totals)):
        totals[window] += np.minimum(totals[window - 1] - totals[window - 1].min(), 1)
    path, may_stay = totals.argmin(axis=1), totals <= totals.min(axis=1, keepdims=True) + 1
    for window in range(len(totals) - 2, -1, -1):
        if may_stay[window, path[window + 1]]:
            path[window] = path[window + 1]
    return path
