"""Run a batch of tasks on whichever Dask scheduler is active, and say how far it has come."""

import asyncio
import sys
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import Context, ContextVar
from functools import cache, partial
from itertools import cycle
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

import dask.base
from dask.delayed import Delayed, delayed
from threadpoolctl import ThreadpoolController

from swarmcluster.clustering.core.progress import report

T = TypeVar("T")

Guard = Callable[[], AbstractContextManager[None]]
"""What a task enters first, in the process that runs it."""

# Seconds between polls of a cluster's workers. Each is a round trip, so batches share them.
_POLL_SECONDS = 2.0


class _OneBlasThread:
    """Holds BLAS to one thread while anyone is inside, so that sums keep their order.

    The limit is the whole process's, so it is lifted by the last thread to leave.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._limit = ExitStack()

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


def _call(guard: Guard, function: Callable[..., Any], *inputs: Any) -> Any:
    with guard(), one_blas_thread:
        return function(*inputs)


_in_this_thread = ContextVar("in_this_thread", default=False)
_chosen: ContextVar["Executor | Workers | None"] = ContextVar("chosen", default=None)
_guard: ContextVar[Guard] = ContextVar("guard", default=nullcontext)


@contextmanager
def running_on(where: "Executor | Workers", guard: Guard = nullcontext) -> Iterator[None]:
    """Send the tasks inside to threads or to workers. Dask's settings, being global, stay."""
    with ExitStack() as stack:
        stack.callback(_chosen.reset, _chosen.set(where))
        stack.callback(_guard.reset, _guard.set(guard))
        yield


def in_this_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function whose own tasks then run one by one right here, and report no progress.

    That is how a task fits an estimator to a sample.
    """
    context = Context()
    context.run(_in_this_thread.set, True)
    return context.run(function, *arguments)


class _Task(Delayed):
    __slots__ = ("needs",)

    def __init__(self, plain: Delayed, needs: Sequence[Delayed]) -> None:
        super().__init__(plain.key, plain.dask)  # type: ignore[no-untyped-call]
        self.needs = needs


def task(function: Callable[..., Any], *arguments: Any, needs: Sequence[Delayed] = ()) -> Delayed:
    """`function(*arguments, *results of needs)` as a task. Dask does not look into `arguments`."""
    bound = partial(_call, _guard.get(), partial(function, *arguments))
    plain = delayed(bound, name=function.__name__.strip("_"), pure=False)(*needs)
    return _Task(plain, needs)


class _Shared(Delayed):
    """It has no say in where the tasks that need it run."""

    __slots__ = ()


def shared(value: Any) -> Delayed:
    """A value for many tasks to need, which then travels once to each worker and not with each."""
    plain = delayed(partial(_shared, value), pure=False)()
    return _Shared(plain.key, plain.dask)  # type: ignore[no-untyped-call]


def _shared(value: T) -> T:
    return value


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
    where = _executor()
    if isinstance(where, Workers):
        return where.run(tasks, count)

    waiting = {one.key for one in tasks}

    def finished(key: Any, *_: Any) -> None:
        waiting.discard(key)
        count(len(tasks) - len(waiting))

    options: dict[str, Any] = {"callbacks": [(None, None, None, finished, None)]}
    if where is not None:
        options |= {"scheduler": "threads", "pool": where}
    # OpenBLAS's limit can be lifted only by the thread that set it, so this one does both.
    with one_blas_thread:
        return list(dask.base.compute(*tasks, traverse=False, optimize_graph=False, **options))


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
    """The distributed client that tasks would go to now, or None."""
    if (chosen := _chosen.get()) is not None:
        return chosen.client if isinstance(chosen, Workers) else None
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if isinstance(client, Client) else None


_of_client: "weakref.WeakKeyDictionary[Any, Workers]" = weakref.WeakKeyDictionary()


def _executor() -> "Executor | Workers | None":
    if _chosen.get() is not None or (client := active_client()) is None:
        return _chosen.get()
    return _of_client.setdefault(client, Workers(weakref.proxy(client)))


class WorkerStatus(NamedTuple):
    """A cluster's workers, by their sorted addresses."""

    running: list[str]
    paused: list[str]
    is_stalled: bool  # whether some tasks cannot start until a worker comes or resumes


