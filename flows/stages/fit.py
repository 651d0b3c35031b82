"""The graph and fit stages: fit the chosen estimator to the prepared rows."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.flows.job import Job
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.record.declared import FitCost
from swarmcluster.flows.record.parts import Parts, stored_model
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages.stage import Stage


def graph_if_any(job: Job) -> list[Stage]:
    """The graph stage, if the job may fit a method that has a graph; otherwise no stage."""
    return [GRAPH] if any(estimator.has_graph for estimator in job.estimators()) else []


def chosen_estimator(job: Job, parts: Parts) -> Clusterer:
    """Make the estimator that the run's `choice` names, ready to be fitted."""
    choice = parts.choice
    estimator = job.new_estimator(choice["method"])
    for_words = estimator.parameters_for.get("words", {}) if parts.is_from_words else {}
    k = tuple(choice["k"]) if isinstance(choice["k"], list) else choice["k"]
    estimator.set_params(**for_words | choice["parameters"] | job.set)
    estimator.set_params(n_clusters=k, metric=parts.transform["metric"])
    if parts.first_centres is not None:
        estimator.start_from(parts.first_centres)
    return estimator


def fit_estimator(estimator: Clusterer, parts: Parts) -> None:
    """Fit an estimator to the run's prepared rows, with checkpoints in the run's workspace."""
    rows, offset, _ = prepared_rows(parts)
    estimator.fit_rows(rows, parts.generation.workspace("fit"), offset)


def store_model(estimator: Clusterer, parts: Parts) -> None:
    """Store a fitted estimator as the run's `model`, and the `cost` of its fit."""
    rows = prepared_rows(parts).rows
    task, driver, disk = map(int, estimator.cost(len(rows), rows.width))
    parts.model = stored_model(estimator)
    parts.cost = FitCost(task=task, driver=driver, disk=disk)


def cost(work: Workload) -> Cost:
    """Estimate the bytes for a fit, as the method itself does."""
    return work.method


def _build_graph(plan: Plan, parts: Parts) -> None:
    """Leave the chosen method's neighbour graph in the fit's workspace, if it has one."""
    estimator = chosen_estimator(plan.job, parts)
    if estimator.has_graph:
        rows, offset, _ = prepared_rows(parts)
        estimator.begin(rows, offset)
        estimator.build_graph(rows, parts.generation.workspace("fit"))


def _fit(plan: Plan, parts: Parts) -> None:
    """Fit the chosen estimator, and store it."""
    estimator = chosen_estimator(plan.job, parts)
    fit_estimator(estimator, parts)
    store_model(estimator, parts)


GRAPH = Stage("graph", _build_graph, lambda work: work.method._replace(disk=0))  # it is the fit's
FIT = Stage("fit", _fit, cost)
