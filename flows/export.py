"""The public names for writing a run's results to a file."""

from swarmcluster.flows.results.export import export, export_profiles

__all__ = ["export", "export_profiles"]
