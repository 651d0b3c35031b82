"""The table of stages. A stage is a module with `run` and `cost`, and one line here.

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
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages import (
    choose,
    compare,
    embed,
    fit,
    graph,
    ingest,
    label,
    prepare,
    reuse,
    score,
    stability,
)
from swarmcluster.flows.stages import previous as previous_labels
from swarmcluster.storage.store.runs import Generation


class Stage(NamedTuple):
    """What a stage does, the most that it needs, and which plans have it."""

    run: Callable[[Plan, Parts], None]
    own_cost: Callable[[Workload], Cost]
    is_needed: Callable[[Plan], bool] = lambda plan: True
    grows_with_k: bool = False  # its cost is then checked again, when the clusters are known

    def cost(self, work: Workload) -> Cost:
        """With the encoder, which stays in a process once it is loaded."""
        own, held = self.own_cost(work), work.encoder
        return Cost(own.task + held.task, own.driver + held.driver, own.disk)


STAGES = {
    "ingest": Stage(ingest.run, ingest.cost),
    "embed": Stage(embed.run, embed.cost, lambda plan: plan.embeds),
    "prepare": Stage(prepare.run, prepare.cost),
    "previous": Stage(previous_labels.run, previous_labels.cost, lambda plan: bool(plan.previous)),
    "choose": Stage(choose.run, choose.cost),
    "graph": Stage(graph.run, graph.cost, graph.is_needed),
    "fit": Stage(fit.run, fit.cost, lambda plan: plan.fits),
    "reuse": Stage(reuse.run, reuse.cost, lambda plan: not plan.fits),
    "label": Stage(label.run, label.cost),
    "score": Stage(score.run, score.cost, grows_with_k=True),
    "stability": Stage(stability.run, stability.cost),
    "compare": Stage(compare.run, compare.cost, lambda plan: bool(plan.previous)),
}


def stages_of(plan: Plan) -> list[str]:
    """The stages that come before a plan's run is published, in order."""
    return [name for name, stage in STAGES.items() if stage.is_needed(plan)]


def run_stage(name: str, plan: Plan, generation: Generation) -> None:
    """Do one stage, and then record that it is done."""
    started = time.perf_counter()
    with in_stage(name):
        report("starting", 0, 1)
        STAGES[name].run(plan, Parts(generation))
    release_freed_memory()
    generation.finish_stage(name, time.perf_counter() - started)
