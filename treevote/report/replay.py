"""What `--learn-until` found, and how it scores against the truth."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from treevote.ensemble.clustering import MISSING, Clustering, canonical
from treevote.ensemble.distances.truth import TruthScore, score
from treevote.ensemble.matching import contingency
from treevote.protocol.timeline import Timeline
from treevote.views.decision import UNDECIDED, UNFAMILIAR


@dataclass(frozen=True)
class Replay:
    """With `--learn-until`: the learnt windows, and then those that were labelled as a live fleet would."""

    timeline: Timeline
    n_learnt: int
    truth: TruthScore | None = None  # of the later windows that have a state
    right: float | None = None  # the share of all later windows whose state was mostly of their class while learning

    def summary(self) -> dict[str, Any]:
        """The `later` object of `--json`."""
        states = self.timeline.clusters[self.n_learnt :]
        return {
            "windows": len(states),
            "unfamiliar": int((states == UNFAMILIAR).sum()),
            "undecided": int((states == UNDECIDED).sum()),
            "truth": self.truth and self.truth.summary() | {"right": self.right},
        }

    def against(self, classes: Clustering) -> Self:
        """The same with its scores, unless no later window has both a class and a state."""
        states = canonical(self.timeline.merged().clusters.clip(-1) + 1)
        learnt, later = (
            [Clustering(each.labels[part], each.n_clusters) for each in (states, classes)]
            for part in (slice(self.n_learnt), slice(self.n_learnt, None))
        )
        if not (table := contingency(*later)).any():
            return self
        n_right = table[np.arange(len(table)), contingency(*learnt).argmax(axis=1)].sum()
        return replace(self, truth=score(*later), right=float(n_right / np.count_nonzero(later[1].labels != MISSING)))
