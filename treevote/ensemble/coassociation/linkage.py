"""Average link on a matrix of similarities whose rows each stand for a number of objects, as SciPy's rows cannot."""

import numpy as np

from treevote.ensemble.clustering import Array


def average_link(similarity: Array, counts: Array, k: int) -> Array:
    """Each row's cluster from 0, when the tree is cut into `k`. It overwrites `similarity`, and takes O(n²) time."""
    n_rows = len(counts)
    sizes = counts.astype(np.float64)
    np.fill_diagonal(similarity, -np.inf)
    gone = np.zeros(n_rows, similarity.dtype)
    merges, heights = np.empty((n_rows - 1, 2), np.intp), np.empty(n_rows - 1)
    chain: list[int] = []
    for step in range(n_rows - 1):
        # Follow nearest neighbours until two are each other's: no later merge can come between those.
        chain = chain or [int(gone.argmax())]
        for _ in range(n_rows):
            row = similarity[chain[-1]] + gone
            nearest = int(row.argmax())
            # Rounding can make the matrix asymmetric, and then near ties may lead back to any row of the chain.
            if len(chain) > 1 and (row[chain[-2]] >= row[nearest] or nearest in chain):
                break
            chain.append(nearest)
        kept, joined = merges[step] = sorted((chain.pop(), chain.pop()))
        heights[step] = similarity[kept, joined]
        total = sizes[kept] + sizes[joined]
        mean = (sizes[kept] * similarity[kept] + sizes[joined] * similarity[joined]) / total
        similarity[kept] = similarity[:, kept] = mean
        sizes[kept], gone[joined] = total, -np.inf
    made = merges[np.argsort(-heights, kind="stable")[: n_rows - k]]
    groups = np.arange(n_rows)
    # A merge keeps the lower row, whose own group is settled by the time that it is read.
    for kept, joined in made[made[:, 1].argsort()].tolist():
        groups[joined] = groups[kept]
    return np.unique(groups, return_inverse=True)[1]
