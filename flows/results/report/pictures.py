"""List a run's pictures by name, and draw them. Matplotlib is loaded only when it is needed."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from swarmcluster.flows.job import suggestion
from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Picture(NamedTuple):
    """A plot that is not yet drawn: its title, its caption, and the function that draws it."""

    title: str
    caption: str
    make: Callable[[], "Figure"]

    def draw(self, *, titled: bool) -> "Figure":
        """Draw the plot as a Figure in the report's style, with its title if `titled`."""
        from swarmcluster.flows.results.report.canvas import styled

        with styled():
            figure = self.make()
            if titled:
                figure.suptitle(self.title, x=0.01, ha="left", weight="bold")
        return figure


def plot(run: StoredRun, name: str) -> "Figure":
    """Draw one of a run's pictures by name: "sizes", "map", "profiles", or the method's own."""
    known = pictures(Findings(run))
    if name not in known:
        raise InputError(f"This run has no plot {name!r}. {suggestion(name, known)}")
    return known[name].draw(titled=True)


def plots(run: StoredRun) -> dict[str, "Figure"]:
    """Draw all of a run's pictures, and return the matplotlib Figures by name."""
    return {name: picture.draw(titled=True) for name, picture in pictures(Findings(run)).items()}


def pictures(found: Findings) -> dict[str, Picture]:
    """List a run's pictures by name, without drawing them.

    They are the sizes and the map, any profiles and topic tree, and the method's own charts, which
    are named after their titles.
    """
    from swarmcluster.flows.results.report import cluster_plots, method_plots

    known = {
        "sizes": Picture("Sizes", "", partial(cluster_plots.sizes, found)),
        "map": Picture("Map", _map_caption(found), partial(cluster_plots.cluster_map, found)),
    }
    if found.clustered and found.clusters:
        known["profiles"] = Picture(
            "Averages side by side",
            "Each cluster's mean in the columns that tell the clusters apart best, in the input's "
            "own units. Red is above the overall mean, blue below.",
            partial(cluster_plots.profiles, found),
        )
    if found.topic_tree:
        known["topic_tree"] = Picture(
            "Topic tree",
            "Related clusters join into broader topics, with the number of documents in brackets. "
            "A topic that belongs under two broader ones appears under both.",
            partial(method_plots.topic_tree, found),
        )
    for chart in found.run.estimator.charts() if found.run.has_model else []:
        if len(chart.x) and chart.series:
            name = "_".join(re.findall(r"\w+", chart.title.lower().replace("'", "")))
            draw = partial(method_plots.chart, chart, found.colour_of_model_label)
            known[name] = Picture(chart.title, chart.caption, draw)
    return known


def _map_caption(found: Findings) -> str:
    """Write the caption that says how to read the map of the clusters."""
    stored = found.scores["map"]
    text = f"Each dot is a {found.noun}"
    if len(stored["labels"]) < found.n_kept:
        text += " from a sample, in which small clusters get more than their share"
    if stored["points"].shape[1] == 1:
        return f"{text}. There is one column, so the dots are spread upward at random."
    if stored["plain"] or len(found.run.space["offset"]) == 2:
        return f"{text}."
    return f"{text}. Dots that lie close are alike; the widths of gaps and groups mean little."
