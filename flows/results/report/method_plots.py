"""Draw a method's own charts, and the tree of topics."""

import heapq
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from swarmcluster.clustering.core.descriptions import Chart
from swarmcluster.flows.results.report.canvas import FAINT, GREY, INK, axes
from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.flows.results.wording import clip
from swarmcluster.storage.wording import count

_WIDTH = 10.6  # inches
_HEIGHT = 3.3
_MOST_SHAPES = 2000  # a chart of more points is drawn as pixels, whose size has a bound
_MOST_SERIES = 300
_MOST_NAMED = 8  # series in a legend
_MOST_MARKS = 200
_SEPARATE_BARS = 100  # more are drawn as one filled area
_MOST_BRANCHES = 100
_TREE_KEYWORDS = 7
# For series that are not clusters.
_COLOURS = ("#33507a", "#e0b065", "#6fa8a0", "#9b6a7c", "#b4c6dd", "#5d7052", "#d9a79b")


def chart(given: Chart, colour_of: Callable[[int], str]) -> Figure:
    """Draw a method's chart as lines, bars or stacked areas.

    If its series are named by the estimator's labels, `colour_of` gives their colours.
    """
    figure, ax = axes(_WIDTH, _HEIGHT)
    x = np.array(given.x, float)
    names = [clip(name, 40) for name in given.series]
    values = np.array(list(given.series.values()), float).reshape(len(names), len(x))
    look: dict[str, Any] = {"rasterized": values.size > _MOST_SHAPES}
    drawn: list[Any] = []
    are_clusters = all(name.isdecimal() for name in names)
    colours = [colour_of(int(name)) for name in names] if are_clusters else list(_COLOURS)
    ax.set_prop_cycle(color=colours)
    if given.kind == "stack":
        starts = _layer_groups(values)
        colours = [colours[start % len(colours)] for start in starts]
        layers = np.add.reduceat(values, starts)
        drawn += ax.stackplot(x, layers, colors=colours, linewidth=0, **look)
        ax.margins(x=0)
    elif given.kind == "bars":
        tops = values.cumsum(axis=0)
        for top, height in zip(tops[:_MOST_SERIES], values, strict=False):
            if len(x) <= _SEPARATE_BARS:
                width = 0.85 * (np.diff(np.unique(x)).min() if np.ptp(x) else 1)
                drawn.append(ax.bar(x, height, width, top - height, **look))
            else:
                drawn.append(ax.fill_between(x, top - height, top, step="mid", lw=0.4, **look))
    else:
        marker = "o" if len(x) <= 40 else ""
        drawn += ax.plot(x, values[:_MOST_SERIES].T, marker=marker, markersize=3.5, **look)
    marks = given.marks[:_MOST_MARKS]
    ax.vlines(marks, 0, 1, INK, "dashed", transform=ax.get_xaxis_transform(), linewidth=0.8)
    if given.kind != "stack" and 1 < len(names) <= _MOST_NAMED:
        figure.legend(drawn, names, loc="outside right upper")
    if np.all(x == x.round()):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    ax.set(xlabel=given.x_label, ylabel=given.y_label)
    return figure


def _layer_groups(layers: Any) -> Any:
    """Group a stacked chart's layers, and return the position of each group's first layer.

    Up to 300 layers stay separate. Of more, the thickest do, and the thin ones between them are
    joined.
    """
    if len(layers) <= _MOST_SERIES:
        return np.arange(len(layers))
    thickest = np.argsort(-layers.max(axis=1))[: _MOST_SERIES // 2]
    starts = np.unique(np.r_[0, thickest, thickest + 1])
    return starts[starts < len(layers)]


def topic_tree(found: Findings) -> Figure:
    """Draw the topic tree as an indented outline, with each topic's size and keywords."""
    lines = list(_outline(found))
    colours = {cluster.number: cluster.colour for cluster in found.clusters}
    step = min(0.022, 0.3 / (1 + max(depth for depth, *_ in lines)))
    figure, ax = axes(_WIDTH, 0.2 + 0.235 * len(lines))
    last_at: dict[int, int] = {}
    for line, (depth, topic, again) in enumerate(lines):
        last_at[depth] = line
        x = depth * step
        leaf = "cluster" in topic
        if depth:
            ax.plot([x - step, x - step, x], [last_at[depth - 1], line, line], c=GREY, lw=1)
        colour = colours.get(topic.get("cluster", -1), GREY)
        ax.plot(x, line, "o", color=colour, markersize=8 if leaf else 4.5, zorder=3)
        name = f"Cluster {topic['cluster']}" if leaf else count(len(topic["clusters"]), "cluster")
        if leaf and topic["cluster"] in found.run.names:
            name = clip(found.run.names[topic["cluster"]], 30)
        words = clip(", ".join(topic["keywords"][:_TREE_KEYWORDS]), 70)
        text = f"{name} ({topic['size']:,}):  {words}"
        if again:
            text += "  – also above"
        ax.text(x + 0.012, line, text, va="center", color=INK if leaf else FAINT, in_layout=False)
    ax.set(xlim=(-0.01, 1), ylim=(len(lines) - 0.4, -0.6))
    ax.set_axis_off()
    return figure


def _outline(found: Findings) -> Iterator[tuple[int, dict[str, Any], bool]]:
    """Walk the topic tree from its root, and yield (depth, topic, seen before) for each line.

    Only the 100 largest branches are opened. A topic with two parents is opened once.
    """
    nodes: list[Any] = found.topic_tree
    root = nodes[-1]
    opened = set[int]()
    waiting = [(0, root["node"])]
    while waiting and len(opened) < _MOST_BRANCHES:
        branch = heapq.heappop(waiting)[1]
        opened.add(branch)
        for child in nodes[branch]["children"]:
            if "node" in child and child["node"] not in opened:
                heapq.heappush(waiting, (-nodes[child["node"]]["size"], child["node"]))
    met = set()
    stack = [(0, root)]
    while stack:
        depth, topic = stack.pop()
        yield depth, topic, id(topic) in met
        if id(topic) not in met and topic.get("node") in opened:
            below: list[Any] = [
                nodes[child["node"]] if "node" in child else found.topics[child["cluster"]]
                for child in topic["children"]
            ]
            # The narrower side first, so that it stays next to its parent.
            below.sort(key=lambda child: -len(child.get("clusters", [])))
            stack += [(depth + 1, child) for child in below]
        met.add(id(topic))
