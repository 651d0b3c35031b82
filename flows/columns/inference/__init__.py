"""Decide what each column is: from the first rows for the ingest, then from the whole table."""
