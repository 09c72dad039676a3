"""What a table means: labels, measurements, weights or places."""
