"""The geometry of the report's charts. No chart grows with the number of objects, nodes or clusters."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.protocol.job import Evidence
from treevote.protocol.outcome import NodeScore

_MAX_STEPS = 20
_MAX_BARS = 200
_MAX_SIDE = 40
_N_SHADES = 10
_MAX_LABELS = 14


@dataclass(frozen=True)
class Heatmap:
    n_rows: int
    n_columns: int
    patches: list[tuple[int, float, str]]  # a colour's index, its opacity, and a path of unit squares


@dataclass(frozen=True)
class Curve:
    """Each point is at shares of the chart's width and height."""

    points: list[tuple[Evidence, float, float]]
    step: int  # there is room for the number of every so many points
    low: float
    high: float


def confidence_bins(confidence: Array, n_nodes: int) -> list[int]:
    """Counts of objects nearest to each of some equal steps from 0 to 1. With few nodes, one vote is whole steps."""
    n_steps = n_nodes * (_MAX_STEPS // n_nodes) or _MAX_STEPS
    steps = np.rint(confidence[~np.isnan(confidence)] * n_steps).astype(np.uint8)
    return np.bincount(steps, minlength=n_steps + 1).tolist()


def ranking(ranked: Sequence[NodeScore]) -> list[NodeScore]:
    """Evenly spaced nodes, from the first to the last."""
    ranks = np.linspace(0, len(ranked) - 1, min(len(ranked), _MAX_BARS)).round().astype(int)
    return [ranked[rank] for rank in ranks]


def heatmap(table: Array, colours: Sequence[int]) -> Heatmap:
    """Where each of a node's clusters went, with rows ordered so that agreement makes a diagonal."""
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    shares = shares[np.lexsort((-shares.max(axis=1), shares.argmax(axis=1)))]
    for axis, length in enumerate(shares.shape):
        starts = np.linspace(0, length, min(length, _MAX_SIDE), endpoint=False).astype(int)
        shares = np.maximum.reduceat(shares, starts, axis)
    shades = np.rint(_N_SHADES * shares).astype(int)
    squares: dict[tuple[int, int], str] = defaultdict(str)
    for row, column in np.argwhere(shades).tolist():
        squares[colours[column], int(shades[row, column])] += f"M{column} {row}h1v1h-1z"
    patches = [(colour, shade / _N_SHADES, path) for (colour, shade), path in squares.items()]
    return Heatmap(len(shades), shades.shape[1], patches)


def evidence_curve(evidence: Sequence[Evidence]) -> Curve:
    ordered = sorted(evidence, key=lambda each: each.k)
    low, high = min(each.agreement for each in ordered), max(each.agreement for each in ordered)
    margin = max(0.3 * (high - low), 0.005)
    low, high = max(low - margin, 0), min(high + margin, 1)
    points = [
        (each, (place + 0.5) / len(ordered), (each.agreement - low) / (high - low))
        for place, each in enumerate(ordered)
    ]
    return Curve(points, -(-len(points) // _MAX_LABELS), low, high)
