"""From encoded rows to the rows that are clustered: filling gaps, then a list of steps."""
