"""A run, explained: as one HTML file, as matplotlib figures, and as a summary in a notebook."""

from swarmcluster.flows.results.report.page import summary_html, write_report
from swarmcluster.flows.results.report.pictures import plot, plots

__all__ = ["plot", "plots", "summary_html", "write_report"]
