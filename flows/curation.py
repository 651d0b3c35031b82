"""The methods of `Run` that curate its rows. The work is done in `results/curation`."""

from swarmcluster.flows.results.stored_run import StoredRun


class RunCuration(StoredRun):
    """A run as a data set to curate."""
