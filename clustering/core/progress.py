"""The one channel for progress, from any pass to whoever shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Progress(NamedTuple):
    """How far one step has come."""

    stage: str  # of the pipeline; empty when an estimator is called directly
    step: str  # such as "moving centres"
    done: int
    total: int


Watcher = Callable[[Progress], None]

_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())
_stage = ContextVar("stage", default="")


def report(step: str, done: int, total: int) -> None:
    """Tell every watcher that `done` of a step's `total` parts are finished."""
    for watcher in _watchers.get():
        watcher(Progress(_stage.get(), step, done, total))


def watched_by(watcher: Watcher) -> AbstractContextManager[None]:
    """A context in which `watcher` is also called with every report of progress."""
    return _set(_watchers, (*_watchers.get(), watcher))


def in_stage(name: str) -> AbstractContextManager[None]:
    """A context in which reports of progress carry the name of this pipeline stage."""
    return _set(_stage, name)


@contextmanager
def _set(variable: ContextVar[T], value: T) -> Iterator[None]:
    """A context in which a context variable has this value."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
