"""The input as one table: the columns' roles, ingest, and the table as it is stored."""
