import numpy as np
import pytest

from treevote.ensemble.voting.ballot import Ballot
from treevote.ensemble.voting.tally import SparseTally, Vote, add_votes


@pytest.mark.parametrize(("n_nodes", "heaviest"), [(1, 1), (7, 15), (600, 1), (300, 255)])
@pytest.mark.parametrize("k", [1, 10, 40, 300])
def test_no_accumulator_overflows_when_every_node_agrees(n_nodes, heaviest, k):
    random = np.random.default_rng(0)
    choice = np.arange(k + 1, dtype=np.uint16)
    labels = random.integers(k + 1, size=(n_nodes, 1_500)).astype(np.uint16)
    labels[:, 0] = k
    expected = np.zeros((1_500, k + 1), np.int64)
    for own in labels:
        expected[np.arange(1_500), own] += heaviest
    tally = add_votes([Vote(own, Ballot(choice), heaviest) for own in labels], 1_500, k)
    assert tally[0, -1] == n_nodes * heaviest
    assert np.array_equal(tally, expected[:, 1:])
    sparse = SparseTally.of_votes([Vote(own, Ballot(choice), heaviest) for own in labels], 1_500, k)
    assert np.array_equal(np.vstack([block for _, block in sparse.dense_blocks()]), tally)
    assert np.array_equal(sparse.winners(), (tally.argmax(axis=1) + 1) * tally.any(axis=1))
