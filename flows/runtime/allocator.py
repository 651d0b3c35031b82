"""How a process of ours collects garbage and returns memory."""

import ctypes
import sys

OBJECTS_BETWEEN_COLLECTIONS = 20_000
"""The libraries make a great many objects that last to the end. Searching them for garbage again
and again while they load, and once more on exit, is a good part of a small run."""


def release_freed_memory() -> None:
    """Have glibc return what it keeps for reuse, which the next stage's estimate does not count."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
