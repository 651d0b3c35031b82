"""Errors whose messages are written for the user."""


class InputError(ValueError):
    """A file, a column or an output path cannot be used as given. Trying again will not help."""


class StoreError(RuntimeError):
    """A run store is damaged, in use, of a newer format, or cannot be written or reached.

    Its message names the place and the cause. Unlike a fault in the input, the cause may pass, as
    a full disk or a broken connection does. The same call then goes on from the finished stages.

    Parameters
    ----------
    *args : str
        The message.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import swarmcluster
    >>> from swarmcluster.storage.errors import StoreError
    >>> rows = np.random.default_rng(0).normal(size=(100, 2))
    >>> with tempfile.NamedTemporaryFile() as file:
    ...     try:
    ...         swarmcluster.cluster(rows, output=f"{file.name}/run.zarr")
    ...     except StoreError as error:
    ...         print(error)  # doctest: +ELLIPSIS
    Cannot write .../run.zarr: Not a directory
    """


class NoWorkerError(StoreError):
    """A cluster has had no worker for as long as the job would wait, so it is not tried again."""


class DamageError(StoreError):
    """A file of a store is missing, or is not what was written."""

    def __init__(self, url: str, fault: str = "missing") -> None:
        """Name a file, and say what is wrong with it."""
        super().__init__(url, fault)
        self.url = url
        self.fault = fault

    def __str__(self) -> str:
        """The message for the user."""
        return f"The file {self.url} is {self.fault}."
