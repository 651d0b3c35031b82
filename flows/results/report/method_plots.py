"""The pictures that a method brings: its charts, and a tree of topics."""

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

_WIDTH, _HEIGHT = 10.6, 3.3  # inches
_MOST_SHAPES = 2000  # a chart of more points is drawn as pixels, whose size has a bound
_MOST_SERIES, _MOST_NAMED, _MOST_MARKS, _SEPARATE_BARS = 300, 8, 200, 100
_MOST_BRANCHES = 100
_TREE_KEYWORDS = 7
# For series that are not clusters.
_COLOURS = ("#33507a", "#e0b065", "#6fa8a0", "#9b6a7c", "#b4c6dd", "#5d7052", "#d9a79b")


def chart(given: Chart, colour_of: Callable[[int], str]) -> Figure:
    """Draw any method's chart. Series that are named by the model's labels get `colour_of` them."""
    figure, ax = axes(_WIDTH, _HEIGHT)
    x, names = np.array(given.x, float), [clip(name, 40) for name in given.series]
    values = np.array(list(given.series.values()), float).reshape(len(names), len(x))
    look: dict[str, Any] = {"rasterized": values.size > _MOST_SHAPES}
    drawn: list[Any] = []
    are_clusters = all(name.isdecimal() for name in names)
    colours = [colour_of(int(name)) for name in names] if are_clusters else list(_COLOURS)
    ax.set_prop_cycle(color=colours)
    if given.kind == "stack":
        starts = _thick_layers(values)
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


def _thick_layers(layers: Any) -> Any:
    """Where a stack's layers start, once neighbours too thin to tell apart have been joined."""
    if len(layers) <= _MOST_SERIES:
        return np.arange(len(layers))
    thickest = np.argsort(-layers.max(axis=1))[: _MOST_SERIES // 2]
    starts = np.unique(np.r_[0, thickest, thickest + 1])
    return starts[starts < len(layers)]


def topic_tree(found: Findings) -> Figure:
    """An outline from the broadest topic down, with keywords on every line."""
    lines = list(_outline(found))
    colours = {cluster.number: cluster.colour for cluster in found.clusters}
    step = min(0.022, 0.3 / (1 + max(depth for depth, *_ in lines)))
    figure, ax = axes(_WIDTH, 0.2 + 0.235 * len(lines))
    last_at: dict[int, int] = {}
    for line, (depth, topic, again) in enumerate(lines):
        last_at[depth], x, leaf = line, depth * step, "cluster" in topic
        if depth:
            ax.plot([x - step, x - step, x], [last_at[depth - 1], line, line], c=GREY, lw=1)
        colour = colours.get(topic.get("cluster", -1), GREY)
        ax.plot(x, line, "o", color=colour, markersize=8 if leaf else 4.5, zorder=3)
        name = f"Cluster {topic['cluster']}" if leaf else count(len(topic["clusters"]), "cluster")
        if leaf and topic["cluster"] in found.run.names:
            name = clip(found.run.names[topic["cluster"]], 30)
        words = clip(", ".join(topic["keywords"][:_TREE_KEYWORDS]), 70)
        text = f"{name} ({topic['size']:,}):  {words}" + "  – also above" * again
        ax.text(x + 0.012, line, text, va="center", color=INK if leaf else FAINT, in_layout=False)
    ax.set(xlim=(-0.01, 1), ylim=(len(lines) - 0.4, -0.6))
    ax.set_axis_off()
    return figure


def _outline(found: Findings) -> Iterator[tuple[int, dict[str, Any], bool]]:
    """Each line's depth and topic, and whether it was met before under another parent."""
    nodes: list[Any] = found.topic_tree
    root = nodes[-1]
    opened, waiting = set[int](), [(0, root["node"])]
    while waiting and len(opened) < _MOST_BRANCHES:
        opened.add(branch := heapq.heappop(waiting)[1])
        for child in nodes[branch]["children"]:
            if "node" in child and child["node"] not in opened:
                heapq.heappush(waiting, (-nodes[child["node"]]["size"], child["node"]))
    met, stack = set(), [(0, root)]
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
