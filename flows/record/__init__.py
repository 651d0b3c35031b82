"""What a run stores: its parts, and the table of per-row outputs."""
