"""Notices for the user. They go to the `swarmcluster` logger."""

import logging
import re

log = logging.getLogger("swarmcluster")


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that users' text cannot drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
