"""What every run does, whatever its method."""
