"""The error that the mathematics raises when the caller can mend the cause."""


class DataError(ValueError):
    """The data or a parameter cannot be clustered as given. The message is for the user."""
