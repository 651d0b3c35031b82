"""The pictures that every run has: sizes, profiles and the map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.tasks import in_this_thread
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.layout import layout
from swarmcluster.flows.results.report.canvas import FAINT, axes, name_ticks
from swarmcluster.flows.results.report.colours import NOISE
from swarmcluster.flows.results.report.findings import FEW_CLUSTERS, Findings
from swarmcluster.flows.results.wording import clip, percent

_SMALL_MAP = (6.2, 4.6)  # inches
_PAGE = 10.6  # its width in inches
_LONGEST_TITLE = 44
_UNEVEN = 200  # a bar so much shorter than the longest could not be seen on a linear scale
_PROFILE_COLUMNS = 11
_STRONGEST_COLOUR = 2.0  # standard deviations


def sizes(found: Findings) -> Figure:
    """Draw the clusters' sizes, largest first: a bar each, or one curve if they are many."""
    shown = found.clusters
    unit = f"{found.noun.capitalize()}s"
    if len(shown) <= FEW_CLUSTERS:
        figure, ax = axes(_PAGE, 0.8 + 0.26 * max(len(shown), 4))
        rows = [c.rows for c in shown]
        colours = [c.colour for c in shown]
        bars = ax.barh(range(len(shown)), rows, 0.72, color=colours)
        ax.bar_label(bars, [f"{c.rows:,} ({percent(c.share)})" for c in shown], padding=4, size=8)
        name_ticks(ax.yaxis, [c.caption(_LONGEST_TITLE) for c in shown])
        ax.set(xlim=(0, 1.38 * max(rows, default=1)), ylim=(max(len(shown), 4) - 0.4, -0.6))
        ax.set_xlabel(unit)
        counted: Axis = ax.xaxis
        counted.set_major_locator(MaxNLocator(5, integer=True))
    else:
        figure, ax = axes(_PAGE, 2.4)
        ranked = np.sort(found.scores["sizes"])[::-1][: found.metrics["n_clusters"]]
        uneven = ranked[0] > _UNEVEN * ranked[-1]
        # At most 1,000 steps, so that the drawing stays small for any number of clusters.
        edges = np.unique(np.linspace(0, len(ranked), 1000).astype(int))
        ax.stairs(ranked[edges[:-1]], edges + 0.5, fill=True, color=FAINT, baseline=0.5)
        ax.set(xlabel="Clusters, largest first", ylabel=f"{unit} (logarithmic)" if uneven else unit)
        ax.set(yscale="log" if uneven else "linear", xlim=(0.5, len(ranked) + 0.5))
        counted = ax.yaxis
        counted.set_minor_formatter(NullFormatter())
    counted.set_major_formatter(EngFormatter(sep=""))
    return figure


