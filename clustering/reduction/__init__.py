"""Fewer columns for the same rows: principal components, dense and sparse."""
