"""Whether labels were saved the wrong way round. Clusterings of the same objects agree; objects, mostly, do not."""

from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.distances.truth import score
from treevote.ensemble.labels import to_clustering
from treevote.files.cells.messages import refusal

CORNER = 200

_PAIRS = 25
_MARGIN = 0.1
# Fewer clusterings than this give too little evidence.
_FEW_NODES = 20
# So many more clusterings than objects are a mistake, unless names or the labels themselves say otherwise.
_LOPSIDED = 10


def refuse_transposed(path: Path, corner: Array, n_nodes: int, n_objects: int, *, named: bool) -> None:
    """`corner` holds up to `CORNER` × `CORNER` labels as the file spells them, a row for each supposed clustering."""
    if n_nodes <= max(n_objects, _FEW_NODES):
        is_transposed = not named and n_objects == 1 < n_nodes
    elif n_nodes > _LOPSIDED * n_objects:
        is_transposed = _agreement(corner) - _agreement(corner.T) < (-_MARGIN if named else _MARGIN)
    else:
        is_transposed = not named and _agreement(corner) - _agreement(corner.T) < -2 * _MARGIN
    if is_transposed:
        template = (
            "it reads as {n_nodes} clusterings of {n_objects} objects. If it is transposed, pass {--transpose}. "
            "If it is right as it is, pass {--columns *}."
        )
        raise refusal(path, template, n_nodes=n_nodes, n_objects=n_objects)


def _agreement(rows: Array) -> float:
    """The adjusted Rand index that three in four pairs of rows reach."""
    indices = []
    for first in np.unique(np.linspace(0, len(rows) - 1, _PAIRS).astype(int)).tolist():
        second = (first + len(rows) // 2) % len(rows)
        one, other = to_clustering(rows[first]), to_clustering(rows[second])
        indices.append(score(one, other).ari if first != second and min(one.n_clusters, other.n_clusters) > 1 else 0.0)
    return float(np.quantile(indices, 0.25))
