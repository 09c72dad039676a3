"""Lower bounds on the weighted sum of distances from any consensus to the nodes. docs/certificates.md proves them.

No bound trusts a solver. Each is the value of a solution to a dual problem, which is a bound whether or not it is
the best one, and is either added up exactly or lowered by far more than rounding can have raised it.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.coassociation.pair_votes import pair_votes
from treevote.ensemble.coassociation.patterns import Patterns

ROUNDING = 1e-10
_GRAM_ROWS = 4_096


def linear_program_bound(distances: Array, weights: Array, epsilon: float = 0.0) -> Fraction:
    """Jiang and Bunke's program: the least `weights @ x` with `x[i] + x[j] >= distances[i, j] / (1 + epsilon)`.

    Their other constraints, `x[i] + distances[i, j] >= x[j] / (1 + epsilon)`, are false with missing labels and
    change nothing for a metric. So they are used only for a quasi-metric, whose labels must be complete.
    """
    from scipy.optimize import linear_sum_assignment

    if not distances.any():
        return Fraction(0)
    if epsilon == 0 and weights.min() == weights.max():
        tour = distances[linear_sum_assignment(distances, maximize=True)]
        return Fraction(weights[0]) * sum(map(Fraction, tour.tolist())) / 2
    scaled = _solve_dual(distances / distances.max(), weights / weights.max(), 1 / (1 + epsilon))
    return Fraction(scaled) * Fraction(distances.max().item()) * Fraction(weights.max())


def variance_bound(distances: Array, weights: Array, turnouts: Array, counts: Array, n_choices: int) -> Fraction:
    """Twice the least weight of votes that can be overruled, given how much the nodes disagree with each other.

    `counts[i]` items are each voted on by nodes that weigh at most `turnouts[i]`, among `n_choices` choices.
    `distances[i, j]` is at most twice the number of items on which two nodes' votes differ.
    """
    if not distances.any():
        return Fraction(0)
    unit = weights.max()
    weights, turnouts = weights / unit, turnouts / unit
    discord = weights @ distances @ weights / 2
    spread = (n_choices - 1) / n_choices

    # An item with `t` of its turnout `W` overruled adds at most 2·W·t − t²/spread to the discord. That parabola
    # lies under its tangent of any slope 2·level, and the best level is where the tangents account for it all.
    low, high = 0.0, float(turnouts.max())
    for _ in range(60):
        level = (low + high) / 2
        if spread * (counts @ np.maximum(turnouts**2 - level**2, 0)) > discord:
            low = level
        else:
            high = level
    # At the greatest possible discord the level tends to 0, where dividing by it would magnify rounding.
    level = max(high, 1e-5 * float(turnouts.max()))
    intercepts = spread * (counts @ np.maximum(turnouts * (1 + ROUNDING) - level, 0) ** 2)
    return Fraction(max(0.0, (discord * (1 - ROUNDING) - intercepts) / level)) * Fraction(unit)


def minority_bound(patterns: Patterns, weights: Array, parts: Array | None = None, allowance: float = 0) -> Fraction:
    """For Mirkin's metric: each ordered pair of objects costs at least the lighter side of its vote.

    `parts` numbers the patterns' clusters from 0, and needs complete labels. The pairs between two clusters that few
    nodes join are then bounded all at once, for as many as lower the result by at most `allowance`.
    """
    if parts is None:
        return _minority_votes(patterns.labels, patterns.counts, weights)
    members = [np.flatnonzero(parts == part) for part in range(int(parts.max()) + 1)]
    together, doubt = _votes_between(patterns, weights, members)
    first, second = np.triu_indices(len(members), 1)
    sizes = np.bincount(parts)
    order = np.argsort(doubt[first, second] / (sizes[first] * sizes[second]), kind="stable")
    bounded = order[2 * doubt[first[order], second[order]].cumsum() <= allowance]
    is_bounded = np.zeros(doubt.shape, bool)
    is_bounded[first[bounded], second[bounded]] = True
    total = 2 * Fraction(max(0.0, float((together * (1 - ROUNDING) - doubt)[is_bounded].sum())))
    for part, own in enumerate(members):
        rest = np.concatenate([members[other] for other in range(part, len(members)) if not is_bounded[part, other]])
        total += _minority_votes(patterns.labels.take(rest, axis=1), patterns.counts[rest], weights, len(own))
    return total


def _minority_votes(labels: Array, counts: Array, weights: Array, n_rows: int | None = None) -> Fraction:
    """Pair by pair, for the pairs that include one of the first `n_rows` patterns."""
    counts = counts.astype(np.float64)
    is_exact = (weights == weights.round()).all() and weights.sum() * counts.sum() ** 2 < 2**53
    safe = 1 if is_exact else 1 - ROUNDING
    total = Fraction(0)
    for tile in pair_votes(labels, weights, n_rows):
        minority = np.minimum(safe * tile.turnout - tile.together, tile.together)
        cost = float(counts[tile.rows] @ minority @ counts[tile.columns])
        total += Fraction(cost if tile.rows == tile.columns else 2 * cost)
    return max(total, Fraction(0)) * Fraction(safe)


def _votes_between(patterns: Patterns, weights: Array, members: Sequence[Array]) -> tuple[Array, Array]:
    """For each two clusters: the weight that joins their pairs, and the most by which that can exceed the minority's.

    A pair that a weight `t` of `W` joins has a minority of at least `t − (t − a)² / (W − 2a)`, for any `a` below `W/2`.
    The sums of `t` and of `t²` over the pairs follow from the nodes' tables within each cluster.
    """
    n_labels = patterns.labels.max(axis=1).astype(np.intp)
    starts, row_weights = np.cumsum(n_labels) - n_labels - 1, np.repeat(weights, n_labels)
    overlaps = np.zeros((len(members), len(row_weights), len(row_weights)))
    for overlap, own in zip(overlaps, members, strict=True):
        for some in np.array_split(own, -(-len(own) // _GRAM_ROWS)):
            # Whole numbers below 2²⁴ add up exactly, and the caller has no more objects than that.
            ones = np.zeros((len(some), len(row_weights)), np.float32)
            ones[np.arange(len(some)), patterns.labels[:, some] + starts[:, None]] = 1
            is_repeated = patterns.counts[some] > 1
            repeats = (patterns.counts[some[is_repeated], None] - 1).astype(np.float32)
            overlap += ones.T @ ones + (ones[is_repeated] * repeats).T @ ones[is_repeated]
    held = overlaps.diagonal(axis1=1, axis2=2).copy()
    together = (held * row_weights) @ held.T
    overlaps *= np.sqrt(np.outer(row_weights, row_weights))
    squares = overlaps.reshape(len(members), -1) @ overlaps.reshape(len(members), -1).T
    sizes = np.array([patterns.counts[own].sum() for own in members], np.float64)
    means = together / np.outer(sizes, sizes)
    # The sums have up to `n_terms` terms, none negative, so this is more than rounding can have taken from them.
    n_terms = len(row_weights) ** 2
    spread = squares * (1 + ROUNDING + n_terms * np.finfo(float).eps) - means * together
    room = weights.sum() * (1 - ROUNDING) - 2 * means
    return together, np.divide(spread, room, out=np.full(room.shape, np.inf), where=room > weights.sum() / 100)


def _solve_dual(distances: Array, weights: Array, share: float) -> float:
    """For distances and weights of at most 1."""
    from scipy.optimize import linprog
    from scipy.sparse import csc_array

    first, second = np.triu_indices(len(weights), 1)
    apart = distances[first, second]
    constraints = [(1.0, 1.0, share * apart)]
    if share < 1:
        constraints += [(1.0, -share, -apart), (-share, 1.0, -apart)]
    floors = np.concatenate([floor for _, _, floor in constraints])
    factors = np.repeat([constraint[:2] for constraint in constraints], len(apart), axis=0).ravel()
    nodes = np.tile(np.column_stack([first, second]).ravel(), len(constraints))
    loads = csc_array((factors, nodes, np.arange(0, len(nodes) + 1, 2)), shape=(len(weights), len(floors)))
    prices = np.maximum(linprog(-floors, A_ub=loads, b_ub=weights, method="highs-ipm").x, 0)
    # HiGHS may overload a node within its tolerance. No `x` need exceed 1, so that gained at most the overload.
    overload = np.maximum(loads @ prices - weights, 0).sum()
    return max(0.0, floors @ prices - overload - ROUNDING * (np.abs(floors) @ prices))
