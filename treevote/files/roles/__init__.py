"""What each column of a table is for: ids, labels or the truth."""
