"""List a run's pictures by name, and draw them. Matplotlib is loaded only when it is needed."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from swarmcluster.flows.columns.category import level_key
from swarmcluster.flows.columns.inference.by_sample import DATE
from swarmcluster.flows.job import suggestion
from swarmcluster.flows.results.comparison.keys import holds_dates
from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.wording import clip
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.readers.names import match_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure


BY = "by_"
_MOST_UNNAMED = 6  # each takes a pass over its column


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

    They are the sizes and the map, any profiles, "by_COLUMN" for described dates and categories,
    any topic tree, and the method's own charts, which are named after their titles.
    """
    from swarmcluster.flows.results.report import cluster_plots, group_plots, method_plots

    known = {
        "sizes": Picture("Sizes", "", partial(cluster_plots.sizes, found)),
        "map": Picture("Map", _map_caption(found), partial(cluster_plots.cluster_map, found)),
    }
    if found.clustered and found.clusters:
        scale = found.clustered.scale
        known["profiles"] = Picture(
            "Medians side by side" if scale else "Averages side by side",
            f"Each cluster's median of the markers that tell the clusters apart best, in "
            f"{scale.units}. Red is above the clusters' average, blue below."
            if scale
            else "Each cluster's mean in the columns that tell the clusters apart best, in the "
            "input's own units. Red is above the overall mean, blue below.",
            partial(cluster_plots.profiles, found),
        )
    if (condition := _condition(found)) and found.run.marker_scale and found.clusters:
        known[f"{BY}{condition}_markers"] = Picture(
            f"Markers by {clip(condition)}",
            f"The change of each cluster's median, in {found.run.marker_scale.units} and "
            "averaged over the files, for the markers that change most.",
            partial(group_plots.marker_shifts, found, condition),
        )
    for name, is_date in _grouping_columns(found).items():
        known[f"{BY}{name}"] = Picture(
            f"Shares by {clip(name)}",
            f"Each column divides its {found.noun}s among the clusters, and has their number at "
            "its foot. Red is more than the cluster's usual share, blue less.",
            partial(group_plots.shares_by, found, name, is_date=is_date),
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


def _grouping_columns(found: Findings) -> dict[str, bool]:
    """The dates and categories that get a chart, and whether each is a date.

    They are all that `--describe` names, and then the first few others that were not clustered.
    """
    table = found.run.table
    named = list(match_names(found.run.job.describe, table.schema.names).values())
    dates = [name for name in table.schema.names if table.layout.left_out.get(name) == DATE]
    columns = {name: True for name in [*named, *dates] if holds_dates(table, name)}
    if stats := found.described:
        for name, span in stats.spans.items():
            kind = stats.columns[span.start].kind
            if (kind == "flag" and name in named) or (kind == "category" and len(span) > 1):
                columns.setdefault(name, False)
    others = [name for name in columns if name not in named]
    shown = [*(name for name in named if name in columns), *others[:_MOST_UNNAMED]]
    return {name: columns[name] for name in shown} if found.clusters[1:] else {}


def _condition(found: Findings) -> str | None:
    """The first column of a cytometry study's sample sheet that has two values, if any."""
    layout, stats = found.run.table.layout, found.described
    if stats is None or not layout.is_cytometry:
        return None
    sheet = (name for name in layout.joined if name in layout.levelled and name in stats.spans)
    levels = found.run.table.levels
    return next((name for name in sheet if len({*map(level_key, levels(name))}) == 2), None)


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
