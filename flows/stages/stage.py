"""What a stage is, and how one is run.

Stages share nothing but the store, so any of them can be the first that a rerun calls.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.progress import in_stage, report
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.allocator import release_freed_memory
from swarmcluster.flows.runtime.workload import NOTHING, Workload
from swarmcluster.storage.store.runs import Generation


class Stage(NamedTuple):
    """One part of a verb's work, which stores some of the new run's parts."""

    name: str  # for progress and resuming; no verb has two stages of one name
    run: Callable[[Plan, Parts], None]
    # The bytes that it needs beyond one block in each task, which `Budget` counts for all stages.
    cost: Callable[[Workload], Cost] = lambda work: NOTHING
    grows_with_k: bool = False  # its cost is then checked again, when the clusters are known


def run_stage(stage: Stage, plan: Plan, generation: Generation) -> None:
    """Do one stage, and then record that it is done."""
    started = time.perf_counter()
    with in_stage(stage.name):
        report("starting", 0, 1)
        stage.run(plan, Parts(generation))
    release_freed_memory()
    generation.finish_stage(stage.name, time.perf_counter() - started)
