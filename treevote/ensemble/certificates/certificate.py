"""How near the best possible a consensus is: its objective, a bound that no rival beats, and on what terms."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal

import msgspec
import numpy as np

from treevote.ensemble.certificates.bounds import ROUNDING, linear_program_bound, minority_bound, variance_bound
from treevote.ensemble.certificates.custom_distance import CustomDistance, own_distances
from treevote.ensemble.certificates.triangles import MAX_PATTERNS, relax
from treevote.ensemble.clustering import MISSING, Array, Clustering, canonical
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.distances.metrics import metric_named
from treevote.ensemble.distances.pairwise import distance_matrix, distances_to
from treevote.errors import InputError
from treevote.phrases import counted

Proof = Literal["linear program", "variance", "minority votes", "triangle cuts"]
_LINEAR_PROGRAM: Proof = "linear program"

# A smaller gap than this is the room that the bounds leave for rounding.
_NO_GAP = 1e-8
# Past these sizes a quadratic bound gives way to a cheaper and weaker one. Each is of the order of a minute's work.
MAX_GROUP = 500
MAX_TABLE_WORK = 2e10
MAX_PAIR_WORK = 3e11
# Past this much work, about a second's, the minority votes may give up this share of the objective to save time.
QUICK_WORK = 2e9
_ALLOWANCE = 0.0048
# Past this much work on tables, nodes are dealt into groups, but none smaller than this. Each loses about 1/size.
QUICK_TABLE_WORK = 1e9
_QUICK_GROUP = 64
_MAX_OVERLAP_CELLS = 20_000_000


class Certificate(msgspec.Struct, frozen=True, kw_only=True):
    metric: str
    objective: int | float  # the weighted sum of distances from the consensus to the nodes
    lower_bound: int | float
    proof: Proof = _LINEAR_PROGRAM
    max_clusters: int | None = None  # the bound holds for rivals with at most so many clusters; None is any number
    has_missing: bool = False  # some node lacks a label for an object that counts
    n_left_out: int = 0  # objects that a node labelled and the consensus did not
    n_groups: int = 1  # the bound is a sum over this many groups of nodes
    epsilon: float = 0.0

    @property
    def gap(self) -> float:
        return (self.objective - self.lower_bound) / self.objective if self.objective else 0.0

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {
            "metric": self.metric,
            "objective": self.objective,
            "lower_bound": self.lower_bound,
            "gap": self.gap,
            "max_clusters": self.max_clusters,
            "statement": self.sentence(),
        }

    def sentence(self) -> str:
        """The claim in plain words. The gap is rounded up, so that it stays true."""
        rivals = "No clustering"
        if self.max_clusters is not None:
            rivals += f" into at most {self.max_clusters:,} clusters"
        if self.gap < _NO_GAP:
            margin = "" if self.gap == 0 else " by more than a rounding error"
        else:
            margin = f" by more than {math.ceil(1000 * self.gap) / 10:g}%"
        terms = [f"{self.metric} distance", f"{self.proof} bound"]
        if self.epsilon:
            terms.append(f"as a quasi-metric with epsilon = {self.epsilon:g}")
        if self.n_groups > 1:
            terms.append(f"summed over {self.n_groups:,} groups of nodes to save time")
        claim = f"{rivals} can improve on this one{margin} ({', '.join(terms)})"
        if self.has_missing:
            claim += "; labels are missing, so each distance counts only the objects that both sides labelled"
        if self.n_left_out:
            objects = counted(self.n_left_out, "object")
            claim += f"; the comparison leaves out {objects} that the consensus does not label"
        return claim + "."


def certify(
    clusterings: Sequence[Clustering],
    consensus: Clustering,
    metric: str | CustomDistance = "matching",
    weights: Sequence[float] | None = None,
    epsilon: float = 0.0,
    cuts: Fraction | None = None,
) -> Certificate:
    """Bound the objective of every clustering of the objects that `consensus` labels.

    `metric` is a name, or a symmetric function of two label vectors for which
    `d(p, r) + d(r, q) >= d(p, q) / (1 + epsilon)` always holds. `cuts` is the bound of `relax` for these clusterings
    and weights, if that is known already.
    """
    voters, shares = _voters(clusterings, consensus, weights)
    labelled = np.zeros(consensus.n_objects, bool)
    for voter in voters:
        labelled |= voter.labels != MISSING
    compared = labelled & (consensus.labels != MISSING)
    if not compared.any():
        raise InputError("The consensus labels none of the objects that the clusterings label. Check that ids match.")
    consensus = canonical(consensus.labels[compared])
    if not compared.all():
        cuts = None
        voters, shares = _voters([canonical(voter.labels[compared]) for voter in voters], consensus, shares.tolist())

    if callable(metric):
        distances, matrix = own_distances(metric, epsilon, consensus, voters)
        bound, proof, n_groups = linear_program_bound(matrix, shares, epsilon), _LINEAR_PROGRAM, 1
        name, step = "custom", 0
    else:
        if epsilon != 0:
            raise InputError(f'"{metric}" is a metric, so it takes no epsilon: that is for a distance of your own.')
        name, step = metric, metric_named(metric).step
        distances = distances_to(consensus, voters, metric_named(metric))
        bound, proof, n_groups = _best_bound(voters, shares, metric, consensus, distances, cuts)

    exact = sum(Fraction(share) * Fraction(each) for share, each in zip(shares, distances.tolist(), strict=True))
    # Whole weights make every objective a multiple of this, so a bound may be rounded up to one.
    step *= math.gcd(*map(int, shares)) if (shares == shares.round()).all() else 0
    return Certificate(
        metric=name,
        objective=int(exact) if step else float(exact),
        lower_bound=step * math.ceil(bound / step) if step else float(bound) * (1 - ROUNDING),
        proof=proof,
        max_clusters=_most_clusters(consensus, voters) if (name, proof) == ("matching", "variance") else None,
        has_missing=_has_missing(voters),
        n_left_out=int(np.count_nonzero(labelled & ~compared)),
        n_groups=n_groups,
        epsilon=epsilon,
    )


def _voters(
    clusterings: Sequence[Clustering], consensus: Clustering, weights: Sequence[float] | None
) -> tuple[list[Clustering], Array]:
    """The clusterings that count, and their weights, in an order that does not depend on the order given."""
    shares = np.ones(len(clusterings)) if weights is None else np.array(weights, np.float64)
    if shares.shape != (len(clusterings),):
        raise InputError(f"There are {len(clusterings):,} clusterings and {shares.size:,} weights. Give one for each.")
    if not (np.isfinite(shares).all() and (shares >= 0).all() and shares.any()):
        raise InputError("There must be a clustering with a weight above 0, and no weight may be negative or infinite.")
    for each in clusterings:
        if each.n_objects != consensus.n_objects:
            raise InputError(f"The consensus has {consensus.n_objects:,} labels for {each.n_objects:,} objects.")
    nodes = [node for node, each in enumerate(clusterings) if each.n_clusters and shares[node]]
    nodes.sort(key=lambda node: (clusterings[node].digest, shares[node]))
    return [clusterings[node] for node in nodes], shares[nodes]


def _best_bound(
    voters: Sequence[Clustering],
    weights: Array,
    metric: str,
    consensus: Clustering,
    distances: Array,
    cuts: Fraction | None,
) -> tuple[Fraction, Proof, int]:
    """The larger bound, its name, and the number of groups of nodes that it is summed over."""
    n_objects, n_clusters = consensus.n_objects, _most_clusters(consensus, voters)
    objective = float(weights @ distances)
    # A few nodes often show that there are too many patterns, which saves finding those of all.
    if (
        metric == "mirkin"
        and _pair_work(Patterns.of(voters[:12]), weights) <= MAX_PAIR_WORK
        and (work := _pair_work(patterns := Patterns.of(voters), weights)) <= MAX_PAIR_WORK
    ):
        # Pair by pair, the linear program over nodes can never beat these.
        parts = _parts(patterns, consensus, voters) if work > QUICK_WORK else None
        votes = minority_bound(patterns, weights, parts, _ALLOWANCE * objective)
        if cuts is None:
            cuts = relax(patterns, weights, objective).bound if len(patterns) <= MAX_PATTERNS else votes
        return (cuts, "triangle cuts", 1) if cuts > votes else (votes, "minority votes", 1)

    program = variance = Fraction(0)
    n_groups = _n_groups(voters)
    # Dealt in order of distance, every group gets its share of each kind of node.
    order = np.argsort(distances, kind="stable")
    for first in range(n_groups):
        group, shares = [voters[node] for node in order[first::n_groups]], weights[order[first::n_groups]]
        matrix = distance_matrix(group, metric_named(metric))
        program += linear_program_bound(matrix, shares)
        if metric == "matching":
            variance += variance_bound(matrix, shares, *_turnouts(group, shares), n_clusters)
        elif metric == "mirkin":
            n_pairs = np.array([n_objects * (n_objects - 1) / 2])
            variance += variance_bound(matrix, shares, shares.sum(keepdims=True), n_pairs, 2)
    return (variance, "variance", n_groups) if variance > program else (program, _LINEAR_PROGRAM, n_groups)


def _pair_work(patterns: Patterns, weights: Array) -> float:
    return len(patterns) ** 2 / 2 * (len(weights) + 16 * len(np.unique(weights)))


def _parts(patterns: Patterns, consensus: Clustering, voters: Sequence[Clustering]) -> Array | None:
    """Each pattern's cluster from 0, if the tables within clusters are worth counting."""
    n_cells = sum(voter.n_clusters for voter in voters) ** 2
    is_quick = n_cells * consensus.n_clusters <= _MAX_OVERLAP_CELLS and n_cells < 2 * len(patterns) * len(voters)
    if _has_missing(voters) or not is_quick or consensus.n_objects >= 2**24:
        return None
    return np.unique(consensus.labels[patterns.first_object], return_inverse=True)[1]


