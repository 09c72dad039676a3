"""Clusterings together with the objects that they are about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.ids import Ids


@dataclass(frozen=True)
class Holding:
    """What one node holds: a clustering in the order of `ids`. Without ids, objects are known by position."""

    clustering: Clustering
    ids: Ids | None = None

    def spread(self, positions: Array, ids: Ids) -> Self:
        """The same, with its objects at these ascending `positions` among `ids`."""
        return replace(self, clustering=self.clustering.spread(positions, len(ids)), ids=ids)

    def only(self, wanted: Array) -> Self:
        """The objects where `wanted` is true, known by position."""
        return replace(
            self, clustering=Clustering(self.clustering.labels[wanted], self.clustering.n_clusters), ids=None
        )


@dataclass(frozen=True)
class Ensemble:
    """The clusterings of distinctly named nodes, all in the order of the same `ids`."""

    names: Sequence[str]
    clusterings: Sequence[Clustering]
    ids: Ids | None = None

    @property
    def n_objects(self) -> int:
        return self.clusterings[0].n_objects

    def holdings(self) -> dict[str, Holding]:
        return {name: Holding(each, self.ids) for name, each in zip(self.names, self.clusterings, strict=True)}
