"""Run a batch of tasks on whichever Dask scheduler is active, and say how far it has come."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from contextvars import Context, ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import dask.base
from dask.delayed import Delayed, delayed
from threadpoolctl import ThreadpoolController

from swarmcluster.clustering.core.progress import report

T = TypeVar("T")


class _OneBlasThread:
    """Holds BLAS to one thread while anyone is inside, so that sums keep their order.

    The limit is the whole process's, so it is lifted by the last thread to leave.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(_blas().limit(limits=1))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be seen too)

    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _OneBlasThread()


def _call(function: Callable[..., Any], *inputs: Any) -> Any:
    with one_blas_thread:
        return function(*inputs)


_in_this_thread = ContextVar("in_this_thread", default=False)


def in_this_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function whose own tasks then run one by one right here, and report no progress.

    That is how a task fits an estimator to a sample.
    """
    context = Context()
    context.run(_in_this_thread.set, True)
    return context.run(function, *arguments)


def task(function: Callable[..., Any], *arguments: Any, needs: Sequence[Delayed] = ()) -> Delayed:
    """`function(*arguments, *results of needs)` as a task. Dask does not look into `arguments`."""
    bound = partial(_call, partial(function, *arguments))
    return delayed(bound, name=function.__name__.strip("_"), pure=False)(*needs)  # type: ignore[no-any-return]


def run_tasks(step: str | None, tasks: Sequence[Delayed]) -> list[Any]:
    """The tasks' results, in the tasks' order. Their progress is reported as that of `step`."""

    def count(done: int) -> None:
        if step is not None:
            report(step, done, len(tasks))

    if _in_this_thread.get():
        return list(
            dask.base.compute(*tasks, traverse=False, optimize_graph=False, scheduler="sync")
        )
    count(0)
    if (client := active_client()) is not None:
        from distributed import as_completed

        futures = client.compute(list(tasks), optimize_graph=False)
        for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
            if future.status == "error":
                client.cancel([other for other in futures if other is not future])
                future.result()
            count(done)
        return list(client.gather(futures))

    waiting = {one.key for one in tasks}

    def finished(key: Any, *_: Any) -> None:
        waiting.discard(key)
        count(len(tasks) - len(waiting))

    callbacks = [(None, None, None, finished, None)]
    # OpenBLAS's limit can be lifted only by the thread that set it, so this one does both.
    with one_blas_thread:
        return list(
            dask.base.compute(*tasks, traverse=False, optimize_graph=False, callbacks=callbacks)
        )


def map_items(
    step: str | None, function: Callable[[Any], Any], items: Sequence[Any], most_tasks: int
) -> list[Any]:
    """`function(item)` for each item, in order. The items are dealt out in turn to the tasks."""
    count = min(len(items), most_tasks)
    parts = run_tasks(step, [task(_each, function, items[i::count]) for i in range(count)])
    return [parts[i % count][i // count] for i in range(len(items))]


def _each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


def active_client() -> Any:
    """The distributed client that Dask would compute on now, or None."""
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if isinstance(client, Client) else None
