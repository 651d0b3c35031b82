"""Errors whose messages are written for the user."""


class InputError(ValueError):
    """A file, a column or an output path cannot be used as given. Trying again will not help."""


class StoreError(RuntimeError):
    """A run store is damaged, in use, of a newer format, or cannot be written or reached."""


class NoWorkerError(StoreError):
    """A cluster has had no worker for as long as the job would wait, so it is not tried again."""


class DamageError(StoreError):
    """The file of a store at `url` is missing, or is not what was written."""

    def __init__(self, url: str, fault: str = "missing") -> None:
        super().__init__(url, fault)
        self.url, self.fault = url, fault

    def __str__(self) -> str:
        return f"The file {self.url} is {self.fault}."
