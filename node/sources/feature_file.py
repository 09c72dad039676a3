"""Measurements."""

from treevote.node.sources.source import FeatureArray, FeatureFile

__all__ = ["FeatureArray", "FeatureFile"]
