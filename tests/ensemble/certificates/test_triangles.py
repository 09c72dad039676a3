from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.optimize import linprog

import treevote
from tests.ensemble.by_hand import clustering, partitions
from treevote.ensemble.certificates import triangles
from treevote.ensemble.coassociation.patterns import Patterns

N_OBJECTS = 8
EVERY_CLUSTERING = np.array(partitions(N_OBJECTS))


def drawn(seed):
    """Nodes with few clusters, so that majorities clash. Some draws lack labels, repeat an object or have weights."""
    random = np.random.default_rng(seed)
    labels = random.integers(1, 3 + seed % 2, (random.integers(3, 8), N_OBJECTS))
    labels[1:] *= random.random(labels[1:].shape) > 0.2 * (seed % 3 == 0)
    if seed % 5 == 0:
        labels[:, 1] = labels[:, 0]
    return labels, random.uniform(0.1, 3, len(labels)) if seed % 4 == 0 else np.ones(len(labels))


def votes(labels, weights):
    """For each two objects, the weight that joins them and the weight that parts them."""
    is_seen, is_same = (labels[:, :, None] * labels[:, None] > 0), labels[:, :, None] == labels[:, None]
    return np.tensordot(weights, is_seen & is_same, 1), np.tensordot(weights, is_seen & ~is_same, 1)


def objectives(rivals, labels, weights):
    return np.where(rivals[:, :, None] != rivals[:, None], *votes(labels, weights)).sum(axis=(1, 2))


@pytest.mark.parametrize("work", [1e5, triangles.WORK])
def test_no_clustering_beats_the_bound_wherever_the_work_ends_and_a_proved_one_is_the_best(work, monkeypatch):
    monkeypatch.setattr(triangles, "WORK", work)
    n_proved = n_raised = 0
    for labels, weights in map(drawn, range(100)):
        patterns = Patterns.of([clustering(row) for row in labels])
        found, best = triangles.relax(patterns, weights), objectives(EVERY_CLUSTERING, labels, weights).min()
        assert found.bound <= best
        if found.is_best:
            assert objectives(found.clusters[patterns.of_object][None], labels, weights) == pytest.approx(best)
        n_proved += found.is_best
        n_raised += found.bound > np.minimum(*votes(labels, weights)).sum()
    assert n_raised > 50
    assert n_proved > 50 or work == 1e5


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_is_that_of_scipys_program_with_every_triangle(seed):
    labels, weights = np.random.default_rng(seed).integers(1, 3, (7, 13)), np.ones(7)
    patterns = Patterns.of([clustering(row) for row in labels])
    place = {frozenset(pair): index for index, pair in enumerate(combinations(range(13), 2))}
    sides = np.array(
        [[place[frozenset(pair)] for pair in combinations(each, 2)] for each in permutations(range(13), 3)]
    )
    rows = np.eye(len(place))[sides].transpose(0, 2, 1) @ [1, -1, -1]
    together, parted = (2 * each[np.triu_indices(13, 1)] for each in votes(labels, weights))
    expected = parted.sum() + linprog(together - parted, rows, np.zeros(len(rows)), bounds=(0, 1)).fun
    assert float(triangles.relax(patterns, weights).bound) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", [2, 14, 22])
def test_median_takes_the_best_clustering_and_its_certificate_has_no_gap(seed):
    labels, weights = drawn(seed)
    result = treevote.combine(labels - 1, method="median", metric="mirkin")
    found = treevote.certify(labels - 1, result, "mirkin")
    assert found.objective == found.lower_bound == objectives(EVERY_CLUSTERING, labels, weights).min()
    assert found.proof == "triangle cuts"
    assert treevote.combine(labels - 1, result.k + 1, "median", metric="mirkin").k == result.k + 1
