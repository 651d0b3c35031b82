"""The map stage of a run with `--map`: store the `map`, and each prepared row's `coordinates`."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.rows import Readable
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.layout.drawing import (
    draw_map,
    drawing_cost,
    flat_map,
    is_flat,
    placing_cost,
)
from swarmcluster.clustering.layout.placing import Map, anchors_on, place
from swarmcluster.flows.job import Job
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.previous.as_before import prepared_as_before
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.flows.stages.stage import Stage


def drawn_if_asked(job: Job) -> list[Stage]:
    """The stage that draws a new map, if the job has `map`; otherwise no stage."""
    return [Stage("map", _draw, _drawing_cost)] if job.map else []


def kept_if_any(job: Job) -> list[Stage]:
    """The stage that places the rows on the map of the run that the plan starts from, if any."""
    return [Stage("map", _keep, _keeping_cost)] if job.map else []


def _draw(plan: Plan, parts: Parts) -> None:
    """Draw a map, which continues that of any previous run."""
    rows = prepared_rows(parts).rows
    if is_flat(rows.width, parts.transform["metric"]):
        parts.map = None
        parts.coordinates = _placed(None, parts)
        return
    rows = rows.attach(labels=parts.numbered["outputs"]["labels"])
    if plan.previous and (anchors := _anchors(plan.before, parts)):
        rows = rows.attach(anchors=anchors)
    given = parts.generation.workspace("map"), plan.job.seed, len(parts.numbered["numbers"])
    parts.map, parts.coordinates = draw_map(rows, *given)


def _anchors(before: Parts, parts: Parts) -> list[Readable] | None:
    """The prepared rows' anchors on the previous run's map. None if it has none to stay with."""
    if not before.job.map or before.map is None:
        return None
    if (earlier := parts.previous_labels) is None:
        log.warning("The map is drawn afresh, since the input lacks the previous run's columns.")
        return None
    rows, _, selection = prepared_as_before(before, parts, earlier)
    anchors = anchors_on(before.map, rows, parts.generation.workspace("map"))
    return prepared_rows(parts).selection.select(selection.expand(anchors, 0))


def _keep(plan: Plan, parts: Parts) -> None:
    """Place the rows on a stored run's map, and copy that unless the run refers to its model."""
    drawn = plan.source.map
    if not plan.refers_to_model:
        parts.map = drawn
    parts.coordinates = _placed(drawn, parts)


def _placed(drawn: Map | None, parts: Parts) -> list[Piece]:
    """The prepared rows' coordinates on a map. Without one they are flat, and their own map."""
    rows, offset, _ = prepared_rows(parts)
    workspace = parts.generation.workspace("map")
    if drawn is None:
        return flat_map(rows, parts.transform["metric"], offset, workspace)
    return place(drawn, rows, workspace)


def _drawing_cost(work: Workload) -> Cost:
    """Estimate the bytes for drawing a map."""
    cost = drawing_cost(work.n_rows, work.width)
    return cost._replace(task=work.beyond_block(cost.task))


def _keeping_cost(work: Workload) -> Cost:
    """Estimate the bytes for placing the rows on a stored map."""
    cost = placing_cost(work.n_rows, work.width, work.plan.source.fitted.table.n_rows)
    return cost._replace(task=work.beyond_block(cost.task))
