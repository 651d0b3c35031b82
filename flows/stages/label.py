"""The label stage: keep what the model says about each prepared row, as `labelled`."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.rows import Columns
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.record.declared import Labelled
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages.stage import Stage


def _fitted_rows(plan: Plan, parts: Parts) -> None:
    """Label the rows that the model was fitted to, and pass on the fit's notices."""
    model, workspace = parts.estimator, parts.generation.workspace("fit")
    outputs = model.label_fitted_rows(prepared_rows(parts).rows, workspace)
    parts.labelled = _labelled(model, outputs, model.notices_)


def _new_rows(plan: Plan, parts: Parts) -> None:
    """Label rows that the model has not seen."""
    model, workspace = parts.estimator, parts.generation.workspace("fit")
    outputs = model.label_rows(prepared_rows(parts).rows, workspace)
    parts.labelled = _labelled(model, outputs, [])


def _labelled(model: Clusterer, outputs: Columns, notices: list[str]) -> Labelled:
    """A model's outputs, with what the number stage needs to know of its clusters."""
    parents = model.level_parents()
    return Labelled(
        outputs=outputs,
        n_clusters=model.n_clusters_,
        level_parents=None if parents is None else list(parents),
        notices=notices,
    )


def _cost(work: Workload) -> Cost:
    """Estimate the bytes for labelling: the fit's memory, and the outputs if no fit counts them."""
    return work.method._replace(disk=0 if work.plan.fits else work.n_rows * work.output_bytes)


FITTED_ROWS = Stage("label", _fitted_rows, _cost)
NEW_ROWS = Stage("label", _new_rows, _cost)
