"""One run on a fleet: its attempts, its deadline and its bytes."""
