"""The verb edit: merge, split and name a stored run's clusters, as a new run."""

from dataclasses import asdict, replace
from typing import Any

from swarmcluster.flows.edits.editor import Editor, editing_cost
from swarmcluster.flows.edits.request import Request
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.declared import Edits
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.stages import (
    choose,
    ingest,
    label,
    mapping,
    prepare,
    reuse,
    score,
    stability,
    write,
)
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.flows.verbs.on_run import plan_on_run
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError


def plan(
    run: Parts,
    merge: Any = (),
    split: Any = (),
    name: Any = (),
    **settings: Any,
) -> Plan:
    """Plan the edits, which are given as `Request.of` takes them, and refuse what must fail."""
    request = Request.of(merge, split, name)
    made = plan_on_run("edit", run, settings)
    if not made.fitted_rows:
        raise InputError(
            f"{run.url} is a prediction. Edit the run that it came from, and predict again."
        )
    request.check(run.numbering["numbers"].tolist(), run.names, run.numbering["next_number"])
    if files.is_same(made.job.output, run.url):
        raise InputError("An edit never changes its run. Name another output.")
    return replace(made, options=asdict(request))


def stages(plan: Plan) -> list[Stage]:
    """The stages of an edit."""
    request = Request(**plan.options)
    return [
        ingest.COPY,
        prepare.COPY,
        choose.COPY,
        reuse.COPY,
        label.FITTED_ROWS,
        Stage("number", _number, lambda work: editing_cost(work, plan.source, request)),
        *mapping.kept_if_any(plan.job),
        write.OUTPUTS,
        score.SCORE,
        stability.COPY,
    ]


def _number(plan: Plan, parts: Parts) -> None:
    """Repeat the run's own edits, make those that are asked for, and store them all."""
    source = plan.source
    editor = Editor.after(parts, source, source.edit_list)
    editor.carry_out(Request(**plan.options))
    parts.edits = Edits(steps=editor.edits, unedited=source.unedited) if editor.edits else None
    parts.numbered = editor.finish()
