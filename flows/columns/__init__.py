"""The kinds of column, one a file, and how they are inferred."""
