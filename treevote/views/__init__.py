"""From a node's measurements to its clusterings and its model."""

from treevote.views.holding import holding_of

__all__ = ["holding_of"]
