"""Each stage's estimate against its own peak, without the allowance for the interpreter."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from documents import documents
from samples import blobs

from swarmcluster import open_run
from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows import Job
from swarmcluster.flows.dispatch import plan_job
from swarmcluster.flows.pipeline import check_plan, run_plan
from swarmcluster.flows.runtime.budget import INTERPRETER
from swarmcluster.flows.stages.stage import run_stage
from swarmcluster.flows.verbs import edit, recut

BOOKKEEPING = 2 * 2**20  # handles, records and tasks, which the interpreter's allowance covers
HEAVY_STAGES = {
    *("previous", "choose", "graph", "fit", "reuse", "label"),
    *("number", "write", "score", "stability"),
}


def traced(plan):
    """Run a plan; return its budget, and each stage's peak of arrays and Python objects."""
    budget, peaks = check_plan(plan), {}

    def run_traced(stage, plan, generation):
        tracemalloc.start()
        try:
            run_stage(stage, plan, generation)
            peaks[stage.name] = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    run_plan(plan, run_traced)
    return budget, peaks


def over_their_estimates(budget, peaks):
    room = {name: budget.driver_memory(name) - INTERPRETER + BOOKKEEPING for name in peaks}
    return {name: (peak, room[name]) for name, peak in peaks.items() if peak > room[name]}


def plans_of_every_verb(file, **settings):
    """Each plan is made once the run that it needs is there."""
    here = {"workers": 1, "overwrite": True}
    yield plan_job(Job(inputs=file, output="fit.zarr", **settings, **here))
    yield plan_job(Job(inputs=file, output="refit.zarr", previous="fit.zarr", **settings, **here))
    yield plan_job(Job(inputs=file, output="new.zarr", model="fit.zarr", **here))
    run = open_run("fit.zarr")._parts
    yield recut.plan(run, 5, output="recut.zarr", **here)
    yield edit.plan(run, merge=["1,2"], split=["0=2"], output="edit.zarr", **here)


def write_points(n_rows):
    pd.DataFrame(blobs(n_rows, 2, 8)[0], columns=["x", "y"]).to_parquet("in.parquet")


def write_table(n_rows):
    x, labels = blobs(n_rows, 6, 8)
    x[::50, 0] = np.nan
    frame = pd.DataFrame(x).add_prefix("x").assign(plan=np.array([*"abcd"])[labels % 4])
    frame.assign(id=[f"c{i}" for i in range(n_rows)]).to_parquet("in.parquet")


def write_documents(n_rows):
    pd.DataFrame({"text": documents(n_rows)[0]}).to_parquet("in.parquet")


@pytest.mark.parametrize(
    ("write", "n_rows", "settings", "needed"),
    [
        (write_points, 200_000, {}, HEAVY_STAGES),
        (write_table, 70_000, {"method": "fuzzy", "k": 8}, set()),
        (write_documents, 600, {"text": "text", "k": 6}, set()),
    ],
    ids=["narrow rows", "gaps, categories and IDs", "text"],
)
def test_every_stage_of_every_verb_stays_within_its_estimate(write, n_rows, settings, needed):
    """Some stages, those that are `needed`, must fail the same check if they add nothing."""
    write(n_rows // 10)
    for plan in plans_of_every_verb("in.parquet", **settings):  # imports and compiles
        run_plan(plan)
    write(n_rows)
    over_without_costs = set()
    for plan in plans_of_every_verb("in.parquet", **settings):
        budget, peaks = traced(plan)
        assert over_their_estimates(budget, peaks) == {}, plan.verb
        budget.stages.update(dict.fromkeys(peaks, Cost(0, 0, 0)))
        over_without_costs.update(over_their_estimates(budget, peaks))
    assert over_without_costs >= needed
