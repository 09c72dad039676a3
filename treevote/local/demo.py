"""The demo's sensor network: nodes that each see a few pixels of scikit-learn's handwritten digits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Ensemble, Holding
from treevote.ensemble.randomness import sample
from treevote.node.sources.feature_file import FeatureArray
from treevote.protocol.inputs import Inputs
from treevote.protocol.job import SnapshotRequest

N_DIGITS = 10
_N_NODES = 12
_N_PIXELS = 14


@dataclass(frozen=True, eq=False, kw_only=True)
class _Pixels(FeatureArray):
    """Leaves a copy of a node's labels in a file, so that the demo can score them without their crossing a link."""

    copy: Path

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        holding = await super().snapshot(request)
        np.save(self.copy, holding.clustering.labels)
        return holding


class Digits:
    """The nodes' sources, which copy their labels into `folder`, and the true digits."""

    def __init__(self, seed: int, folder: Path) -> None:
        from sklearn.datasets import load_digits

        images, digits = load_digits(return_X_y=True)
        self.truth = canonical(digits, None)
        self.sources: dict[str, _Pixels] = {}
        for name in (f"node-{number:02}" for number in range(1, _N_NODES + 1)):
            pixels = sample(seed, f"pixels/{name}", images.shape[1], _N_PIXELS)
            self.sources[name] = _Pixels(images[:, pixels], copy=folder / f"{name}.npy")

    def as_clustered(self, names: Sequence[str]) -> Inputs:
        """What these nodes made of their pixels in the last run."""
        return Inputs(
            ensemble=Ensemble(names, [canonical(np.load(self.sources[name].copy)) for name in names]),
            truth=self.truth,
            description=(
                f"{_N_NODES} node processes each clustered {self.truth.n_objects:,} handwritten digits, "
                f"seeing only {_N_PIXELS} random pixels of the 64."
            ),
        )
