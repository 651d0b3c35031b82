"""Libraries that come with an extra."""

from importlib import import_module
from typing import Any

from swarmcluster.storage.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """A module, or an InputError that says how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'{purpose} needs {error.name}. In swarmcluster\'s folder, run: pip install ".[{extra}]"'
        ) from None
