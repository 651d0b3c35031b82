"""Counts and lists of names, as messages give them."""

from collections.abc import Iterable


def count(n: int, noun: str) -> str:
    """A number with its noun, as in "1 row" and "2,000 rows"."""
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"


def listed(items: Iterable[object], most: int = 12) -> str:
    """The first few items separated by commas, as in "a, b and 3 more"."""
    names = [str(item) for item in items]
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
