"""Curate the rows of a stored run: duplicates, neighbours and samples."""
