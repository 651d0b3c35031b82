"""Standard error while a command runs: progress, notices, and one message if it fails."""

import errno
import io
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.progress import Progress, watched_by
from swarmcluster.flows.runtime.notices import log, printable
from swarmcluster.storage.errors import InputError, StoreError

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF, errno.EPIPE)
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


@contextmanager
def checked_output() -> Iterator[None]:
    """Wrap a whole command, so that a full disk or a closed standard output gives one message."""
    if sys.stdout is None:  # it was closed
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        # Python would try again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno != errno.EPIPE:  # a reader such as `head` has had enough
            what = printable(str(error.filename or "the output"))
            print(f"Error: Cannot write {what}: {error.strerror}", file=sys.stderr)
        sys.exit(FAILED)


class _Lines(logging.Handler):
    """Shows notices and progress in a pipe or a file: a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._due: float | None = None

    def emit(self, record: logging.LogRecord) -> None:
        """Print a notice."""
        print(printable(record.getMessage()), file=sys.stderr, flush=True)

    def show(self, progress: Progress) -> None:
        """Print a line of progress, unless the last one was recent."""
        stage, step, done, total = progress
        now = time.monotonic()
        if self._due is not None and now >= self._due:
            print(f"{stage}: {step} {done:,}/{total:,}", file=sys.stderr, flush=True)
        if self._due is None or now >= self._due:
            self._due = now + _LINE_EVERY

    def finish(self) -> None:
        """End the display. Lines need no clearing."""


class _Bars(_Lines):
    """Shows notices and progress in a terminal: one bar a stage, cleared at the end."""

    def __init__(self) -> None:
        from rich import progress as bars
        from rich.console import Console

        super().__init__()
        self._progress = bars.Progress(
            bars.TextColumn("{task.description:8}"),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.fields[step]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        self._bars: dict[str, Any] = {}

    def show(self, progress: Progress) -> None:
        """Move a stage's bar on. A new stage gets a new bar, and fills the earlier ones."""
        stage, step, done, total = progress
        if stage not in self._bars:
            self._progress.start()
            for bar in self._bars.values():
                self._progress.update(bar, completed=1, total=1, step="done")
            self._bars[stage] = self._progress.add_task(stage, step="")
        self._progress.update(self._bars[stage], completed=done, total=total, step=printable(step))

    def finish(self) -> None:
        """Clear the bars."""
        if self._bars:
            self._progress.stop()
