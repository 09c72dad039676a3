"""Where a node's clustering comes from: a label file, measurements, a log or a function."""
