"""The search for a median partition: descend from many starts, then keep rearranging whole clusters of the best.

It stops by counting work, never by the clock, so the same input always gives the same result.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from treevote.ensemble.clustering import MISSING, Array, Clustering
from treevote.ensemble.coassociation.linkage import average_link
from treevote.ensemble.coassociation.pair_votes import coassociation
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.coassociation.random_walker import random_walker
from treevote.ensemble.distances.metrics import METRICS
from treevote.ensemble.distances.pairwise import distances_to
from treevote.ensemble.median.descent import UNPLACED, Descent, Solution
from treevote.ensemble.median.matching_descent import MatchingDescent
from treevote.ensemble.randomness import random_bytes, sample
from treevote.limits import check_memory

# In the units of `Descent.work`.
NODE_WORK = 1.5e9  # for scoring the nodes as starts
TRIAL_WORK = 5e8  # for one descent that may come to nothing
SEARCH_WORK = 6e9  # for rearranging clusters
N_NODE_STARTS = 8
N_LINKED_PATTERNS = 2_000


def find_median(
    clusterings: Sequence[Clustering], weights: Array, k: int, metric: str, rivals: Sequence[Clustering], seed: int
) -> Clustering:
    """The best clustering found with exactly `k` clusters: never worse than any of `rivals` that has as many.

    `weights` are integers, and every clustering has a label.
    """
    patterns = Patterns.of(clusterings)
    patterns.check_can_fill(k)
    n_rows = len(patterns) + 6 * sum(each.n_clusters for each in clusterings)
    check_memory(20 * n_rows * k, f"The search for a median with {k:,} clusters", 'Use the method "vote".')
    descent = MatchingDescent(patterns, weights, k) if metric == "matching" else Descent(patterns, weights, k, metric)

    starts = [_largest_clusters(rival.labels[patterns.first_object], descent) for rival in rivals]
    # Where nodes differ much, one large cluster is nearest to them all under some metrics.
    starts.append(np.zeros(len(patterns), np.intp))
    found = [_settled(descent, start) for start in (*starts, *_linked_starts(descent, seed))]
    found += [_settled(descent, start) for start in _node_starts(descent, min(found, key=_objective))]
    best = patterns.clustering(_rearranged(descent, found, seed).clusters)
    # A rival may part objects that no node parts, which the search cannot.
    finalists = [best, *(rival for rival in rivals if rival.n_clusters == k)]
    return min(finalists, key=lambda each: weights @ distances_to(each, clusterings, METRICS[metric]))


def _objective(solution: Solution) -> float:
    return solution.objective


def _settled(descent: Descent, clusters: Array, near: Solution | None = None) -> Solution:
    return descent.descend(descent.completed(descent.solution(clusters, near)), TRIAL_WORK)


def _largest_clusters(labels: Array, descent: Descent) -> Array:
    """A start from the patterns' labels: their `k` largest clusters, with the other patterns unplaced."""
    sizes = np.bincount(labels, descent.patterns.counts)[1:]
    largest = np.argsort(-sizes, kind="stable")[: descent.k]
    renaming = np.full(len(sizes) + 1, UNPLACED)
    renaming[largest + 1] = np.arange(len(largest))
    return renaming[labels]


def _linked_starts(descent: Descent, seed: int) -> Iterator[Array]:
    """The random walker's and average link's results, on a sample if there are many patterns."""
    patterns = descent.patterns
    chosen = np.sort(sample(seed, "median/linked", len(patterns), max(N_LINKED_PATTERNS, descent.k)))
    shares = coassociation(patterns.labels.take(chosen, axis=1), descent.weights)
    for method in (random_walker, average_link):
        start = np.full(len(patterns), UNPLACED)
        start[chosen] = method(shares, patterns.counts[chosen], descent.k)
        yield start


def _node_starts(descent: Descent, guide: Solution) -> list[Array]:
    """The nodes that make the best starts. If not all can be scored, those nearest to `guide` are."""
    limit = descent.work + NODE_WORK
    n_labelled = np.add.reduceat(guide.tables.sum(axis=1), descent.starts)
    apart = METRICS[descent.metric].distances(guide.tables, descent.starts) / n_labelled
    objectives: dict[int, float] = {}
    for node in np.argsort(apart, kind="stable").tolist():
        start = descent.solution(_largest_clusters(descent.patterns.labels[node], descent))
        objectives[node] = descent.completed(start).objective
        if descent.work > limit:
            break
    best = sorted(objectives, key=objectives.__getitem__)[: min(N_NODE_STARTS, 1 + len(objectives) // 4)]
    return [_largest_clusters(descent.patterns.labels[node], descent) for node in best]


def _rearranged(descent: Descent, found: Sequence[Solution], seed: int) -> Solution:
    """Iterated local search from each of `found` in turn, best first, for as long as the work lasts."""
    limit = descent.work + SEARCH_WORK
    patience = min(30 + 10 * descent.k, 4 * len(descent.patterns))
    origins = sorted({solution.objective: solution for solution in found}.values(), key=_objective)
    best, n_trials = origins[0], 0
    for origin in origins:
        current, n_failures = descent.polish(origin, SEARCH_WORK / 3), 0
        while n_failures < patience and descent.work < limit and current.objective > 0 and descent.k > 1:
            dice = np.frombuffer(random_bytes(seed, f"median/{n_trials}", 32), "<u4") / 2**32
            trial = _settled(descent, _upset(descent, current, dice), current)
            n_trials, n_failures = n_trials + 1, n_failures + 1
            if trial.objective < current.objective:
                current, n_failures = trial, 0
            elif trial.objective == current.objective:
                current = trial
        best = min(best, descent.polish(current, SEARCH_WORK / 3), key=_objective)
        if descent.work >= limit:
            break
    return best


def _upset(descent: Descent, solution: Solution, dice: Array) -> Array:
    """Merge away a cluster that does little, and found it again around a pattern that is badly served."""
    patterns, clusters = descent.patterns, solution.clusters.copy()
    scores, everyone = descent.scores(solution).astype(np.float64), np.arange(len(clusters))
    own = scores[everyone, clusters]
    scores[everyone, clusters] = -np.inf
    second = scores.argmax(axis=1)
    margins = own - scores[everyone, second]
    descent.work += 3 * scores.size + 100 * len(clusters) + 100_000

    uses = np.bincount(clusters, margins * patterns.counts, descent.k)
    freed = np.argsort(uses, kind="stable")[int(descent.k * dice[0] ** 2)]
    doubtful = np.argsort(margins, kind="stable")
    founder = doubtful[np.searchsorted(patterns.counts[doubtful].cumsum(), patterns.counts.sum() * dice[1] ** 2)]
    nodes = np.flatnonzero(patterns.labels[:, founder] != MISSING)
    labels = patterns.labels[nodes[int(len(nodes) * dice[2])]]
    members = labels == labels[founder]
    if dice[3] < 0.4:
        members &= clusters == clusters[founder]
    elif dice[3] < 0.5:
        members = everyone == founder

    leaving = clusters == freed
    if dice[4] < 0.5:
        clusters[leaving] = second[leaving]
    elif dice[4] < 0.8:
        clusters[leaving] = np.bincount(second[leaving], patterns.counts[leaving]).argmax()
    else:
        freed = second[founder]
    clusters[members] = freed
    return clusters
