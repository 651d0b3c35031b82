"""Standard error while a command runs: progress, notices, and one message if it fails."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.flows.resources.notices import log, printable, watched_by
from swarmcluster.storage.errors import InputError, StoreError

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130
_LINE_EVERY = 5.0  # seconds between lines of progress in a log file


@contextmanager
def terminal() -> Iterator[None]:
    """Show what happens inside, and turn the errors that are meant for users into an exit code."""
    display = _Bars() if sys.stderr.isatty() else _Lines()
    log.addHandler(display)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        try:
            with watched_by(display.show):
                yield
        finally:
            display.finish()
            log.removeHandler(display)
    except (InputError, DataError, StoreError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(FAILED if isinstance(error, StoreError) else BAD_INPUT) from None
    except KeyboardInterrupt:
        print("Interrupted. The same command will continue from here.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


class _Lines(logging.Handler):
    """For a pipe or a file: a line now and then, so a quick run writes none."""

    def __init__(self) -> None:
        super().__init__()
        self._due: float | None = None

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr, flush=True)

    def show(self, stage: str, doing: str, done: int, total: int) -> None:
        now = time.monotonic()
        if self._due is not None and now >= self._due:
            print(f"{stage}: {doing} {done:,}/{total:,}", file=sys.stderr, flush=True)
        if self._due is None or now >= self._due:
            self._due = now + _LINE_EVERY

    def finish(self) -> None:
        """Lines need no clearing."""


class _Bars(_Lines):
    """For a terminal: one bar a stage, cleared at the end."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self._progress = progress.Progress(
            progress.TextColumn("{task.description:8}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.fields[doing]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        self._bars: dict[str, Any] = {}

    def show(self, stage: str, doing: str, done: int, total: int) -> None:
        if stage not in self._bars:
            self._progress.start()
            for bar in self._bars.values():
                self._progress.update(bar, completed=1, total=1, doing="done")
            self._bars[stage] = self._progress.add_task(stage, doing="")
        self._progress.update(
            self._bars[stage], completed=done, total=total, doing=printable(doing)
        )

    def finish(self) -> None:
        if self._bars:
            self._progress.stop()