class Workers:
    """A distributed client's workers. Pass after pass, the same blocks meet the same worker."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._running: list[str] = []
        self._next_poll = 0.0

    def run(self, tasks: Sequence[Delayed], count: Callable[[int], None]) -> list[Any]:
        """The tasks' results. `count` hears of each task that finishes."""
        self._poll_if_due()
        with self._preferred_workers(tasks):
            futures = self.client.compute(list(tasks), optimize_graph=False)
        # Fetching can stall too, if a worker is lost with its results, so it goes on meanwhile.
        fetching = self.client.gather(futures, asynchronous=True)
        results = asyncio.run_coroutine_threadsafe(fetching, self.client.loop.asyncio_loop)
        finished: SimpleQueue[Any] = SimpleQueue()
        for future in [*futures, results]:
            future.add_done_callback(finished.put)
        done = 0
        try:
            while not results.done():
                with suppress(Empty):
                    one = finished.get(timeout=_POLL_SECONDS)
                    if one is not results and one.status == "finished":
                        count(done := done + 1)
                if not results.done():
                    self._poll_if_due()
            values = list(results.result())
        except BaseException:
            if self.client.status == "running":
                self.client.cancel(futures)
            results.cancel()
            raise
        for unreported in range(done, len(tasks)):
            count(unreported + 1)
        return values

    def poll(self) -> WorkerStatus:
        """Ask the scheduler for its workers, and have it move tasks that are stranded."""
        if self.client.status != "running":
            raise ConnectionError("The connection to the Dask scheduler is lost.")
        status = WorkerStatus(*self.client.run_on_scheduler(_unblock_tasks_and_list_workers))
        self._running = status.running
        self._next_poll = time.monotonic() + _POLL_SECONDS
        return status

    def _poll_if_due(self) -> None:
        if time.monotonic() >= self._next_poll:
            self.poll()

    def _preferred_workers(self, tasks: Sequence[Delayed]) -> AbstractContextManager[Any]:
        """Only a preference: an idle worker takes tasks over, and so does any from a lost one."""
        if not self._running or "workers" in dask.base.get_annotations():
            return nullcontext()
        keys = list(dict.fromkeys(_source_task_keys(tasks)))
        places: dict[Any, list[str]] = defaultdict(list)
        for i, key in enumerate(keys):
            places[key].append(self._running[i * len(self._running) // len(keys)])
        return dask.base.annotate(
            workers=places.__getitem__, allow_other_workers=frozenset(keys).__contains__
        )


def _source_task_keys(tasks: Sequence[Delayed]) -> Iterator[Any]:
    """Our tasks that need no other, in order. Dask sends the rest to where their inputs are."""
    for one in tasks:
        if isinstance(one, _Task):
            inputs = [need for need in one.needs if not isinstance(need, _Shared)]
            yield from _source_task_keys(inputs) if inputs else [one.key]


def _unblock_tasks_and_list_workers(dask_scheduler: Any) -> tuple[list[str], list[str], bool]:
    """On the scheduler: a `WorkerStatus`, after moving the tasks that Dask would leave waiting for good."""
    running = list(dask_scheduler.running)
    paused = [one for one in dask_scheduler.workers.values() if one.status.name == "paused"]
    if running:
        # A new worker is offered only the waiting tasks that prefer it, or prefer none.
        stranded = [one.key for one in dask_scheduler.unrunnable if one.loose_restrictions]
        dask_scheduler.transitions(dict.fromkeys(stranded, "processing"), f"unblock-{time.time()}")
    if running and (stealing := dask_scheduler.extensions.get("stealing")):
        # A paused worker's last few tasks never look worth stealing.
        receivers = cycle(running)
        for worker in paused:
            for one in list(worker.processing):
                if one.loose_restrictions or dask_scheduler.valid_workers(one) is None:
                    stealing.move_task_request(one, worker, next(receivers))
    is_stalled = any(one.processing and not one.executing for one in paused) or not (
        running or any(one.executing for one in paused)
    )
    return sorted(one.address for one in running), sorted(one.address for one in paused), is_stalled
