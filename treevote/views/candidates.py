"""The solutions that a referee chooses among, made from the nodes' pools."""

import numpy as np

from treevote.ensemble.clustering import canonical
from treevote.ensemble.solver.matrices import dense
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.solver.solve import solve
from treevote.numerics.arrays import Array, unit_rows
from treevote.numerics.k_means import k_means_codes
from treevote.numerics.subspace import leading_axes
from treevote.views import tuning
from treevote.views.choose_k import Levels, fleet_levels
from treevote.views.fleet_pools import Pools
from treevote.views.pool import Member

_AXES_PER_CLUSTER = 3
_MOST_AXES = 320


class Embedding:
    """Each object as the sum of its clusters' places, which are the singular vectors of objects by clusters."""

    def __init__(self, sample: LabelSample, most_clusters: int) -> None:
        from scipy.sparse import csr_array

        self._is_labelled = sample.n_votes > 0
        members = sample.members[np.flatnonzero(self._is_labelled)].astype(np.float64)
        matrix = csr_array(members * np.sqrt(sample.by_row(sample.weights) / np.maximum(members.sum(axis=0), 1)))
        axes, values = leading_axes(matrix, min(_AXES_PER_CLUSTER * most_clusters, max(_MOST_AXES, most_clusters)))
        self._places = (matrix @ axes * values / values[0] ** 2).astype(np.float32)

    def cut(self, k: int, random: np.random.Generator, n_starts: int = 0) -> Array:
        """A solution with `k` clusters, or fewer if fewer objects differ."""
        points, solution = unit_rows(self._places[:, : _AXES_PER_CLUSTER * k]), self._is_labelled.astype(np.intp)
        solution[self._is_labelled] += k_means_codes(points, k, random, n_starts)
        return by_size(solution)


def candidates(pools: Pools, k: int | None, most: int, seed: int) -> tuple[list[Array], Levels]:
    """Solutions, the likeliest to win first, and without `k`, the agreement for each count tried, up to `most`.

    An embedding is the best on most real data, but splits a cluster that holds most objects. Votes do not.
    """
    random, n_objects = np.random.default_rng(seed % 2**64), int(pools.is_labelled.sum())
    most = k or max(2, min(n_objects // 6, int(3 * np.sqrt(n_objects)), most))
    embedding, bests = Embedding(pools.shared, most), pools.sample(Member.BEST)

    def agreement(count: int) -> float | None:
        solution = embedding.cut(count, random, 2)
        return pools.agreement(solution) if solution.max() == count else None

    levels = Levels({}) if k else fleet_levels(agreement, most)
    count = k or levels.best
    second = Embedding(pools.sample(Member.MIXTURE, Member.SECOND_GRAPH, Member.FINE_SECOND_GRAPH), count)
    found = [each.cut(count, random, tuning.EMBEDDING_STARTS) for each in (embedding, second)]
    found.append(solve(pools.sample(Member.K_MEANS, Member.FINE_K_MEANS), count, seed).solution)
    counts = {count} if k else {count, *np.quantile(bests.n_clusters, [0.5, 1], method="higher").tolist()}
    found += [solve(bests, each, seed).solution for each in sorted(counts - {1})]
    found = [pools.polished(solution) for solution in found]
    distinct = {canonical(solution).digest: by_size(solution) for solution in [*found, _crossed(pools, k, random)]}
    return [each for each in distinct.values() if each.max() == k or (k is None and each.max() > 1)], levels


def _crossed(pools: Pools, k: int | None, random: np.random.Generator) -> Array:
    """k-means on the clusterings that suit each view alone. Where each view shows another trait, this combines them."""
    own = pools.sample(Member.OWN_COUNT)
    labels, solution = own.labels[:, pools.is_labelled], np.zeros(own.n_objects, np.intp)
    if own.n_clusters.sum() <= _MOST_AXES:
        sizes = np.unique(labels, axis=1, return_counts=True)[1]
        count = k or max(int((sizes >= tuning.CROSSED_SHARE * labels.shape[1]).sum()), 1)
        points = dense(own.members)[pools.is_labelled] * np.sqrt(own.by_row(own.weights), dtype=np.float32)
        solution[pools.is_labelled] = k_means_codes(points, count, random) + 1
    return solution
