"""The commands that curate a stored run's rows."""

import csv
from collections.abc import Callable
from typing import Annotated, Any

import typer

from swarmcluster.cli import options as flags
from swarmcluster.cli.terminal import terminal
from swarmcluster.storage.errors import InputError

_NewRows = Annotated[
    list[str] | None, typer.Argument(metavar="[NEW]...", help="Files of new rows to look for.")
]
_Carried = Annotated[
    str, typer.Option("--columns", metavar="A,B", help="Input columns to carry along; * for all.")
]


def duplicates(
    stored: flags.Stored,
    new: _NewRows = None,
    within: Annotated[
        float | None,
        typer.Option(metavar="X", help="The distance; 1 − cos under cosine. Default: cautious."),
    ] = None,
    columns: _Carried = "",
    output: flags.ResultFile = "-",
    overwrite: flags.OverwriteFile = False,
    id: flags.Id = None,
    scheduler: flags.Scheduler = None,
    workers: flags.Workers = None,
    memory_limit: flags.MemoryLimit = None,
    wait_for_workers: flags.WaitForWorkers = None,
    scratch: flags.Scratch = None,
) -> None:
    """List rows that are nearly the same, or the new rows that a run already has."""
    settings = _settings(**locals())
    with terminal():
        from swarmcluster.flows import searches
        from swarmcluster.flows.run import open_run

        request = searches.Request(open_run(stored), _names(columns), output, overwrite, settings)
        searches.duplicates(request, within, new or None)


def similar(
    stored: flags.Stored,
    new: _NewRows = None,
    ids: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Search for these rows of the run.")
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Search for this text.")
    ] = None,
    n: Annotated[
        int | None, typer.Option("-n", metavar="N", help="Rows for each query. Default: 10.")
    ] = None,
    columns: _Carried = "",
    output: flags.ResultFile = "-",
    overwrite: flags.OverwriteFile = False,
    id: flags.Id = None,
    scheduler: flags.Scheduler = None,
    workers: flags.Workers = None,
    memory_limit: flags.MemoryLimit = None,
    wait_for_workers: flags.WaitForWorkers = None,
    scratch: flags.Scratch = None,
) -> None:
    """List a run's rows that are nearest to some of its own, to new rows or to texts."""
    settings = _settings(**locals())
    with terminal():
        from swarmcluster.flows import new_rows, searches
        from swarmcluster.flows.run import open_run

        if new and text:
            raise InputError("Search for the rows of files or for --text, not for both.")
        run = open_run(stored)
        rows = new_rows.documents(run._parts, text) if text else new or None
        # Quotes, as in CSV, let an ID hold a comma.
        wanted = (
            [one for line in csv.reader(ids, skipinitialspace=True) for one in line]
            if ids
            else None
        )
        request = searches.Request(run, _names(columns), output, overwrite, settings)
        searches.similar(request, rows, wanted, n)


def sample(
    stored: flags.Stored,
    n: Annotated[int, typer.Option("-n", metavar="N", help="How many rows.")],
    strategy: Annotated[
        str, typer.Option(metavar="NAME", help="balanced, typical or diverse.")
    ] = "balanced",
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same rows.")] = 0,
    drop_duplicates: Annotated[
        bool, typer.Option("--drop-duplicates", help="Take at most one of a group of duplicates.")
    ] = False,
    within: Annotated[
        float | None, typer.Option(metavar="X", help="The distance for that. Default: cautious.")
    ] = None,
    drop_outliers: Annotated[
        bool, typer.Option("--drop-outliers", help="Leave out the rows that are far.")
    ] = False,
    columns: _Carried = "",
    output: flags.ResultFile = "-",
    overwrite: flags.OverwriteFile = False,
    scheduler: flags.Scheduler = None,
    workers: flags.Workers = None,
    memory_limit: flags.MemoryLimit = None,
    wait_for_workers: flags.WaitForWorkers = None,
    scratch: flags.Scratch = None,
) -> None:
    """Choose N rows that are balanced over the clusters, typical of them, or diverse."""
    settings: dict[str, Any] = _settings(**locals())
    with terminal():
        from swarmcluster.flows.run import open_run

        open_run(stored).sample(
            n,
            strategy,
            seed=seed,
            drop_duplicates=drop_duplicates,
            within=within,
            drop_outliers=drop_outliers,
            columns=_names(columns),
            output=output,
            overwrite=overwrite,
            **settings,
        )


def _settings(**given: object) -> dict[str, object]:
    """Those of a command's flags that say where it works, and how it reads new rows."""
    names = "id", "scheduler", "workers", "memory_limit", "wait_for_workers", "scratch"
    return {name: given[name] for name in names if given.get(name) is not None}


def _names(columns: str) -> list[str]:
    """Split the value of --columns."""
    return [name.strip() for name in columns.split(",") if name.strip()]


COMMANDS: tuple[Callable[..., None], ...] = (duplicates, similar, sample)
