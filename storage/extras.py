"""Libraries that come with an extra."""

from importlib import import_module
from typing import Any

from swarmcluster.storage.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a module of an extra, or raise an InputError that says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        advice = f'In the checkout, run: pip install ".[{extra}]"'
        raise InputError(f"{purpose} needs {error.name}. {advice}") from None
