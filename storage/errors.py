"""Errors whose messages are written for the user."""


class InputError(ValueError):
    """A file, a column or an output path cannot be used as given. Trying again will not help."""


class StoreError(RuntimeError):
    """A run store is damaged, in use, of a newer format, or cannot be written."""
