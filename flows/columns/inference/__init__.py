"""Decide what each column is: from a sample for the ingest, then from the whole table."""
