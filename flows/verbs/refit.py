"""The verb refit: fit today's input so that it continues a previous run's clusters."""

from dataclasses import replace
from functools import partial

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.auto import new_choice
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.edits.editor import Editor, editing_cost
from swarmcluster.flows.edits.repeat import carry_names, repeat_edits
from swarmcluster.flows.job import LOG_SETTINGS, Job
from swarmcluster.flows.methods import AUTO
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.keep_transform import keep_transform
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.previous.absent import recognise, still_absent
from swarmcluster.flows.previous.carry_levels import carry_levels
from swarmcluster.flows.previous.carry_over import (
    carry_numbers,
    keep_settled,
    share_ids,
    start_warm,
)
from swarmcluster.flows.previous.id_join import join_cost
from swarmcluster.flows.previous.settled import comparing_cost, continue_choice, shapes_of
from swarmcluster.flows.record.declared import Edits
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import Workload, in_turn
from swarmcluster.flows.stages import (
    choose,
    compare,
    embed,
    fit,
    ingest,
    label,
    mapping,
    prepare,
    previous,
    score,
    stability,
    write,
)
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.flows.verbs import fit as first_fit
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.store.runs import open_generation


def plan(job: Job, previous_run: str) -> Plan:
    """Plan a fit that follows the run at `previous_run`, and by default keeps its method."""
    before = Parts(open_generation(previous_run))
    job.check_params()
    # A method that was chosen for words does not suit vectors, nor the other way round.
    if job.method == AUTO and bool(before.job.embed) == bool(job.embed):
        job = job.model_copy(update={"method": before.choice["method"]})
    if job.per is None and job.id is None:  # a log's recipe is part of its run
        unset = [name for name in LOG_SETTINGS if getattr(job, name) is None]
        job = job.model_copy(update={name: getattr(before.job, name) for name in unset})
    if job.map is None:
        job = job.model_copy(update={"map": before.job.map})
    job = job.model_copy(update={"exclude": _still_excluded(before, job)})
    made = first_fit.plan(job, before.embedder if job.embed else None)
    rules = ColumnRules(job, earlier_id=before.table.layout.id, earlier_exclude=before.job.exclude)
    return replace(made, verb="refit", rules=rules, recorded_as="fit", previous=before.generation)


def _still_excluded(before: Parts, job: Job) -> list[str]:
    """What the previous run excluded, unless the job newly asks for it, and the job's own."""
    asked = set(job.named_columns) - set(before.job.named_columns)
    asked.update(filter(None, [job.id, job.truth, *job.text_names]))
    earlier = [name for name in before.job.exclude if not is_excluded(name, asked)]
    return list(dict.fromkeys(earlier + job.exclude))


def stages(plan: Plan) -> list[Stage]:
    """The stages of a refit."""
    is_open = plan.job.method == AUTO
    return [
        ingest.READ,
        *([embed.ONLY_NEW] if plan.embedder else []),
        Stage("prepare", _prepare, prepare.cost),
        previous.LABEL,
        choose.BY_THE_ROWS if is_open else Stage("choose", _choose, comparing_cost),
        *fit.graph_if_any(plan.job),
        Stage("fit", _fit, fit.cost),
        label.FITTED_ROWS,
        Stage("number", _number, _numbering_cost),
        *mapping.drawn_if_asked(plan.job),
        write.OUTPUTS,
        score.SCORE,
        stability.MEASURE,
        compare.COMPARE,
    ]


def _prepare(plan: Plan, parts: Parts) -> None:
    """Prepare the rows by the previous run's transform if it still serves, or else by a new one."""
    if (kept := keep_transform(parts.table, plan.before, plan.job)) is None:
        prepare.FIT.run(plan, parts)
    else:
        parts.preparation = prepare.apply_known(parts, kept) | {"kept": True}


def _choose(plan: Plan, parts: Parts) -> None:
    """Store the job's method as the `choice`, with the previous k if the rows bear that out."""
    parts.choice = continue_choice(new_choice(plan.job.method, plan.job.k), plan.before, parts)


def _fit(plan: Plan, parts: Parts) -> None:
    """Fit from the previous clusters, and keep those that have not changed, if the method can."""
    estimator = fit.chosen_estimator(plan.job, parts)
    if estimator.can_warm_start:
        start_warm(estimator, plan.before, parts)
    fit.fit_estimator(estimator, parts)
    if estimator.keeps_clusters:
        keep_settled(estimator, plan.before, parts, parts.generation.workspace("fit"))
    fit.store_model(estimator, parts)


def _number(plan: Plan, parts: Parts) -> None:
    """Give the clusters the previous run's numbers and names, repeat its edits, and join IDs."""
    before, labels = plan.before, parts.labelled["outputs"]["labels"]
    as_earlier = partial(previous.prepare_as_earlier, plan.job, parts)
    returned = recognise(before, parts, carry_numbers(before, parts, labels), as_earlier)
    numbers = returned.numbers
    next_number = max(before.numbering["next_number"], int(numbers.max()) + 1)
    editor = Editor(parts, before, numbers, next_number)
    repeat_edits(editor, before, returned)
    parts.absent = still_absent(before, parts, numbers, carry_names(editor, before))
    edits = None
    if editor.edits:
        rows = prepared_rows(parts).rows.attach(labels=labels)
        unedited = shapes_of(rows, numbers, parts.generation.workspace("number"))
        edits = Edits(steps=editor.edits, unedited=unedited)
    parts.edits = edits
    parts.numbered = numbered = carry_levels(before, parts, editor.finish())
    share_ids(before, parts, numbered["outputs"]["labels"], len(numbered["numbers"]))


def _numbering_cost(work: Workload) -> Cost:
    """Estimate the bytes for repeating the edits, and then for joining any IDs."""
    before = work.plan.before
    editing = editing_cost(work, before)
    if before.table.ids is None:
        return editing
    joining = join_cost(max(work.n_rows, before.table.n_rows))
    joining = joining._replace(task=work.beyond_block(joining.task))
    if before.numbering["levels"] is None:
        return in_turn(editing, joining)
    # The join for the levels leaves only each row's previous fine cluster on the disk.
    return in_turn(editing, joining._replace(disk=4 * work.n_rows), joining)
