"""Give work on a stored run its scheduler, its memory limit and a scratch workspace."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.progress import in_stage
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.flows.job import suggestion
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.record.permissions import permissions_of_run
from swarmcluster.flows.runtime import schedulers
from swarmcluster.flows.runtime.budget import budget_of, check_disk
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages.ingest import measure_input
from swarmcluster.flows.verbs.on_run import plan_on_run
from swarmcluster.storage import files, temporary
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.store import arrays, runs
from swarmcluster.storage.store.runs import Generation

RESOURCES = ("scheduler", "workers", "memory_limit", "wait_for_workers", "scratch")
"""The settings that say where such work is done. All but `scratch` are those of a job."""


@contextmanager
def working_on(
    run: Parts, name: str, cost: Callable[[Workload], Cost], resources: Mapping[str, Any]
) -> Iterator[Workspace]:
    """Send the tasks inside to the workers, and yield a workspace that is deleted at the end.

    `name` is shown with the progress. `cost` says what the work adds to one block in each task, as
    a stage's does. Raises InputError at once if the memory or the disk is too small.
    """
    plan = planned(run, name, resources)
    runs.check_published(run.generation)
    with schedulers.given_cluster(plan.job) as cluster:
        work = measure_input(plan)
        budget = budget_of(work, {name: cost(work)}, None if cluster is None else cluster.sizes())
        with _scratch(run, resources.get("scratch"), is_shared=cluster is not None) as scratch:
            check_disk(budget.stages[name].disk, scratch.url)
            with schedulers.computing(budget, cluster, scratch), in_stage(name):
                yield scratch.workspace()


@contextmanager
def scratch_for(run: Parts, resources: Mapping[str, Any]) -> Iterator[Generation]:
    """Yield a place for other temporary files, which the workers of these resources can reach."""
    with schedulers.given_cluster(planned(run, "reading", resources).job) as cluster:
        is_shared = cluster is not None
    with _scratch(run, resources.get("scratch"), is_shared=is_shared) as scratch:
        yield scratch


def planned(run: Parts, name: str, resources: Mapping[str, Any]) -> Plan:
    """A plan whose job has these resources. Raises InputError for a bad or unknown one."""
    for unknown in sorted(resources.keys() - set(RESOURCES)):
        raise InputError(f"{name} has no setting {unknown!r}. {suggestion(unknown, RESOURCES)}")
    given = {key: one for key, one in resources.items() if one is not None and key != "scratch"}
    return plan_on_run(name, run, given | {"output": run.url})


@contextmanager
def _scratch(run: Parts, folder: Any, *, is_shared: bool) -> Iterator[Generation]:
    """A generation that is never published: in the user's `folder`, or else in `TMPDIR`.

    A cluster's workers are only sure to reach the run, so theirs is there, unless it is read-only.
    """
    with ExitStack() as stack:
        made = None
        if folder is not None:
            made = stack.enter_context(_generation_in(run, files.absolute(folder)))
        elif is_shared:
            with suppress(InputError, StoreError):
                made = stack.enter_context(_generation_in(run, run.url))
        if made is None:
            private = files.absolute(stack.enter_context(temporary.folder()))
            made = stack.enter_context(_generation_in(run, private))
        yield made


@contextmanager
def _generation_in(run: Parts, folder: str) -> Iterator[Generation]:
    """An empty generation in a folder, as private as the run, which is deleted at the end."""
    made = Generation(f"{folder}/g-{secrets.token_hex(6)}")
    permissions_of_run(run, made.url).make_folder(made.url)
    arrays.create_group(made.url, {"key": "scratch", "stages": {}})
    try:
        yield made
    finally:
        files.remove(made.url)
