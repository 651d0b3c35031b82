"""The commands that write out or show a stored run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from swarmcluster.cli import options as flags
from swarmcluster.cli.comparison import compare
from swarmcluster.cli.terminal import terminal
from swarmcluster.flows.runtime.notices import printable

if TYPE_CHECKING:
    from swarmcluster.flows.run import Run


def export(
    stored: flags.Stored,
    file: Annotated[str, typer.Argument(help=".csv, .parquet, .h5ad, or - to print CSV.")],
    columns: Annotated[
        str, typer.Option(metavar="A,B", help="Input columns to carry along; * for all.")
    ] = "",
    long: Annotated[bool, typer.Option("--long", help="One line for each membership.")] = False,
    profiles: Annotated[
        bool, typer.Option("--profiles", help="The clusters' profiles instead of the rows.")
    ] = False,
    vectors: Annotated[
        bool, typer.Option("--vectors", help="The rows as they were clustered, with their IDs.")
    ] = False,
    no_score: Annotated[
        bool, typer.Option("--no-outlier-score", help="Leave that column out, which is quicker.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a file that is no earlier export.")
    ] = False,
    scheduler: flags.Scheduler = None,
    workers: flags.Workers = None,
    memory_limit: flags.MemoryLimit = None,
    wait_for_workers: flags.WaitForWorkers = None,
    scratch: flags.Scratch = None,
) -> None:
    """Write each row's cluster, in input order."""
    with terminal():
        from swarmcluster.flows.run import open_run

        names = [name.strip() for name in columns.split(",") if name.strip()]
        open_run(stored).export(
            file,
            columns=names,
            long=long,
            profiles=profiles,
            vectors=vectors,
            outlier_score=not no_score,
            overwrite=overwrite,
            scheduler=scheduler,
            workers=workers,
            memory_limit=memory_limit,
            wait_for_workers=wait_for_workers,
            scratch=scratch,
        )


def report(
    stored: flags.Stored,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="FILE.html", help="Default: beside the run."),
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None,
) -> None:
    """Write one HTML file that shows a run and works offline."""
    with terminal():
        from swarmcluster.flows.run import open_run

        opened = open_run(stored)
        page = output or report_beside(opened)
        opened.report(page, title=title)
    print(printable(page))


def explore(
    stored: flags.Stored,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="FILE.html", help="Default: beside the run."),
    ] = None,
) -> None:
    """Write a map of the rows to zoom, search and select: one HTML file that works offline."""
    with terminal():
        from swarmcluster.flows.run import open_run

        opened = open_run(stored)
        page = output or f"{opened.url.removesuffix('.zarr')}.explorer.html"
        opened.explore(page)
    print(printable(page))


def report_beside(done: "Run") -> str:
    """The default place for a run's report."""
    return f"{done.url.removesuffix('.zarr')}.html"


COMMANDS: tuple[Callable[..., None], ...] = (export, report, explore, compare)
