"""From sensors' timed readings to the features of windows. Nothing here knows of a file, and all of it is NumPy.

Readings become `summaries`, which a `history` keeps. A `recipe` is decided from those once, by `kinds`, and `figures`
follows it.
"""
