"""The commands. Each imports what it needs only when it runs, so that `--help` is instant."""

import ast
import json
import os
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from swarmcluster.cli import curation, results
from swarmcluster.cli import options as flags
from swarmcluster.cli.terminal import terminal
from swarmcluster.flows.runtime.notices import log, printable
from swarmcluster.flows.verbs.table import VERBS, Verb
from swarmcluster.storage.errors import InputError

if TYPE_CHECKING:
    from swarmcluster.flows.job import Job
    from swarmcluster.flows.run import Run

app = typer.Typer(
    help="Cluster tables, embeddings and documents, from a laptop to a cluster.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # drawing panels would triple the time of --help
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def demo(
    output: flags.Output = "demo.zarr",
    overwrite: flags.Overwrite = None,
    as_json: flags.Json = False,
) -> None:
    """Run the whole pipeline on handwritten digits, and write its report."""
    with terminal():
        from swarmcluster.cli.demo import demo_job

        with demo_job(output, overwrite=bool(overwrite)) as job:
            done = _run_directly_or_as_flow(job)
        page = results.report_beside(done)
        done.report(page)
    _show(done, as_json)
    print(f"Report: {printable(page)}", file=sys.stderr if as_json else sys.stdout)


@app.command()
def run(
    inputs: flags.Inputs = None,
    output: flags.Output = None,
    job_file: flags.JobFile = None,
    method: flags.Method = None,
    k: flags.K = None,
    metric: flags.Metric = None,
    seed: flags.Seed = None,
    set: flags.Set = None,
    previous: flags.Previous = None,
    map: flags.Map = None,
    id: flags.Id = None,
    columns: flags.Columns = None,
    exclude: flags.Exclude = None,
    describe: flags.Describe = None,
    kinds: flags.Kinds = None,
    text: flags.Text = None,
    stop_words: flags.StopWords = None,
    embed: flags.Embed = None,
    prompt: flags.Prompt = None,
    weight: flags.Weight = None,
    truth: flags.Truth = None,
    per: flags.Per = None,
    time: flags.Time = None,
    window: flags.Window = None,
    join: flags.Join = None,
    impute: flags.Impute = None,
    transform: flags.Transform = None,
    cofactor: flags.Cofactor = None,
    scale: flags.Scale = None,
    components: flags.Components = None,
    delimiter: flags.Delimiter = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    sheet: flags.Sheet = None,
    compensate: flags.Compensate = None,
    scheduler: flags.Scheduler = None,
    workers: flags.Workers = None,
    memory_limit: flags.MemoryLimit = None,
    wait_for_workers: flags.WaitForWorkers = None,
    overwrite: flags.Overwrite = None,
    dry_run: flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Cluster files. The same command again continues where it stopped."""
    _run_job(**locals())


@app.command()
def predict(
    model: flags.Stored,
    inputs: flags.Inputs = None,
    output: flags.Output = None,
    id: flags.Id = None,
    truth: flags.Truth = None,
    time: flags.Time = None,
    join: flags.Join = None,
    delimiter: flags.Delimiter = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    header: flags.Header = None,
    skip_rows: flags.SkipRows = None,
    sheet: flags.Sheet = None,
    compensate: flags.Compensate = None,
    scheduler: flags.Scheduler = None,
    workers: flags.Workers = None,
    memory_limit: flags.MemoryLimit = None,
    wait_for_workers: flags.WaitForWorkers = None,
    overwrite: flags.Overwrite = None,
    dry_run: flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Give new rows the clusters of a stored run."""
    _run_job(**locals())


def _add_verb(name: str, verb: Verb) -> None:
    """Add the command for a verb that works on a stored run, with the verb's own flags."""

    def command(stored: str, as_json: bool, **given: Any) -> None:
        """Apply the verb to the stored run, and show the new run."""
        with terminal():
            from swarmcluster.flows.run import Run, apply_verb, open_run

            done = Run(apply_verb(name, open_run(stored), **_given(given)))
        _show(done, as_json)

    command.__signature__ = flags.signature_of(verb)  # type: ignore[attr-defined]
    command.__annotations__ = {}  # Typer would take these before the signature's
    app.command(name, help=verb.help)(command)


for _name, _verb in VERBS.items():
    if _verb.help:
        _add_verb(_name, _verb)


for _command in (*results.COMMANDS, *curation.COMMANDS):
    app.command()(_command)


@app.command()
def serve(
    job_files: Annotated[list[str], typer.Argument(metavar="JOB.toml...", help="Jobs with cron.")],
) -> None:
    """Run jobs on their schedules through Prefect, until interrupted."""
    with terminal():
        from swarmcluster.flows.job import Job
        from swarmcluster.flows.serve import serve_jobs

        serve_jobs([Job.from_file(path) for path in job_files])


def _run_job(dry_run: bool, as_json: bool, job_file: str | None = None, **given: Any) -> None:
    """Make a job from flags and a job file, and carry it out or show its budget."""
    with terminal():
        from swarmcluster.flows.job import Job

        settings = _given(given)
        if "set" in settings:
            settings["set"] = dict(map(_parameter, settings["set"]))
        if "kinds" in settings:
            settings["kinds"] = dict(map(_column_kind, settings["kinds"]))
        job = Job.of(**settings) if job_file is None else Job.from_file(job_file, **settings)

        from swarmcluster.flows import dispatch
        from swarmcluster.flows.results import summary

        if dry_run:
            budget = dispatch.dry_run(job)
            figures = json.dumps(summary.budget_as_json(budget), indent=1)
            print(figures if as_json else summary.budget_as_text(budget))
            return
        done = _run_directly_or_as_flow(job)
    _show(done, as_json)


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user has given, without those left at None."""
    return {name: value for name, value in settings.items() if value not in (None, [])}


def _parameter(assignment: str) -> tuple[str, Any]:
    """Parse NAME=VALUE. The value is read as JSON or Python writes it, or else as text."""
    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {assignment!r}.")
    words = {"true": True, "false": False, "none": None, "null": None}
    try:
        return name.strip(), ast.literal_eval(text.strip())
    except (ValueError, SyntaxError):
        return name.strip(), words.get(text.strip().lower(), text.strip())


def _column_kind(assignment: str) -> tuple[str, str]:
    """Split COL=KIND into its two parts. The column's name may hold an equals sign."""
    column, equals, kind = assignment.rpartition("=")
    if not equals:
        raise InputError(f"--kind takes COL=KIND, not {assignment!r}.")
    return column.strip(), kind.strip().lower()


def _run_directly_or_as_flow(job: "Job") -> "Run":
    """Carry a job out, through Prefect only if its API is configured.

    A temporary server would take 15 seconds.
    """
    from swarmcluster.flows.run import open_run, run_job
    from swarmcluster.flows.scheduled.settings import api_url

    # Prefect's own log stays on its server, and an error is reported here once.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    if api_url() is None:
        return run_job(job)
    from swarmcluster.flows.serve import run_as_flow

    return open_run(run_as_flow(job))


def _show(done: "Run", as_json: bool) -> None:
    """Print a run's notices and its summary."""
    with terminal():
        from swarmcluster.flows.results import summary
        from swarmcluster.storage.files import to_json

        for notice in done.notices:
            log.warning("%s", notice)
        print(to_json(summary.run_as_json(done)) if as_json else summary.run_as_text(done))
