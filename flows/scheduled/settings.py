"""Ask Prefect for its API's address, and switch off its usage data before it is imported."""

import os

from swarmcluster.storage.errors import InputError


def switch_off_analytics() -> None:
    """Stop Prefect from sending usage data, unless the user has chosen otherwise."""
    os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
    os.environ.setdefault("DO_NOT_TRACK", "1")


def api_url() -> str | None:
    """The address of the Prefect API that is configured, or None.

    PREFECT_API_URL overrules all of Prefect's files. Setting it, even to nothing, saves the half
    second that importing Prefect takes.
    """
    if "PREFECT_API_URL" in os.environ:
        return os.environ["PREFECT_API_URL"] or None
    switch_off_analytics()
    try:
        from prefect.settings import Settings

        return Settings().api.url
    except (OSError, ValueError) as error:
        raise InputError(
            f"Prefect cannot read its settings: {error}. Mend them, or set PREFECT_API_URL to "
            "nothing to run without Prefect."
        ) from None
