"""How near a clustering is to a known truth, on the objects that both label."""

from dataclasses import dataclass

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.matching import contingency, matched
from treevote.errors import InputError
from treevote.numerics.arrays import entropy


@dataclass(frozen=True)
class TruthScore:
    error: float  # the share of objects that are wrong after the best one-to-one matching
    nmi: float  # mutual information over the larger of the two entropies
    ari: float  # the adjusted Rand index of Hubert and Arabie
    n_objects: int  # how many objects were scored

    def summary(self) -> dict[str, float]:
        """The `truth` object of `--json`."""
        return {"error": self.error, "nmi": self.nmi, "ari": self.ari}


def score(labels: Clustering, truth: Clustering) -> TruthScore:
    table = contingency(labels, truth)
    n_objects = int(table.sum())
    if n_objects == 0:
        raise InputError("The truth labels none of the objects that were clustered. Do its ids match theirs?")
    return TruthScore((n_objects - matched(table)) / n_objects, _nmi(table), _ari(table), n_objects)


def _nmi(table: Array) -> float:
    rows, columns = entropy(table.sum(axis=1)), entropy(table.sum(axis=0))
    if rows == columns == 0:
        return 1.0
    return min(max((rows + columns - entropy(table)) / max(rows, columns), 0.0), 1.0)


def _ari(table: Array) -> float:
    """In Python's integers: products of pair counts overflow 64 bits from about 80,000 objects."""
    both, rows, columns, every = map(_pairs, (table, table.sum(axis=1), table.sum(axis=0), table.sum()))
    if both == rows == columns:
        return 1.0
    return 2 * (both * every - rows * columns) / ((rows + columns) * every - 2 * rows * columns)


def _pairs(counts: Array) -> int:
    return int((counts * (counts - 1) // 2).sum())
