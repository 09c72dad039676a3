"""A job from its inputs to its outcome, as the commands and the Python API share it."""
