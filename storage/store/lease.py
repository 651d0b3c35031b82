"""One writer at a time, on any file system where a listing shows what was just written.

A writer puts down a claim of its own and then looks for others. Of two that start together, at
least one sees the other, so no atomic rename or conditional write is needed.
"""

import os
import random
import secrets
import socket
import threading
import time
from contextlib import suppress
from typing import Any, Self

import psutil

from swarmcluster.storage import files
from swarmcluster.storage.errors import DamageError, StoreError
from swarmcluster.storage.store.arrays import METADATA, create_group, read_attributes
from swarmcluster.storage.temporary import pid_namespace

PREFIX = "lease-"

# Long enough to outlast a stalled machine or a skewed clock, and renewed many times over.
_SECONDS = 300.0
_RENEWALS = 10
# Two that start together may both step back, so each tries again after a random pause.
_TRIES = 5
_LONGEST_PAUSE = 0.2


class Lease:
    """The right to write under a URL, renewed by a thread for as long as it is held."""

    def __init__(self, url: str) -> None:
        """Prepare a claim on a URL, which entering the lease puts down."""
        self.url = url
        self._name = f"{PREFIX}{secrets.token_hex(8)}"
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        """Take the lease, or raise StoreError if another writer holds it."""
        for _ in range(_TRIES):
            try:
                self._claim()
                self._check_deleting()
                other = self._other_claim()
            except BaseException:
                self._withdraw()
                raise
            if other is None:
                self._renewer.start()
                return self
            self._withdraw()
            time.sleep(random.uniform(0, _LONGEST_PAUSE))
        raise StoreError(
            f"{self.url} is being written by process {other['pid']} on {other['host']}. Choose "
            "another output or wait for it; if it has died, its lease runs out in "
            f"{max(other['expires'] - time.time(), 1):.0f} s."
        )

    def __exit__(self, *_: object) -> None:
        """Stop renewing the claim, and remove it."""
        self._released.set()
        self._renewer.join()
        self._withdraw()

    def is_held(self) -> bool:
        """Whether the claim is still there. Another writer removes it once it has expired."""
        return files.get(f"{self.url}/{self._name}/{METADATA}") is not None

    def check(self) -> None:
        """Raise StoreError if another writer has taken over."""
        if not self.is_held():
            raise StoreError(f"Another writer took over {self.url} while this one was stalled.")

    def _claim(self, seconds: float = _SECONDS) -> None:
        """Write this process's claim, to expire after so many seconds."""
        claim = {
            "host": socket.gethostname(),
            "processes": pid_namespace(),
            "pid": os.getpid(),
            "started": psutil.Process().create_time(),
            "expires": time.time() + seconds,
        }
        create_group(f"{self.url}/{self._name}", claim)

    def _withdraw(self) -> None:
        """Remove the claim or, failing that, make it expire now."""
        try:
            files.remove(f"{self.url}/{self._name}")
        except StoreError:
            with suppress(StoreError):  # it will expire in any case
                self._claim(seconds=0)

    def _check_deleting(self) -> None:
        """Raise StoreError if a remote store refuses to delete, so that the job stops early."""
        if files.is_local(self.url):
            return
        files.put(probe := f"{self.url}/{self._name}/probe", b"")
        try:
            files.remove(probe)
        except StoreError as error:
            raise StoreError(
                f"{error}. A run needs permission to list, read, write and delete at its output."
            ) from error

    def _renew(self) -> None:
        """Write the claim again at intervals, until the lease is released."""
        while not self._released.wait(_SECONDS / _RENEWALS):
            with suppress(StoreError):  # a passing fault: the next renewal is in time
                if self.is_held():
                    self._claim()

    def _other_claim(self) -> Any:
        """Another writer's claim that still holds. If there is none, dead ones are removed."""
        others = [n for n in files.names(self.url) if n.startswith(PREFIX) and n != self._name]
        for name in others:
            # A claim is written at one stroke, so one that cannot be read was left by a power cut.
            with suppress(DamageError, TypeError):
                claim = read_attributes(f"{self.url}/{name}")
                if _is_live(claim):
                    return claim
        for name in others:
            files.remove(f"{self.url}/{name}")
        return None


def _is_live(claim: dict[str, Any]) -> bool:
    """Whether a claim has not expired, and its process is not known to be dead."""
    if (claim["host"], claim["processes"]) == (socket.gethostname(), pid_namespace()):
        try:
            process = psutil.Process(claim["pid"])
            reused = abs(process.create_time() - claim["started"]) > _SECONDS / _RENEWALS
            if reused or process.status() == psutil.STATUS_ZOMBIE:
                return False
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            pass
    return bool(claim["expires"] > time.time())
