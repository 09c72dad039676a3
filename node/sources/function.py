"""A function."""

from treevote.node.sources.source import Function

__all__ = ["Function"]
