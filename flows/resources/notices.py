"""Who is told how far a run has come. Notices go to the `swarmcluster` logger."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("swarmcluster")

Watcher = Callable[[str, str, int, int], None]
"""Called with the stage, what it is doing, how many parts are done, and how many there are."""

_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Tell one more watcher of the stages that run inside."""
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


def tell(stage: str, doing: str, done: int, total: int) -> None:
    """Tell every watcher."""
    for watcher in _watchers.get():
        watcher(stage, doing, done, total)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that users' text cannot drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
