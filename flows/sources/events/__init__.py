"""Reduce a log of events to one row for each entity. Start at `entities.py`."""
