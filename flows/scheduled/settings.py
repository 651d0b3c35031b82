"""What must be known or set before Prefect is imported, which takes two seconds."""

import os
from pathlib import Path


def switch_off_analytics() -> None:
    """Prefect sends usage data by default. A choice that the user has made stands."""
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    os.environ.setdefault("DO_NOT_TRACK", "1")


def api_url() -> str | None:
    """The configured Prefect API, if any. Prefect is imported only if its files may name one."""
    if "PREFECT_API_URL" in os.environ:
        return os.environ["PREFECT_API_URL"] or None
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    markers = {
        os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml"): b"PREFECT_API_URL",
        ".env": b"PREFECT_API_URL",
        "prefect.toml": b"url",
        "pyproject.toml": b"[tool.prefect",
    }
    readable = (path for path in markers if os.path.isfile(path) and os.access(path, os.R_OK))
    if not any(markers[path] in Path(path).read_bytes() for path in readable):
        return None
    switch_off_analytics()
    from prefect.settings import get_current_settings

    return get_current_settings().api.url
