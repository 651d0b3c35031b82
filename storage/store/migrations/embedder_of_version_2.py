"""What version 2 stored about the model of `--embed`, in the current format."""

from typing import Any


def embedder_from_2(stored: dict[str, Any]) -> dict[str, Any]:
    """The current `Embedder` for the one that version 2 stored."""
    return stored
