"""How far apart clusterings are."""
