"""From a node's measurements to its clusterings and its model."""
