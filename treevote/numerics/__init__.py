"""Numerical routines on plain arrays, in NumPy: importing scikit-learn would double a node's memory."""
