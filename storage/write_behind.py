"""Let a task go on computing while its chunks travel to an object store."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

_AT_ONCE = 32
_MOST_BYTES = 2**24

_Pending = dict[str, tuple[Future[None], int]]
_current: ContextVar[tuple[ThreadPoolExecutor, _Pending] | None] = ContextVar(
    "behind", default=None
)


@contextmanager
def writing_behind() -> Iterator[None]:
    """Send this thread's chunk writes to background threads.

    On leaving, it waits for all of them and raises any failure.
    """
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        token = _current.set((pool, {}))
        try:
            yield
            wait_for("")
        finally:
            _current.reset(token)


def write(url: str, n_bytes: int, put: Callable[[], None]) -> None:
    """Call `put`: now, or inside `writing_behind` on another thread."""
    if (current := _current.get()) is None:
        put()
        return
    pool, pending = current
    wait_for(url)
    while pending and n_bytes + sum(size for _, size in pending.values()) > _MOST_BYTES:
        pending.pop(next(iter(pending)))[0].result()
    pending[url] = pool.submit(put), n_bytes


def is_on() -> bool:
    """Whether this thread is inside `writing_behind`."""
    return _current.get() is not None


def wait_for(url: str) -> None:
    """Finish this thread's writes to all URLs that start so."""
    pending = current[1] if (current := _current.get()) else {}
    for one in [one for one in pending if one.startswith(url)]:
        pending.pop(one)[0].result()
