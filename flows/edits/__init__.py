"""Merges, splits and names: what is asked for, how it is done, and how a refit repeats it."""
