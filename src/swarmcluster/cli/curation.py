"""The commands that curate a stored run's rows."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
