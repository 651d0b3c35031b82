"""The stage that settles the method, and the number of clusters to ask of it."""
