"""`--algorithm auto`: several clusterings of one view, which together tell far more of it than any one does."""

import math

import numpy as np

from treevote.numerics.arrays import Array, squared_distances, unit_rows
from treevote.numerics.arrays import evenly as evenly
from treevote.numerics.k_means import k_means, nearest
from treevote.views.spectral import spectral_embedding

# With more clusters than this, a node holds one clustering.
MOST_CLUSTERS = 256
# Each clustering is fitted on a sample, and the other objects are placed by it.
_K_MEANS_OBJECTS = 20_000
_GRAPH_OBJECTS = 3_000
# From here on, placing each object by its nearest in the graph is most of the work, so the graph is halved.
_MANY_OBJECTS = 50_000
_SILHOUETTE_OBJECTS = 1_000
_MOST_TRIED = 20
_STARTS = 6


def several_clusterings(points: Array, k: int | None, random: np.random.Generator) -> list[Array]:
    """k-means and spectral clustering, each coarse and fine, as codes from 0. The first is k-means at `k`.

    A fifth is k-means at the count, up to `k`, that suits this view alone. Without `k` that one is the first, and
    the others have counts that leave the fleet a wide choice. `points` are in an order that tells nothing.
    """
    sample = evenly(points, max(_K_MEANS_OBJECTS, 20 * (k or 0)))
    count = k or best_count(points, random)
    centres = k_means(sample, count, random, _STARTS)
    if len(centres) < count and len(sample) < len(points):
        # A sensor that is nearly always at rest shows too few values in a sample.
        centres = k_means(evenly(np.unique(points, axis=0), len(sample)), count, random, _STARTS)
    first = nearest(points, centres)
    if k is not None and not 1 < k <= MOST_CLUSTERS:
        return [first]
    if k is None:
        fine = finer = max(2, math.isqrt(min(len(points), _GRAPH_OBJECTS)))
        coarse = min(round(math.sqrt(3 * fine)), fine)
    else:
        coarse, fine, finer = (min(times * k, max(k, len(points) // 4)) for times in (1, 2, 3))

    landmarks = np.unique(
        evenly(points, _GRAPH_OBJECTS if len(points) < _MANY_OBJECTS else max(_GRAPH_OBJECTS // 2, 6 * fine)), axis=0
    )
    if len(landmarks) < 2:
        return [first]
    vectors, owners = spectral_embedding(landmarks, fine, random).astype(np.float32), nearest(points, landmarks)
    places = [unit_rows(vectors[:, :count]) for count in (coarse, fine)]
    spectral = [nearest(each, k_means(each, each.shape[1], random, 2))[owners] for each in places]
    found = [first, nearest(points, k_means(sample, finer, random, 1)), *spectral]
    return found if k is None else [*found, nearest(points, k_means(sample, best_count(points, random, k), random, 2))]


def best_count(points: Array, random: np.random.Generator, most: int = _MOST_TRIED) -> int:
    """The number of k-means clusters with the best silhouette."""
    sample = evenly(points, _SILHOUETTE_OBJECTS)
    distances = np.sqrt(squared_distances(sample, sample))
    return max(
        range(2, min(most, _MOST_TRIED, len(sample) - 1) + 1),
        key=lambda count: silhouette(distances, nearest(sample, k_means(sample, count, random, 2))),
        default=2,
    )


def silhouette(distances: Array, codes: Array) -> float:
    """Rousseeuw's mean silhouette, in which an object alone in its cluster counts 0."""
    _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    sums, own = distances @ np.eye(len(sizes), dtype=distances.dtype)[codes], (np.arange(len(codes)), codes)
    within = sums[own] / np.maximum(sizes[codes] - 1, 1)
    sums[own] = np.inf
    between = (sums / sizes).min(axis=1)
    return float(np.mean((sizes[codes] > 1) * (between - within) / np.maximum(np.maximum(between, within), 1e-12)))
