"""Bring what an earlier format version stored into the current format."""
