"""The chart of the clusters' shares by a described category, or by the periods of a date."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from swarmcluster.flows.results.comparison.counts import as_groups, count_rows
from swarmcluster.flows.results.comparison.keys import FEW_PERIODS, Key, group_key
from swarmcluster.flows.results.report.canvas import FAINT, axes, name_ticks
from swarmcluster.flows.results.report.colours import NOISE, NOT_SHOWN
from swarmcluster.flows.results.report.findings import FEW_CLUSTERS, Findings
from swarmcluster.flows.results.wording import clip, percent
from swarmcluster.storage.errors import InputError

_PAGE = 10.6  # inches
_LONGEST_TITLE = 36
_LONGEST_GROUP = 24
_FEW_GROUPS = 6  # so many names fit side by side
_STRONGEST = 1.5  # the deepest colour is for 2 to this power times the cluster's usual share
_PRIOR_ROWS = 5  # added to the rows and to those expected, so that a few rows make a faint colour


def shares_by(found: Findings, name: str, *, is_date: bool) -> Figure:
    """Draw a heat map of each cluster's share of each group, which takes a pass over the column."""
    run = found.run
    try:
        key = group_key(run.table, name, None) if is_date else Key(name)
        counts = count_rows(run._parts, {"group": key})
    except InputError as error:
        return _note(str(error))
    counts["group"] = as_groups(run.table, key, counts)
    if not len(counts := counts.dropna()):
        return _note("No row has a value.")
    rows, weight = (_pooled(found, key, counts, sums) for sums in ("rows", "weight"))
    sizes = rows.sum().to_numpy()
    shares = (weight / weight.sum()).to_numpy()
    usual = weight.sum(axis=1).to_numpy() / weight.to_numpy().sum()
    ratios = (shares * sizes + _PRIOR_ROWS) / (np.outer(usual, sizes) + _PRIOR_ROWS)
    shares = np.column_stack([usual, shares])
    tint = np.column_stack([np.zeros(len(usual)), np.log2(ratios) / _STRONGEST]).clip(-1, 1) * 0.62

    n_lines, n_columns = shares.shape
    names = ["All", *(clip(group, _LONGEST_GROUP) for group in rows.columns)]
    is_level = n_columns <= _FEW_GROUPS and max(map(len, names)) <= _LONGEST_GROUP / 2
    header = 0.3 if is_level else 0.3 + 0.05 * max(map(len, names))
    figure, ax = axes(min(3.4 + n_columns, _PAGE), header + 0.25 * (n_lines + 1))
    edges = np.arange(n_columns + 1) - 0.5, np.arange(n_lines + 1) - 0.5
    ax.pcolormesh(*edges, tint, cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", linewidth=1)
    look = {"ha": "center", "va": "center", "in_layout": False}
    size = min(8.5, 150 / n_columns + 0.5)
    for (line, column), share in np.ndenumerate(shares):
        ax.text(column, line, percent(share), size=size, **look)
    for column, n in enumerate(f"{n:,}" for n in [sizes.sum(), *sizes]):
        ax.text(column, n_lines, n, size=min(size, 850 / n_columns / len(n)), color=FAINT, **look)
    known = {c.number: (c.caption(_LONGEST_TITLE), c.colour) for c in found.clusters}
    known |= {-1: ("Noise", NOISE), -2: ("Other clusters", NOT_SHOWN)}
    titles, colours = zip(*(known[number] for number in rows.index), strict=True)
    name_ticks(ax.yaxis, [*titles, f"{found.noun.capitalize()}s"])
    at = np.full(n_lines, -0.75), np.arange(n_lines)
    ax.scatter(*at, 36, colours, clip_on=False, in_layout=False)
    ax.xaxis.tick_top()
    turned = {} if is_level else {"rotation": 40, "ha": "left", "rotation_mode": "anchor"}
    name_ticks(ax.xaxis, names, **turned)
    ax.set(xlim=(-1, n_columns - 0.5), ylim=(n_lines + 0.5, -0.5))
    ax.spines[:].set_visible(False)
    return figure


def _pooled(found: Findings, key: Key, counts: pd.DataFrame, sums: str) -> pd.DataFrame:
    """One of the counts' sums as clusters × groups. The rest of too many of either are pooled.

    The pooled clusters are numbered −2. The pooled groups are the smallest, or the earliest.
    """
    shown = [cluster.number for cluster in found.clusters[:FEW_CLUSTERS]]
    clusters = counts["cluster"].where(counts["cluster"].isin([*shown, -1]), -2)
    table = counts.groupby([clusters, "group"], observed=True)[sums].sum().unstack(fill_value=0)
    table = table.loc[[number for number in [*shown, -2, -1] if number in table.index]]
    sizes = counts.groupby("group", observed=True)["rows"].sum()
    table = table[sizes.index].set_axis(list(sizes.index), axis=1)
    if (n_pooled := len(sizes) - FEW_PERIODS + 1) <= 1:
        return table
    pooled = list(sizes.index[:n_pooled] if key.period else sizes.nsmallest(n_pooled).index)
    rest = table[pooled].sum(axis=1)
    table = table.drop(columns=pooled)
    if key.period:
        table.insert(0, f"Up to {pooled[-1]}", rest)
    else:
        table.insert(table.shape[1], f"{n_pooled:,} others", rest, allow_duplicates=True)
    return table


def _note(text: str) -> Figure:
    """Make a figure that only says why there is no chart."""
    figure, ax = axes(_PAGE, 0.6)
    ax.text(0, 0.5, textwrap.fill(clip(text, 400), 140), va="center", color=FAINT)
    ax.set_axis_off()
    return figure
