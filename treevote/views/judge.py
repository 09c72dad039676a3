"""What one node makes of some labelled objects: its guess for every object, and its rating of any cluster."""

import numpy as np

from treevote.ensemble.clustering import MISSING, Clustering
from treevote.ensemble.holdings import Holding
from treevote.ensemble.matching import cross_count
from treevote.numerics.arrays import Array, blocks
from treevote.views.classifier import Classifier, calibration
from treevote.views.holding import ViewHolding

# The objects imagined in each consensus cluster, spread over a node's labels as all its objects are.
_IMAGINED_OBJECTS = 1.0
# A guess heeds the clusters' sizes only by this power, or large clusters would swallow what is doubtful.
_SIZE_POWER = 0.5


class Judge:
    """A labelled object is always left out of what is learnt from it, or it would only confirm its own label."""

    def __init__(self, holding: Holding, objects: Array, solution: Array, n_clusters: int) -> None:
        self._holding, self._n_clusters = holding, n_clusters
        self._known = np.zeros(holding.clustering.n_objects, np.uint16)
        self._known[objects] = solution * (holding.clustering.labels[objects] != MISSING)
        learnt = np.flatnonzero(self._known)
        labels = self._known[learnt].astype(np.intp)
        self._sizes = np.bincount(labels, minlength=n_clusters + 1)[1:]
        self._clusterings, self.classifier = [holding.clustering], None
        if isinstance(holding, ViewHolding) and len(learnt):
            self._clusterings += holding.others
            self.classifier = Classifier.fit(holding.view, holding.rows[learnt], labels, n_clusters)
        self._tables = [
            np.pad(cross_count(each.labels[learnt], each.n_clusters, labels, n_clusters), ((1, 0), (0, 0)))
            for each in self._clusterings
        ]
        by_view = self.classifier is not None and self.classifier.factor > 0
        self.knows_something = by_view or bool(len(learnt) and calibration(self._by_labels(learnt), labels - 1)[0])

    def rate(self, objects: Array) -> Array:
        """Each cluster's surprise in nats, shape (len(objects), n_clusters): by the view, or else by the labels."""
        nats = self._by_labels(objects) if self.classifier is None else self._by_view(objects)
        return nats * (self._holding.clustering.labels[objects, None] != MISSING) * self.knows_something

    def guess(self) -> Clustering:
        """The likeliest consensus cluster of each object that this node saw, by all that it knows."""
        own = self._holding.clustering
        labels = np.zeros(own.n_objects, np.min_scalar_type(self._n_clusters))
        rarity = np.where(self._sizes > 0, -_SIZE_POWER * np.log(np.maximum(self._sizes, 1)), np.inf)
        for block in blocks(own.n_objects, 4 * self._n_clusters):
            objects = np.arange(block.start, block.stop)
            labels[block] = (self._by_labels(objects) + self._by_view(objects) + rarity).argmin(axis=1) + 1
        return Clustering(labels * (own.labels != MISSING), self._n_clusters)

    def _by_view(self, objects: Array) -> Array:
        if self.classifier is None or not isinstance(self._holding, ViewHolding):
            return np.zeros((len(objects), self._n_clusters))
        return self.classifier.rate(self._holding.rows[objects])

    def _by_labels(self, objects: Array) -> Array:
        """The mean over the node's clusterings of -log P(label | cluster)."""
        is_own = self._known[objects, None] == np.arange(1, self._n_clusters + 1)
        nats = np.zeros((len(objects), self._n_clusters))
        for clustering, table in zip(self._clusterings, self._tables, strict=True):
            labels = clustering.labels[objects]
            shares = (table.sum(axis=1, keepdims=True) + 1) / (table.sum() + len(table))
            nats -= np.log((table + _IMAGINED_OBJECTS * shares)[labels] - is_own)
        nats = nats / len(self._tables) + np.log(self._sizes - is_own + _IMAGINED_OBJECTS)
        return nats - nats.min(axis=1, keepdims=True)
