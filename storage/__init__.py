"""Readers into Zarr, the run store and export. No clustering."""
