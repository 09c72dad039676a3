"""Planning the tree."""