def _n_groups(voters: Sequence[Clustering]) -> int:
    """Nodes are compared only within groups, so that time grows with their number and not with its square."""
    n_nodes, n_clusters = len(voters), np.mean([voter.n_clusters for voter in voters])
    work_per_pair = voters[0].n_objects / (3 if n_clusters < 16 else 1) + 8 * n_clusters**2
    n_groups = math.ceil(n_nodes / np.clip(2 * MAX_TABLE_WORK / (work_per_pair * n_nodes), 8, MAX_GROUP))
    if _has_missing(voters):
        return n_groups
    return max(n_groups, min(math.ceil(work_per_pair * n_nodes**2 / (2 * QUICK_TABLE_WORK)), n_nodes // _QUICK_GROUP))


def _turnouts(voters: Sequence[Clustering], weights: Array) -> tuple[Array, Array]:
    """The distinct total weights of the nodes that label an object, and how many objects have each."""
    if not _has_missing(voters):
        return weights.sum(keepdims=True), np.array([voters[0].n_objects])
    turnouts = np.zeros(voters[0].n_objects)
    for voter, weight in zip(voters, weights, strict=True):
        turnouts += weight * (voter.labels != MISSING)
    return np.unique(turnouts, return_counts=True)


def _has_missing(voters: Sequence[Clustering]) -> bool:
    return any(voter.n_labelled < voter.n_objects for voter in voters)


def _most_clusters(consensus: Clustering, voters: Sequence[Clustering]) -> int:
    return max(each.n_clusters for each in (consensus, *voters))
