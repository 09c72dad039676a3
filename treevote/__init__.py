"""Distributed ensemble clustering: many nodes agree on one clustering in few bytes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treevote.api.cluster import cluster
    from treevote.api.clusters import Clusters, Labels
    from treevote.api.combine import certify, combine
    from treevote.api.estimator import EnsembleClustering
    from treevote.api.results import Consensus
    from treevote.ensemble.certificates.certificate import Certificate
    from treevote.errors import InputError, RunError
    from treevote.node.api import Node

__all__ = [
    "Certificate",
    "Clusters",
    "Consensus",
    "EnsembleClustering",
    "InputError",
    "Labels",
    "Node",
    "RunError",
    "certify",
    "cluster",
    "combine",
]

# Each name loads on first use, so that a daemon never pays for scikit-learn, nor a notebook for ZeroMQ.
_HOMES = {
    "Certificate": "ensemble.certificates.certificate",
    "Clusters": "api.clusters",
    "Consensus": "api.results",
    "EnsembleClustering": "api.estimator",
    "InputError": "errors",
    "Labels": "api.clusters",
    "Node": "node.api",
    "RunError": "errors",
    "certify": "api.combine",
    "cluster": "api.cluster",
    "combine": "api.combine",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'treevote' has no attribute {name!r}")
    return getattr(import_module(f"treevote.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
