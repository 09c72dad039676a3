"""What there is to tell about a run, and the page that tells it."""
