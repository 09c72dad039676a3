"""What both daemons stand on: a host, a state folder, signals and the branches of a tree."""
