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
        """Start with no thread inside, and no limit set."""
        self._lock = threading.Lock()
        self._inside = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        """Limit BLAS to one thread, unless another caller already has."""
        with self._lock:
            if not self._inside:
                self._limit.enter_context(_blas().limit(limits=1))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        """Lift the limit if this is the last caller to leave."""
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


@cache
def _blas() -> Any:
    """The controller for the thread pools of NumPy's and SciPy's BLAS libraries."""
    import scipy.linalg  # noqa: F401  (SciPy brings a BLAS of its own, which must be seen too)

    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _OneBlasThread()


def _call(guard: Guard, function: Callable[..., Any], *inputs: Any) -> Any:
    """Call a task's function inside the `guard` context, with BLAS held to one thread."""
    with guard(), one_blas_thread:
        return function(*inputs)


_in_this_thread = ContextVar("in_this_thread", default=False)
_chosen: ContextVar["Executor | Workers | None"] = ContextVar("chosen", default=None)
_guard: ContextVar[Guard] = ContextVar("guard", default=nullcontext)


@contextmanager
def running_on(where: "Executor | Workers", guard: Guard = nullcontext) -> Iterator[None]:
    """A context in which our tasks run on this thread pool or on these Dask workers.

    Each task enters `guard` first. Dask's own settings are global, and so are left alone.
    """
    with ExitStack() as stack:
        stack.callback(_chosen.reset, _chosen.set(where))
        stack.callback(_guard.reset, _guard.set(guard))
        yield


def in_this_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function, running any tasks that it submits serially in this thread.

    They report no progress.

    That is how a task fits an estimator to a sample.
    """
    context = Context()
    context.run(_in_this_thread.set, True)
    return context.run(function, *arguments)


class _Task(Delayed):
    """A Dask task of ours, which remembers the tasks whose results it needs."""

    __slots__ = ("needs",)

    def __init__(self, plain: Delayed, needs: Sequence[Delayed]) -> None:
        """Wrap a plain delayed call, and record what it `needs`."""
        super().__init__(plain.key, plain.dask)  # type: ignore[no-untyped-call]
        self.needs = needs


def task(function: Callable[..., Any], *arguments: Any, needs: Sequence[Delayed] = ()) -> Delayed:
    """Make a Dask task that calls `function(*arguments, *results of needs)`.

    Dask does not look into `arguments`.
    """
    bound = partial(_call, _guard.get(), partial(function, *arguments))
    plain = delayed(bound, name=function.__name__.strip("_"), pure=False)(*needs)
    return _Task(plain, needs)


class _Shared(Delayed):
    """A task that only yields a value for many others, and is ignored when placing them."""

    __slots__ = ()


def shared(value: Any) -> Delayed:
    """Wrap a value that many tasks need as a task, so that it is sent once to each worker."""
    plain = delayed(partial(_shared, value), pure=False)()
    return _Shared(plain.key, plain.dask)  # type: ignore[no-untyped-call]


def _shared(value: T) -> T:
    """Return the value unchanged: the body of a `shared` task."""
    return value


def run_tasks(step: str | None, tasks: Sequence[Delayed]) -> list[Any]:
    """Run tasks on the active scheduler, and return their results in the tasks' order.

    Their progress is reported under the name `step`, unless that is None.
    """

    def count(done: int) -> None:
        """Report that `done` of the tasks have finished."""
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
        """Dask's callback after each task: report how many of ours have finished."""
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
    """Compute `function(item)` for all items in up to `most_tasks` tasks, keeping the order."""
    count = min(len(items), most_tasks)
    parts = run_tasks(step, [task(_each, function, items[i::count]) for i in range(count)])
    return [parts[i % count][i // count] for i in range(len(items))]


def _each(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Apply `function` to each of one task's items."""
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
    """The thread pool or workers that tasks should run on; None for Dask's default."""
    if _chosen.get() is not None or (client := active_client()) is None:
        return _chosen.get()
    return _of_client.setdefault(client, Workers(weakref.proxy(client)))


class WorkerStatus(NamedTuple):
    """The sorted addresses of a cluster's running and paused workers, and whether work waits."""

    running: list[str]
    paused: list[str]
    is_stalled: bool  # whether some tasks cannot start until a worker comes or resumes


class Workers:
    """Runs tasks on a distributed client, sending the same blocks to the same worker each time."""

    def __init__(self, client: Any) -> None:
        """Take a `distributed.Client`, whose workers are not known until the first `poll`."""
        self.client = client
        self._running: list[str] = []
        self._next_poll = 0.0

    def run(self, tasks: Sequence[Delayed], count: Callable[[int], None]) -> list[Any]:
        """Run tasks on the workers and return their results, polling the workers meanwhile.

        `count` is called with the number of finished tasks after each one.
        """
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
        """Ask the scheduler for its workers' status, and have it move tasks that are stuck."""
        if self.client.status != "running":
            raise ConnectionError("The connection to the Dask scheduler is lost.")
        status = WorkerStatus(*self.client.run_on_scheduler(_unblock_tasks_and_list_workers))
        self._running = status.running
        self._next_poll = time.monotonic() + _POLL_SECONDS
        return status

    def _poll_if_due(self) -> None:
        """Call `poll`, unless that was done in the last few seconds."""
        if time.monotonic() >= self._next_poll:
            self.poll()

    def _preferred_workers(self, tasks: Sequence[Delayed]) -> AbstractContextManager[Any]:
        """A context in which submitted tasks prefer the running workers in equal runs.

        It is only a preference: an idle worker takes tasks over, and so does any from a lost one.
        """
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
    """The keys of those of our tasks, or of their inputs, that depend on no other task.

    Only these need a preferred worker. Dask sends the rest to where their inputs are.
    """
    for one in tasks:
        if isinstance(one, _Task):
            inputs = [need for need in one.needs if not isinstance(need, _Shared)]
            yield from _source_task_keys(inputs) if inputs else [one.key]


def _unblock_tasks_and_list_workers(dask_scheduler: Any) -> tuple[list[str], list[str], bool]:
    """Move tasks that wait for a lost or paused worker, and return a `WorkerStatus`'s fields.

    It runs on the scheduler. Dask itself would leave those tasks waiting for ever.
    """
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
