"""What all compiled code shares: compiler options, vectors, distances and grouping."""
