"""What the same command meant under an earlier format version, so that its run is recognised."""

from typing import Any


def settings_in_version(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """A job's settings as that version recorded them."""
    if version >= 2:
        return settings
    method = "ant" if settings["method"] == "auto" else settings["method"]
    by_cosine = settings["text"] is not None or method == "overlap"
    return settings | {
        "method": method,
        "metric": settings["metric"] or ("cosine" if by_cosine else "euclidean"),
        "impute": bool(settings["impute"]),
        "transform": "none" if settings["transform"] == "auto" else settings["transform"],
    }
