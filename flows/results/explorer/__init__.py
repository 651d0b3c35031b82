"""The explorer: one HTML file with a map of a run's rows, to zoom, search and select."""
