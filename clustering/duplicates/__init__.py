"""Groups of rows within a distance of each other, each with one row to keep."""
