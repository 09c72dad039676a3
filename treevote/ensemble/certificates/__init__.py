"""Lower bounds on the sum of distances."""
