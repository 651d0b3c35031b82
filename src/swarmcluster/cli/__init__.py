"""The command line. Results go to standard output, progress and notices to standard error."""

import gc
import warnings

from swarmcluster.cli.commands import app
from swarmcluster.cli.terminal import checked_output
from swarmcluster.flows.runtime.allocator import OBJECTS_BETWEEN_COLLECTIONS


def main() -> None:
    """Run the command that the arguments name."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # Dask says this of a large model, which is sent once a pass. The user can do nothing about it.
    warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
    try:
        with checked_output():
            app(prog_name="swarmcluster")
    finally:
        gc.freeze()
