"""The command that compares a stored run's clusters between groups."""

from typing import Annotated

from typer import Argument, Option

from swarmcluster.cli import options as flags
from swarmcluster.cli.terminal import terminal

_Text = str | None


def compare(
    stored: flags.Stored,
    by: Annotated[str, Argument(metavar="COL", help="A category, a date, or source for the file.")],
    unit: Annotated[
        _Text, Option(metavar="COL", help="What was sampled, such as a donor or source.")
    ] = None,
    pair: Annotated[
        _Text, Option(metavar="COL", help="What matches units of different groups.")
    ] = None,
    period: Annotated[
        _Text, Option(metavar="NAME", help="day, week, month, quarter or year.")
    ] = None,
    columns: Annotated[
        _Text, Option(metavar="A,B", help="Compare their medians. Default: any markers.")
    ] = None,
    output: Annotated[
        _Text,
        Option("-o", "--output", metavar="FILE", help=".csv, .parquet, or - to print CSV instead."),
    ] = None,
    overwrite: flags.OverwriteFile = False,
    scheduler: flags.Scheduler = None,
    workers: flags.Workers = None,
    memory_limit: flags.MemoryLimit = None,
    wait_for_workers: flags.WaitForWorkers = None,
) -> None:
    """Test how the clusters differ between groups, or over time."""
    with terminal():
        from swarmcluster.flows.results.comparison import comparing, text
        from swarmcluster.flows.run import open_run
        from swarmcluster.storage.export import STANDARD_OUTPUT

        run = open_run(stored)
        names = None if columns is None else [*filter(None, map(str.strip, columns.split(",")))]
        found = comparing.compare(
            run,
            by,
            unit=unit,
            pair=pair,
            period=period,
            columns=names,
            output=output,
            overwrite=overwrite,
            resources={
                "scheduler": scheduler,
                "workers": workers,
                "memory_limit": memory_limit,
                "wait_for_workers": wait_for_workers,
            },
        )
    if output != STANDARD_OUTPUT:
        print(text.comparison_as_text(found, run.marker_scale))
