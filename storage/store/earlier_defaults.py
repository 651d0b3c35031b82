"""What the same command meant under an earlier format version, so that its run is recognised."""

from typing import Any

_ADDED_IN_2 = ("describe", "embed")


def settings_in_version(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """A job's settings as that version recorded them."""
    if version < 3:
        settings = {name: one for name, one in settings.items() if one or name != "prompt"}
    if version >= 2:
        return settings
    method = "ant" if settings["method"] == "auto" else settings["method"]
    by_cosine = settings["text"] is not None or method == "overlap"
    # A setting that it lacked makes the command another one only if it is given.
    known = {name: one for name, one in settings.items() if one or name not in _ADDED_IN_2}
    return known | {
        "method": method,
        "metric": settings["metric"] or ("cosine" if by_cosine else "euclidean"),
        "cofactor": settings["cofactor"] or 5.0,
        "impute": bool(settings["impute"]),
        "transform": "none" if settings["transform"] == "auto" else settings["transform"],
    }
