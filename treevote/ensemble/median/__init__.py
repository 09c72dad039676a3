"""The search for the lowest sum of distances."""
