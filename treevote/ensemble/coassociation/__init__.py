"""Methods that work on pairs of objects."""
