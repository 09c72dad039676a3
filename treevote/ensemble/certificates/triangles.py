"""Mirkin's metric as a linear program over pairs of patterns, tightened by the triangle inequalities that it breaks.

`apart[i, j]` runs from 0 (one cluster) to 1, and a clustering has `apart[i, j] <= apart[i, h] + apart[h, j]`. Pairs
are the cells of a flat upper triangle. The solver is Chambolle and Pock's primal-dual method. Unlike SciPy's solvers,
it goes on from where it was when triangles are added, and whatever prices it has reached give a bound.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from treevote.ensemble.certificates.bounds import ROUNDING
from treevote.ensemble.clustering import Array
from treevote.ensemble.coassociation.pair_votes import pair_votes
from treevote.ensemble.coassociation.patterns import Patterns

MAX_PATTERNS = 1_500
WORK = 1e10  # in rough nanoseconds, counted and not timed, so that the result is repeatable
_STEPS = 100  # of the solver, between two searches for triangles
_PATIENCE = 10  # searches in which the bound must close a thousandth of the gap
_BROKEN = 1e-3  # the least excess for which a triangle is added


@dataclass(frozen=True)
class Relaxation:
    """No clustering's objective is below `bound`. `clusters` rounds the solution to each pattern's cluster from 0."""

    bound: Fraction
    clusters: Array
    is_best: bool  # whether `clusters` meets the bound


def relax(patterns: Patterns, weights: Array, known: float = np.inf) -> Relaxation:
    """Solve until the work is spent, or the bound stalls, or it meets the solution or a `known` objective."""
    costs, base = _costs(patterns, weights)
    n, stakes = len(patterns), np.outer(patterns.counts, patterns.counts).ravel() * weights.sum() / 10
    triangles, prices = np.zeros((0, 3), np.intp), np.zeros(0)
    apart, reduced, bounds, work = (costs < 0).astype(np.float64), costs, [0.0], 0.0
    while True:
        rounding = ROUNDING * (base + np.abs(costs).sum() + 3 * prices.sum())
        bounds.append(max(bounds[-1], base + np.minimum(reduced, 0).sum() - rounding))
        # Each pattern goes with the first that is nearer than a half.
        clusters = np.unique((_square(apart, n) < 0.5).argmax(axis=1), return_inverse=True)[1]
        objective = base + costs @ (clusters[:, None] != clusters).ravel()
        gap = min(objective, known) - bounds[-1]
        has_stalled = len(bounds) > _PATIENCE and bounds[-1] - bounds[-_PATIENCE] < gap / 1_000
        if gap <= 2 * rounding or has_stalled or work > WORK:
            return Relaxation(Fraction(bounds[-1]), clusters, bool(objective <= bounds[-1] + 2 * rounding))
        broken, spent = _broken(_square(apart, n), _square(np.abs(reduced) + stakes / 1_000, n))
        kept = prices > 0
        triangles, prices = np.r_[triangles[kept], broken], np.r_[prices[kept], np.zeros(len(broken))]
        first = np.unique(triangles[:, 0] * n * n + triangles[:, 1], return_index=True)[1]
        triangles, prices = triangles[first], prices[first]
        apart, prices, reduced = _improved(costs, apart, triangles, prices, stakes[triangles].min(axis=1))
        work += spent + 60 * n * n + _STEPS * (12 * len(triangles) + 30_000)


def _square(cells: Array, n: int) -> Array:
    upper = np.triu(cells.reshape(n, n).astype(np.float32), 1)
    return upper + upper.T


def _costs(patterns: Patterns, weights: Array) -> tuple[Array, float]:
    """What parting each pair adds to the objective, and the objective of one cluster for all."""
    counts, costs, base = patterns.counts, np.zeros((len(patterns), len(patterns))), 0.0
    for tile in pair_votes(patterns.labels, weights):
        above = 1 + tile.rows.start - tile.columns.start
        n_pairs = np.triu(2 * np.outer(counts[tile.rows], counts[tile.columns]), above)
        costs[tile.rows, tile.columns] = n_pairs * (2 * tile.together - tile.turnout)
        base += float((n_pairs * (tile.turnout - tile.together)).sum())
    return costs.ravel(), base


def _broken(apart: Array, firmness: Array) -> tuple[Array, float]:
    """For each pair with a shorter way round: its cell and those of the way's two legs. Then the work that this took.

    Of several ways, the one with the firmest legs is taken, since it can carry the highest price.
    """
    n, found, work = len(apart), [], 0.0
    for one in range(n):
        near = np.flatnonzero(apart[one] < 1 - _BROKEN)
        excess = apart[one, one:] - apart[one, near, None] - apart[near, one:] - _BROKEN
        worth = excess * np.minimum(firmness[one, near, None], firmness[near, one:])
        others = np.flatnonzero(worth.max(axis=0) > 0)
        via, others = near[worth[:, others].argmax(axis=0)], others + one
        legs = [np.minimum(end, via) * n + np.maximum(end, via) for end in (one, others)]
        found.append(np.column_stack([one * n + others, *legs]))
        work += 4 * excess.size + 60_000
    return np.concatenate(found), work


def _improved(costs: Array, apart: Array, triangles: Array, prices: Array, rates: Array) -> tuple[Array, Array, Array]:
    """The solution, the triangles' prices, and the pairs' costs at those prices, after some more steps."""
    from scipy.sparse import csr_array

    pairs, columns = np.unique(triangles.ravel(), return_inverse=True)
    signs, ends = np.tile([1.0, -1.0, -1.0], len(prices)), 3 * np.arange(len(prices) + 1)
    excesses = csr_array((signs, columns, ends), (len(prices), len(pairs)))
    loads, own, own_costs = excesses.T.tocsr(), apart[pairs], costs[pairs]
    # Steps in this ratio converge (Pock and Chambolle, 2011).
    pair_steps, price_steps = 1 / (abs(loads) @ rates), rates / 3
    for _ in range(_STEPS):
        before, own = own, np.clip(own - pair_steps * (own_costs + loads @ prices), 0, 1)
        prices = np.maximum(prices + price_steps * (excesses @ (2 * own - before)), 0)
    apart, reduced = np.where(costs == 0, apart, costs < 0), costs.copy()
    apart[pairs], reduced[pairs] = own, own_costs + loads @ prices
    return apart, prices, reduced
