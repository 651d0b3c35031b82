"""The verb predict: give new rows the clusters of a stored run."""

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.tasks import active_client
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.embedder.model import check_available
from swarmcluster.flows.job import COLUMN_SETTINGS, Job, PrepareOptions
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.fit_transform import Fitted
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.previous.carry_over import share_ids
from swarmcluster.flows.previous.id_join import look_up_cost
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.record.permissions import files_at
from swarmcluster.flows.runtime.notices import log
from swarmcluster.flows.runtime.workload import Workload, in_turn
from swarmcluster.flows.stages import (
    embed,
    ingest,
    label,
    mapping,
    monitor,
    number,
    prepare,
    reuse,
    score,
    stability,
    write,
)
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.storage import files, temporary
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import READING_OPTIONS
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.readers.locations import fingerprint
from swarmcluster.storage.store.runs import DATED, open_generation
from swarmcluster.storage.table.layout import Layout

_SETTINGS_OF_THE_MODEL = {
    *("method", "k", "metric", "seed", "set", "per", "window", "map"),
    *COLUMN_SETTINGS,
    *PrepareOptions.model_fields,
}


def plan(job: Job, model: str) -> Plan:
    """Plan to apply the run at `model` to a job's input, with that run's settings."""
    fitted = Parts(open_generation(model)).fitted
    folder, _, name = model.rpartition("/")
    series = folder if DATED.fullmatch(name) else model
    if files.is_same(job.output, fitted.url) or (job.cron and files.is_same(job.output, series)):
        raise InputError(
            "A prediction needs its model, and cannot replace it. Name another output."
        )
    for name in sorted(_SETTINGS_OF_THE_MODEL | {"previous"}):
        if getattr(job, name) != Job.model_fields[name].get_default(call_default_factory=True):
            raise InputError(f"A prediction takes its settings from the model. Leave out {name}.")
    job = job.model_copy(update={n: getattr(fitted.job, n) for n in _SETTINGS_OF_THE_MODEL})
    job = _read_as(fitted.job, job)
    if job.time and not job.per:
        raise InputError("--time is for a log of events, and the model was fitted without --per.")
    like = Layout.from_json(fitted.transform["layout"])
    needs_join = {*like.joined} & {feature.name for feature in like.features}
    if needs_join and job.join is None and any(files_at([str(fitted.job.join)])):
        job = job.model_copy(update={"join": fitted.job.join})
    if fitted.embedder is not None:
        check_available(fitted.embedder)
    return Plan(
        "predict",
        job,
        fingerprint(job.locations),
        _rules(job, like),
        model=fitted.generation,
        embedder=fitted.embedder,
        fits=False,
        fitted_rows=False,
        n_clusters=len(fitted.numbering["numbers"]),
        # A prediction that outlasts its model must hold it.
        refers_to_model=not temporary.folder_of(fitted.url)
        or bool(temporary.folder_of(job.output)),
    )


def stages(plan: Plan) -> list[Stage]:
    """The stages of a prediction."""
    scheduler = plan.job.scheduler
    runs_here = scheduler in ("threads", "processes") or not (scheduler or active_client())
    if not plan.refers_to_model:
        reusing = reuse.COPY
    elif runs_here:
        reusing = Stage("reuse", _refer)
    else:
        reusing = Stage("reuse", _refer_and_copy, reuse.cost)
    return [
        ingest.READ,
        *([embed.ALL] if plan.embedder else []),
        Stage("prepare", _prepare, prepare.cost),
        Stage("choose", _choose),
        reusing,
        label.NEW_ROWS,
        Stage("number", _number, _numbering_cost),
        *mapping.kept_if_any(plan.job),
        write.OUTPUTS,
        score.SCORE,
        stability.COPY,
        monitor.MONITOR,
    ]


def _read_as(fit: Job, job: Job) -> Job:
    """The job with the fit's reading options, where it gives none of its own."""
    unset = [name for name in READING_OPTIONS if getattr(job, name) is None]
    taken = {name: value for name in unset if (value := getattr(fit, name)) is not None}
    if taken:
        shown = ", ".join(f"{name} = {value!r}" for name, value in taken.items())
        log.info("Files are read as the model's were, with %s.", shown)
    return job.model_copy(update=taken)


def _rules(job: Job, like: Layout) -> ColumnRules:
    """Read the model's columns, and exclude what it excluded, unless that now has a role."""
    # Version 0.1.0 could take an excluded column for the ID or the text.
    in_use = [*filter(None, [job.id, job.truth])]
    exclude = [
        name
        for name in job.exclude
        if name not in (like.id, *like.texts) and not is_excluded(name, in_use)
    ]
    return ColumnRules(job.model_copy(update={"exclude": exclude, "weight": None}), like)


def _prepare(plan: Plan, parts: Parts) -> None:
    """Prepare the rows by the model's transform."""
    transform = load_transform(plan.source.transform)
    parts.preparation = prepare.apply_known(parts, Fitted(transform))


def _choose(plan: Plan, parts: Parts) -> None:
    """Store the model's `choice`, without the clusters' shapes, which come from training rows."""
    parts.choice = plan.source.choice | {"settled": None}


def _number(plan: Plan, parts: Parts) -> None:
    """Take the model's numbers, names and edits, and look the rows' IDs up in its run."""
    number.COPY.run(plan, parts)
    numbered = parts.numbered
    share_ids(plan.source, parts, numbered["outputs"]["labels"], len(numbered["numbers"]))


def _numbering_cost(work: Workload) -> Cost:
    """Estimate the bytes for the edits, and for any IDs, of which the model's are read here."""
    editing = number.COPY.cost(work)
    model = work.plan.source.table
    if model.ids is None:
        return editing
    joining = look_up_cost(work.n_rows, model.n_rows)
    return in_turn(editing, joining._replace(task=work.beyond_block(joining.task)))


def _refer(plan: Plan, parts: Parts) -> None:
    """Store what results need of the model. The model itself is read where it is."""
    parts.model_summary = plan.source.summarise_model()
    parts.cost = plan.source.cost


def _refer_and_copy(plan: Plan, parts: Parts) -> None:
    """Also keep a copy of the model until the run is published, for workers on other machines.

    They are only sure to reach the output.
    """
    _refer(plan, parts)
    reuse.COPY.run(plan, parts)
