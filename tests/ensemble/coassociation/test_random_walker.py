import numpy as np
from scipy.sparse import csr_array

from treevote.ensemble.coassociation.random_walker import likeliest_seed


def test_each_vertex_joins_the_seeds_that_absorb_most_of_its_walks():
    generator = np.random.default_rng(0)
    edges = np.triu(generator.random((50, 50)) ** 12, 1)
    edges += edges.T
    seeds, clusters = np.arange(50) < 9, np.arange(50) % 3
    steps = np.where(seeds[:, None], np.eye(50), edges / edges.sum(axis=1, keepdims=True))
    absorbed = np.linalg.matrix_power(steps, 4096) @ np.eye(3)[clusters]
    assert likeliest_seed(csr_array(edges), seeds, clusters).tolist() == absorbed.argmax(axis=1)[9:].tolist()
