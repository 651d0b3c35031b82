"""What a job's settings were called under an earlier format version, for comparing the two."""

from typing import Any

_ADDED_IN = {"describe": 2, "embed": 2, "kinds": 3, "prompt": 3, "stop_words": 3}
_ADDED_IN |= dict.fromkeys(("per", "time", "window", "join", "map"), 3)


def settings_in_version(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """A job's settings as that version would have recorded them."""
    # A setting that it lacked makes the command another one only if it is given.
    known = {
        name: value
        for name, value in settings.items()
        if value not in (None, [], {}) or _ADDED_IN.get(name, 1) <= version
    }
    if version >= 2:
        return known
    method = "ant" if settings["method"] == "auto" else settings["method"]
    by_cosine = settings["text"] is not None or method == "overlap"
    return known | {
        "method": method,
        "metric": settings["metric"] or ("cosine" if by_cosine else "euclidean"),
        "cofactor": settings["cofactor"] or 5.0,
        "impute": bool(settings["impute"]),
        "transform": "none" if settings["transform"] == "auto" else settings["transform"],
    }
