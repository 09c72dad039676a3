"""A file of labels."""

from treevote.node.sources.source import LabelFile

__all__ = ["LabelFile"]
