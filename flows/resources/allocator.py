"""Give memory that has been freed back to the system."""

import ctypes
import sys


def release_freed_memory() -> None:
    """Have glibc return what it keeps for reuse, which the next stage's estimate does not count."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
