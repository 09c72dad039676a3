"""Solving a sample of labels into a consensus."""