def profiles(found: Findings) -> Figure:
    """Draw a heat map of each cluster's means in the columns that tell the clusters apart best.

    Each mean is printed in the input's units, and coloured by its distance from the overall mean.
    """
    stats = found.clustered
    assert stats
    shown = found.clusters
    columns = stats.distinguishing(_PROFILE_COLUMNS)
    mean, sd = (values[columns] for values in stats.overall)
    means = np.vstack([mean, stats.means[[c.label for c in shown]][:, columns]])
    gaps = stats.around(stats.means[[c.label for c in shown]] - stats.overall[0])[:, columns]
    colour = safe_divide(np.vstack([np.zeros_like(mean), gaps]), sd) * (sd > 0) / _STRONGEST_COLOUR
    names = [clip(stats.label(j), 36) for j in columns]
    header = 0.35 + 0.04 * max(map(len, names))
    figure, ax = axes(min(4.4 + 1.1 * len(columns), _PAGE), header + 0.27 * len(means))
    cells = np.arange(len(columns) + 1) - 0.5, np.arange(len(means) + 1) - 0.5
    # The ends of the scale are too dark for text.
    tint = colour.clip(-1, 1) * 0.62
    ax.pcolormesh(*cells, tint, cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", linewidth=1)
    for (i, place), value in np.ndenumerate(means):
        text = stats.text(columns[place], value)
        size = min(8.0, 72 / len(text))
        ax.text(place, i, text, ha="center", va="center", size=size, in_layout=False)
    name_ticks(ax.yaxis, ["All clusters", *(c.caption(_LONGEST_TITLE) for c in shown)])
    beside = ax.get_yaxis_transform()
    swatches = [c.colour for c in shown]
    at = np.full(len(shown), -0.012), np.arange(1, len(means))
    ax.scatter(*at, 36, swatches, transform=beside, clip_on=False, in_layout=False)
    ax.tick_params(axis="y", pad=14)
    ax.xaxis.tick_top()
    name_ticks(ax.xaxis, names, rotation=30, ha="left", rotation_mode="anchor")
    if len(shown) > FEW_CLUSTERS:  # so tall that the heading is repeated at the foot
        foot = ax.secondary_xaxis("bottom")
        name_ticks(foot.xaxis, names, rotation=30, ha="right", rotation_mode="anchor")
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    return figure


def cluster_map(found: Findings) -> Figure:
    """Draw a sample of the rows as a 2-D scatter plot, coloured and numbered by cluster."""
    stored = found.scores["map"]
    shown = found.clusters
    kept = np.isin(stored["labels"], [-1, *(c.label for c in shown)])
    labels = stored["labels"][kept]
    xy = _map_coordinates(stored["points"][kept])
    figure, ax = axes(*_SMALL_MAP) if len(shown) <= FEW_CLUSTERS else axes(_PAGE, 7)
    dots = {"s": np.clip(14_000 / len(xy), 5, 30), "linewidths": 0, "rasterized": True}
    if (labels < 0).any():
        ax.scatter(*xy[labels < 0].T, color=NOISE, label="Noise", **dots)
        ax.legend(loc="best")
    for cluster in shown:
        own = xy[labels == cluster.label]
        if not len(own):  # of very many, not all are sampled
            continue
        ax.scatter(*own.T, color=cluster.colour, alpha=0.8, **dots)
        # On a row, since the middle of a ring is not in it; beside it, to hide no small cluster.
        middle = own[np.square(own - np.median(own, axis=0)).sum(axis=1).argmin()]
        box = {"boxstyle": "round,pad=0.18", "fc": "white", "ec": cluster.colour, "alpha": 0.9}
        text = str(cluster.number)
        size = 9 if len(shown) <= FEW_CLUSTERS else 7.5
        ax.annotate(text, middle, (5, 5), textcoords="offset points", size=size, bbox=box)
    if found.run.space["metric"] == "haversine":
        _set_geographic_axes(ax, xy[:, 1], *found.run.space["places"][0])
    elif (
        stored["plain"]
        and found.clustered
        and len(found.clustered.columns) == stored["points"].shape[1]
    ):
        ax.set_xlabel(found.clustered.label(0))
        ax.ticklabel_format(useOffset=False)
        if stored["points"].shape[1] == 2:
            ax.set_ylabel(found.clustered.label(1))
        else:
            ax.set_yticks([])
    else:
        ax.set_axis_off()
    return figure


def _set_geographic_axes(ax: Axes, latitudes: Array, north: str, east: str) -> None:
    """Set up the axes as a geographic map in degrees, labelled with the columns `north` and `east`.

    North is up. Half way up the map, a kilometre east is drawn as long as one north.
    """
    middle = np.radians((latitudes.min() + latitudes.max()) / 2)
    ax.set(xlabel=clip(east, 40), ylabel=clip(north, 40))
    ax.set_aspect(1 / max(np.cos(middle), 0.1), adjustable="datalim")
    ax.xaxis.set_major_formatter(lambda x, _: f"{x - 360 if x > 180 else x:.8g}")
    ax.yaxis.set_major_formatter(lambda y, _: f"{y:.8g}" if abs(y) <= 90 else "")


def _map_coordinates(points: Array) -> Array:
    """Give each row two coordinates for the map.

    Two columns are kept, one column gets a random height, and more are laid out.
    """
    if points.shape[1] == 1:
        return np.column_stack([points, np.random.default_rng(0).random(len(points))])
    if points.shape[1] == 2:
        return points
    return np.asarray(in_this_thread(layout, points / (np.abs(points).max() or 1)))
