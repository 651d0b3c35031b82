"""The stages. Each is a plain function from a plan and a generation to a finished part of it.

They share nothing but the store, so any of them can be the first that a rerun calls.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from swarmcluster.clustering.core.rows import rows_per_block
from swarmcluster.clustering.core.tasks import report, reporting_to
from swarmcluster.clustering.metrics.matching import reach_of
from swarmcluster.flows.describe.score import score
from swarmcluster.flows.describe.topics import describe_topics
from swarmcluster.flows.methods import make_estimator, supplies
from swarmcluster.flows.model.label import prepared_rows, write_outputs
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.prepare.rows import needed_layout, prepare
from swarmcluster.flows.previous import matching as previous
from swarmcluster.flows.resources import notices as progress
from swarmcluster.flows.results.run import Run
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store.runs import Generation
from swarmcluster.storage.table.ingest import fingerprint, ingest


def _ingest(plan: Plan, run: Run) -> None:
    """Read the input into `table`."""
    job, url = plan.job, f"{run.generation.url}/table"
    files.remove(url)
    if plan.source is not None and plan.kind == "recut":
        files.copy(f"{plan.source.url}/table", url)
        return
    like = None if plan.source is None else needed_layout(Run(plan.source).transform)
    ingest(job.inputs, url, job, rows_per_block, like=like, progress=report)
    if fingerprint(job.inputs) != plan.fingerprint:
        raise InputError("The input changed while it was being read. Run the command again.")


def _prepare(plan: Plan, run: Run) -> None:
    """Fit or borrow the `transform`, and apply it."""
    job, workspace = plan.job, run.generation.workspace("prepare")
    if plan.source is None:
        prepared = prepare(
            run.table, workspace, job, metric=make_estimator(job).metric, seed=job.seed
        )
    else:
        prepared = Run(plan.source).apply_transform(run.table, workspace)
    run.generation.workspace().save("prepared", prepared.tree)
    run.generation.save("transform", prepared.transform)
    run.generation.save("preparation", {"summary": prepared.summary, "notices": prepared.notices})


def _graph(plan: Plan, run: Run) -> None:
    """Let the method build what it needs before its fit."""
    estimator, prepared = make_estimator(plan.job), prepared_rows(run)
    estimator.begin(prepared.rows, prepared.offset)
    estimator.build_graph(prepared.rows, run.generation.workspace("fit"))


def _fit(plan: Plan, run: Run) -> None:
    """Fit the `model`."""
    estimator, prepared = make_estimator(plan.job), prepared_rows(run)
    if plan.previous is not None and supplies(estimator, "start_from"):
        previous.start_warm(estimator, Run(plan.previous), run)
    estimator.fit_rows(prepared.rows, run.generation.workspace("fit"), prepared.offset)
    run.generation.save("model", estimator.get_model())
    run.generation.save("cost", estimator.cost(len(prepared.rows), prepared.rows.width))


def _borrow(plan: Plan, run: Run) -> None:
    """Copy another run's `model`, cut again if that is the job."""
    assert plan.source is not None
    estimator = Run(plan.source).estimator
    if plan.kind == "recut":
        assert isinstance(plan.job.k, int)
        estimator.recut(plan.job.k, run.generation.workspace("fit"))
    run.generation.save("model", estimator.get_model())
    run.generation.save("cost", plan.source.load("cost"))


def _label(plan: Plan, run: Run) -> None:
    """Settle the clusters' `numbering`, and write each row's outputs to `rows`."""
    estimator, prepared = run.estimator, prepared_rows(run)
    label = estimator.label_fitted_rows if plan.fitted_rows else estimator.label_rows
    outputs = label(prepared.rows, run.generation.workspace("fit"))
    run.generation.workspace().save("outputs", outputs)

    numbers, next_number, reach = np.arange(estimator.n_clusters_), estimator.n_clusters_, None
    if plan.previous is not None:
        numbers, next_number = previous.carry_numbers(Run(plan.previous), run, outputs["labels"])
    elif plan.source is not None and not plan.fitted_rows:
        source = Run(plan.source)
        reach = source.numbering["reach"]
        if plan.kind == "predict":
            numbers, next_number = source.numbers, source.numbering["next_number"]

    distances, n_far = write_outputs(
        f"{run.generation.url}/rows", prepared, outputs, numbers, reach
    )
    notices = list(estimator.notices_) if plan.fitted_rows else []
    if n_far:
        notices.append(
            f"{n_far:,} of {len(prepared.rows):,} rows lie far from everything seen in training. "
            "They have the nearest cluster all the same, and are marked in the column `far`."
        )
    numbering = {
        "numbers": numbers,
        "next_number": next_number,
        "reach": reach_of(distances) if reach is None else reach,
        "notices": notices,
    }
    run.generation.save("numbering", numbering)


def _score(plan: Plan, run: Run) -> None:
    """Measure and describe the clusters, in `scores` and `topics`."""
    estimator, outputs = run.estimator, run.generation.workspace().load("outputs")
    given = run.table, prepared_rows(run), outputs
    scores = score(*given, run.numbers, metric=estimator.metric, seed=plan.job.seed)
    scores["metrics"]["method"] = estimator.scores() if plan.fitted_rows else {}
    run.generation.save("scores", scores)
    run.generation.save("topics", describe_topics(*given, estimator, run.numbers))


def _recall(plan: Plan, run: Run) -> None:
    """Label the rows with the previous run's model."""
    assert plan.previous is not None
    previous.recall(Run(plan.previous), run)


def _compare(plan: Plan, run: Run) -> None:
    """Find the `changes` since the previous run."""
    assert plan.previous is not None
    run.generation.save("changes", previous.changes(Run(plan.previous), run))


class Stage(NamedTuple):
    """What a stage does, and which plans need it."""

    function: Callable[[Plan, Run], None]
    is_needed: Callable[[Plan], bool] = lambda plan: True


def _has_graph(plan: Plan) -> bool:
    return plan.kind == "fit" and supplies(make_estimator(plan.job), "build_graph")


STAGES = {
    "ingest": Stage(_ingest),
    "prepare": Stage(_prepare),
    "recall": Stage(_recall, lambda plan: plan.previous is not None),
    "graph": Stage(_graph, _has_graph),
    "fit": Stage(_fit, lambda plan: plan.kind == "fit"),
    "borrow": Stage(_borrow, lambda plan: plan.kind != "fit"),
    "label": Stage(_label),
    "score": Stage(_score),
    "compare": Stage(_compare, lambda plan: plan.previous is not None),
}


def stages_of(plan: Plan) -> list[str]:
    """The stages that come before a plan's run is published, in order."""
    return [name for name, stage in STAGES.items() if stage.is_needed(plan)]


def run_stage(name: str, plan: Plan, generation: Generation) -> None:
    """Do one stage, and then record that it is done."""
    started = time.perf_counter()
    with reporting_to(partial(progress.tell, name)):
        report("starting", 0, 1)
        STAGES[name].function(plan, Run(generation))
    generation.finish_stage(name, time.perf_counter() - started)
