"""The command line. Results go to standard output, progress and notices to standard error."""

from swarmcluster.cli.commands import app


def main() -> None:
    """Run the command that the arguments name."""
    app(prog_name="swarmcluster")
