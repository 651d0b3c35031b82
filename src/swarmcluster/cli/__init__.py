"""The command line. Results go to standard output, progress and notices to standard error."""

import gc

from swarmcluster.cli.commands import app
from swarmcluster.cli.terminal import checked_output

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def main() -> None:
    """Run the command that the arguments name."""
    # The libraries make a great many objects that last to the end. Searching them for garbage
    # again and again while they load, and once more on exit, is a good part of a small run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with checked_output():
            app(prog_name="swarmcluster")
    finally:
        gc.freeze()
