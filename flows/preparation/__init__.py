"""The stages from input files to rows that a method can take."""
