"""Labelling each new window with what a run learnt."""
