"""The pictures that every run has: sizes, profiles and the map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter
from threadpoolctl import threadpool_limits

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.results.report.canvas import FAINT, axes, name_ticks
from swarmcluster.flows.results.report.colours import NOISE
from swarmcluster.flows.results.report.findings import FEW_CLUSTERS, Findings
from swarmcluster.flows.results.wording import clip, percent

_SMALL_MAP, _PAGE = (6.2, 4.6), 10.6  # inches
_LONGEST_TITLE = 44
_UNEVEN = 200  # a bar so much shorter than the longest could not be seen on a linear scale
_PROFILE_COLUMNS, _STRONGEST_COLOUR = 11, 2.0  # the latter in standard deviations
_FEWEST_TO_EMBED, _PERPLEXITY, _EMBEDDING_STEPS = 30, 30, 400


def sizes(found: Findings) -> Figure:
    """A bar for each cluster, largest first."""
    shown, unit = found.clusters, f"{found.noun.capitalize()}s"
    if len(shown) <= FEW_CLUSTERS:
        figure, ax = axes(_PAGE, 0.8 + 0.26 * max(len(shown), 4))
        rows, colours = [c.rows for c in shown], [c.colour for c in shown]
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
        ax.set(xlabel="Clusters, largest first", ylabel=unit + " (logarithmic)" * int(uneven))
        ax.set(yscale="log" if uneven else "linear", xlim=(0.5, len(ranked) + 0.5))
        counted = ax.yaxis
        counted.set_minor_formatter(NullFormatter())
    counted.set_major_formatter(EngFormatter(sep=""))
    return figure


def profiles(found: Findings) -> Figure:
    """Means in original units, coloured by how far they lie from the column's overall mean."""
    measures = found.clustered
    assert measures
    shown, columns = found.clusters, measures.distinguishing(_PROFILE_COLUMNS)
    mean, sd = (values[columns] for values in measures.overall)
    means = np.vstack([mean, measures.means[[c.label for c in shown]][:, columns]])
    colour = safe_divide(means - mean, sd) * (sd > 0) / _STRONGEST_COLOUR
    names = [clip(measures.label(j), 36) for j in columns]
    header = 0.35 + 0.04 * max(map(len, names))
    figure, ax = axes(min(4.4 + 1.1 * len(columns), _PAGE), header + 0.27 * len(means))
    cells = np.arange(len(columns) + 1) - 0.5, np.arange(len(means) + 1) - 0.5
    # The ends of the scale are too dark for text.
    tint = colour.clip(-1, 1) * 0.62
    ax.pcolormesh(*cells, tint, cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", linewidth=1)
    for (i, place), value in np.ndenumerate(means):
        text = measures.text(columns[place], value)
        size = min(8.0, 72 / len(text))
        ax.text(place, i, text, ha="center", va="center", size=size, in_layout=False)
    name_ticks(ax.yaxis, ["All clusters", *(c.caption(_LONGEST_TITLE) for c in shown)])
    beside, swatches = ax.get_yaxis_transform(), [c.colour for c in shown]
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
    """A sample in two dimensions, with each cluster's number on it."""
    stored, shown = found.scores["map"], found.clusters
    kept = np.isin(stored["labels"], [-1, *(c.label for c in shown)])
    labels, xy = stored["labels"][kept], _flatten(stored["points"][kept])
    figure, ax = axes(*_SMALL_MAP) if len(shown) <= FEW_CLUSTERS else axes(_PAGE, 7)
    dots = {"s": np.clip(14_000 / len(xy), 5, 30), "linewidths": 0, "rasterized": True}
    if (labels < 0).any():
        ax.scatter(*xy[labels < 0].T, color=NOISE, label="Noise", **dots)
        ax.legend(loc="best")
    for cluster in shown:
        if not len(own := xy[labels == cluster.label]):  # of very many, not all are sampled
            continue
        ax.scatter(*own.T, color=cluster.colour, alpha=0.8, **dots)
        # On a row, since the middle of a ring is not in it; beside it, to hide no small cluster.
        middle = own[np.square(own - np.median(own, axis=0)).sum(axis=1).argmin()]
        box = {"boxstyle": "round,pad=0.18", "fc": "white", "ec": cluster.colour, "alpha": 0.9}
        text, size = str(cluster.number), 9 if len(shown) <= FEW_CLUSTERS else 7.5
        ax.annotate(text, middle, (5, 5), textcoords="offset points", size=size, bbox=box)
    if found.run.space["metric"] == "haversine":
        _as_a_chart_of_the_earth(ax, xy[:, 1], *found.run.space["places"][0])
    elif stored["plain"] and found.clustered:
        ax.set_xlabel(found.clustered.label(0))
        ax.ticklabel_format(useOffset=False)
        if stored["points"].shape[1] == 2:
            ax.set_ylabel(found.clustered.label(1))
        else:
            ax.set_yticks([])
    else:
        ax.set_axis_off()
    return figure


def _as_a_chart_of_the_earth(ax: Axes, latitudes: Array, north: str, east: str) -> None:
    """North is up, and a kilometre east is as long as one north, half way up the map."""
    middle = np.radians((latitudes.min() + latitudes.max()) / 2)
    ax.set(xlabel=clip(east, 40), ylabel=clip(north, 40))
    ax.set_aspect(1 / max(np.cos(middle), 0.1), adjustable="datalim")
    ax.xaxis.set_major_formatter(lambda degrees, _: f"{degrees - 360 * (degrees > 180):.8g}")
    ax.yaxis.set_major_formatter(lambda degrees, _: f"{degrees:.8g}" * int(abs(degrees) <= 90))


def _flatten(points: Array) -> Array:
    """Two coordinates a row. With more, t-SNE keeps each row beside its neighbours."""
    if points.shape[1] == 1:
        return np.column_stack([points, np.random.default_rng(0).random(len(points))])
    distinct, copy_of = np.unique(points, axis=0, return_inverse=True)
    if points.shape[1] == 2 or len(distinct) < _FEWEST_TO_EMBED:
        return points[:, :2]
    from sklearn.manifold import TSNE

    tsne = TSNE(
        perplexity=min(_PERPLEXITY, len(distinct) / 4),
        max_iter=_EMBEDDING_STEPS,
        angle=0.8,
        random_state=0,
    )
    with threadpool_limits(1):  # the same picture on any machine
        return np.asarray(tsne.fit_transform(distinct / distinct.std())[copy_of.ravel()])
