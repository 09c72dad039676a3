"""The leading eigenvectors of a symmetric matrix by subspace iteration, and with them, singular vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treevote.numerics.arrays import Array

_EXACT_COLUMNS = 300
_ROUNDS = 7
# The vectors have settled when a round raises their mean value by less than this share.
_SETTLED = 1e-5


def leading_vectors(
    times: Callable[[Array], Array], start: Array, count: int, n_rounds: int, degree: int = 1, floor: float = 0
) -> tuple[Array, Array]:
    """`count` eigenvectors as columns, and their values, descending. `times` multiplies a block by the matrix.

    `start` is a random block with some spare columns, and no eigenvalue is below `floor`. Each round damps all that
    lies below the block's values with a Chebyshev polynomial of this degree. ARPACK would miss repeated values,
    which separate groups give.
    """
    vectors, product, cut, reached = start, times(start), 0.0, -np.inf
    for _ in range(n_rounds):
        centre, radius = (cut + floor) / 2, (cut - floor) / 2
        earlier, vectors, factor = vectors, product - centre * vectors, radius**2 / 2
        for _ in range(degree - 1):
            earlier, vectors, factor = vectors, times(vectors) - centre * vectors - factor * earlier, radius**2 / 4
        basis = np.linalg.qr(vectors)[0]
        product = times(basis)
        values, rotation = np.linalg.eigh(basis.T @ product)
        vectors, product, cut = basis @ rotation, product @ rotation, max(float(values[0]), 0.0)
        before, reached = reached, values[-count:].mean()
        if reached - before < _SETTLED * reached:
            break
    return vectors[:, ::-1][:, :count], values[::-1][:count]


def leading_axes(matrix: Any, count: int, centre: Array | None = None) -> tuple[Array, Array]:
    """Up to `count` right singular vectors of a dense or sparse matrix, as columns, and their values above 0.

    `centre` is the mean of the rows, if that is to be taken off them. A sparse matrix stays sparse.
    """
    n_rows, n_columns = matrix.shape
    offset = np.zeros((n_columns, 1)) if centre is None else np.sqrt(n_rows) * centre[:, None]
    if n_columns > max(_EXACT_COLUMNS, 4 * count):
        start = np.random.default_rng(0).standard_normal((n_columns, 2 * count + 20))
        vectors, squares = leading_vectors(
            lambda block: matrix.T @ (matrix @ block) - offset @ (offset.T @ block), start, count, _ROUNDS
        )
    else:
        squares, vectors = np.linalg.eigh(np.asarray(matrix.T @ matrix - offset @ offset.T))
        vectors, squares = vectors[:, ::-1][:, :count], squares[::-1][:count]
    kept = squares > 1e-10 * squares[0]
    return vectors[:, kept], np.sqrt(squares[kept])
