"""What a coordinator keeps, and how older formats are brought up to date."""
