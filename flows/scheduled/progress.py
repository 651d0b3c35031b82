"""A stage's progress as a Prefect artifact, which can neither delay the stage nor fail it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any

from prefect.artifacts import create_progress_artifact, update_progress_artifact

from swarmcluster.clustering.core.progress import Progress, watched_by

_UPDATE_EVERY = 5.0  # seconds between updates, each a request to the API
_LAST_UPDATE = 2.0  # seconds that a stage waits for it: a server that is up needs far less


@contextmanager
def progress_bar(name: str) -> Iterator[None]:
    """Show the progress of the work inside as a Prefect artifact.

    A thread sends the updates, since Prefect's client tries each for a minute or more.
    """
    latest = (0.0, name)
    ended = threading.Event()

    def note(progress: Progress) -> None:
        """Keep the latest percentage and its description."""
        nonlocal latest
        stage, step, done, total = progress
        latest = 100 * done / max(total, 1), f"{stage}: {step}, {done:,} of {total:,}"

    def send() -> None:
        """Create the artifact, and update it until the work has ended."""
        artifact: Any = None
        is_last = False
        while not is_last:
            with suppress(Exception):
                artifact = artifact or create_progress_artifact(0.0, description=name)
            is_last = ended.wait(_UPDATE_EVERY)
            if artifact is not None:
                with suppress(Exception):
                    update_progress_artifact(artifact, *latest)

    sender = threading.Thread(target=copy_context().run, args=(send,), daemon=True)
    sender.start()
    try:
        with watched_by(note):
            yield
        latest = 100.0, name
    finally:
        ended.set()
        sender.join(_LAST_UPDATE)
