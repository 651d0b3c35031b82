"""A run, explained: as one HTML file, as matplotlib figures, and as a summary in a notebook."""
