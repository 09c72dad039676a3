"""treevote as a scikit-learn clusterer."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import validate_data

from treevote.api.combine import combine
from treevote.choices import DEFAULT_METHOD
from treevote.ensemble.clustering import Array
from treevote.errors import InputError

_DEFAULT_RUNS = 10
_DEFAULT_CLUSTERS = 8


class EnsembleClustering(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Fit several clusterers to the same data, and combine their labels.

    Parameters
    ----------
    estimators : list of clusterers or of (name, clusterer), default=None
        Anything with `fit_predict`, pipelines included. None stands for ten k-means runs. Their parameters are
        `NAME__parameter`, where one without a name goes by its class, as in `make_pipeline`.
    n_clusters : int, default=None
        The consensus has exactly this many clusters. None chooses the number.
    method, weights, missing
        As for `treevote.combine`.
    random_state : int, RandomState or None, default=0
        Seeds the consensus, and every clusterer whose own `random_state` is None.
    n_jobs : int, default=None
        How many clusterers to fit at once.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        -1 where every clusterer saw noise.
    confidence_ : ndarray of shape (n_samples,)
    memberships_ : ndarray of shape (n_samples, n_clusters_)
    n_clusters_ : int
    objective_ : float
    estimators_ : list of fitted clusterers
    """

    def __init__(
        self,
        estimators: Sequence[Any] | None = None,
        n_clusters: int | None = None,
        *,
        method: str = DEFAULT_METHOD,
        weights: Any = None,
        missing: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.n_clusters = n_clusters
        self.method = method
        self.weights = weights
        self.missing = missing
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a copy of each clusterer to `X`, which they check for themselves. `y` is ignored."""
        validate_data(self, X, skip_check_array=True)
        random = check_random_state(self.random_state)
        members = self._members()
        if not members:
            raise InputError("estimators is empty. Give at least one clusterer, or None for ten k-means runs.")
        for name, member in members.items():
            if isinstance(member, type) or not hasattr(member, "fit_predict"):
                raise InputError(
                    f"Member {name!r} must be an object with fit_predict, such as KMeans(3), not {member!r}."
                )
        seeded = {name: _seeded(member, random) for name, member in members.items()}
        fitted = Parallel(self.n_jobs)(delayed(_fit)(name, member, X) for name, member in seeded.items())
        names, weights = list(members), self.weights
        if isinstance(weights, Mapping):
            # A member without a name of its own is also known by its position.
            weights = {dict(enumerate(names)).get(key, key): weight for key, weight in weights.items()}
        consensus = combine(
            {name: labels for name, (_, labels) in zip(names, fitted, strict=True)},
            self.n_clusters,
            self.method,
            weights,
            self.random_state if isinstance(self.random_state, int) else random.randint(2**31),
            missing=self.missing,
        )
        self.estimators_ = [estimator for estimator, _ in fitted]
        self.labels_, self.n_clusters_, self.objective_ = consensus.labels, consensus.k, consensus.objective
        self.confidence_, self.memberships_ = consensus.confidence, consensus.memberships
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        if deep and isinstance(self.estimators, list | tuple):
            for name, member in self._members().items():
                params[name] = member
                if hasattr(member, "get_params") and not isinstance(member, type):
                    params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """A member's name replaces that member, and `NAME__parameter` sets one of its parameters."""
        self.estimators = params.pop("estimators", self.estimators)
        if isinstance(self.estimators, list | tuple) and params.keys() & (members := self._members()).keys():
            self.estimators = [(name, params.pop(name, member)) for name, member in members.items()]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = [
            get_tags(each if isinstance(each, BaseEstimator) else BaseEstimator()).input_tags
            for each in self._members().values()
        ]
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        return tags

    def _members(self) -> dict[str, Any]:
        given = self.estimators
        if given is None:
            given = [KMeans(self.n_clusters or _DEFAULT_CLUSTERS, n_init=1)] * _DEFAULT_RUNS
        uses = Counter(type(each) for each in given)
        members, seen = {}, Counter[type]()
        for each in given:
            kind = type(each)
            seen[kind] += 1
            name, member = (
                each if isinstance(each, tuple) else (kind.__name__.lower() + f"-{seen[kind]}" * (uses[kind] > 1), each)
            )
            if name in members:
                raise InputError("Two of the estimators have the same name.")
            if "__" in str(name) or name in self._get_param_names():
                raise InputError(f"{name!r} cannot name a member: it holds two underscores, or is a parameter's name.")
            members[name] = member
        return members


def _seeded(member: Any, random: np.random.RandomState) -> Any:
    copy = clone(member, safe=False)
    params = copy.get_params() if hasattr(copy, "set_params") else {}
    unseeded = [name for name, value in params.items() if name.endswith("random_state") and value is None]
    if unseeded:
        copy.set_params(**{name: random.randint(2**31) for name in unseeded})
    return copy


def _fit(name: str, member: Any, X: Any) -> tuple[Any, Array]:
    try:
        return member, member.fit_predict(X)
    except Exception as error:
        # The error keeps its class, which callers and scikit-learn's own checks rely on.
        if len(error.args) == 1 and str(error) == error.args[0]:
            error.args = (f"Member {name!r} failed: {error}",)
        else:
            error.add_note(f"Member {name!r} failed.")
        raise
