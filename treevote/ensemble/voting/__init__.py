"""Ballots, and the sums of votes."""
