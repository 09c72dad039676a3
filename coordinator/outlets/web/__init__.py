"""What `--http` serves: the live page, its API and `/metrics`."""
