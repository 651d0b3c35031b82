"""Compare the clusters between the groups of a category, or the periods of a date."""
