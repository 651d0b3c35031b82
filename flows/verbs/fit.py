"""The verb fit: cluster an input from nothing."""

from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.embedder.model import Embedder, embedder_for_refit
from swarmcluster.flows.job import Job
from swarmcluster.flows.methods import AUTO
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.stages import (
    choose,
    embed,
    fit,
    ingest,
    label,
    mapping,
    number,
    prepare,
    score,
    stability,
    write,
)
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.locations import fingerprint
from swarmcluster.storage.readers.names import find_spelling


def plan(job: Job, earlier: Embedder | None = None) -> Plan:
    """Check a job's parameters, and find its input and embedder, which may be an `earlier` one."""
    job.check_params()
    _check_log_settings(job)
    inputs, embedder = fingerprint(job.locations), None
    if job.embed is not None:
        if job.columns is not None:
            raise InputError(
                "--embed clusters the text, and --columns other columns. Leave one out."
            )
        embedder = embedder_for_refit(earlier, job.embed, job.prompt)
    elif job.prompt is not None:
        raise InputError("--prompt goes before each text that is embedded, so it needs --embed.")
    return Plan("fit", job, inputs, ColumnRules(job), embedder=embedder)


def _check_log_settings(job: Job) -> None:
    """Refuse settings that need `--per` and lack it, or that do not go with it."""
    if job.per is None:
        if job.time or job.window:
            flag = "--time" if job.time else "--window"
            raise InputError(f"{flag} is for a log of events. Name its entities with --per.")
    elif job.text is not None:
        raise InputError("--per adds up numbers and categories, and no text. Leave out --text.")
    elif job.id is not None and not find_spelling(job.id, [job.per]):
        raise InputError(f"With --per, the rows' ID is {job.per!r}. Leave out --id.")


def stages(plan: Plan) -> list[Stage]:
    """The stages of a fit."""
    return [
        ingest.READ,
        *([embed.ALL] if plan.embedder else []),
        prepare.FIT,
        choose.BY_THE_ROWS if plan.job.method == AUTO else choose.AS_GIVEN,
        *fit.graph_if_any(plan.job),
        fit.FIT,
        label.FITTED_ROWS,
        number.ANEW,
        *mapping.drawn_if_asked(plan.job),
        write.OUTPUTS,
        score.SCORE,
        stability.MEASURE,
    ]
