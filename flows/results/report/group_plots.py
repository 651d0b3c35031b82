"""The charts by a described category or date: the clusters' shares, and shifts of markers."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from swarmcluster.flows.results.comparison.counts import as_groups, count_rows
from swarmcluster.flows.results.comparison.design import design_of
from swarmcluster.flows.results.comparison.figures import SHARE, figures
from swarmcluster.flows.results.comparison.keys import FEW_PERIODS, Key, file_key, group_key
from swarmcluster.flows.results.comparison.medians import cell_medians, numbers_of
from swarmcluster.flows.results.report.canvas import FAINT, INK, axes, name_ticks
from swarmcluster.flows.results.report.colours import NOISE, NOT_SHOWN
from swarmcluster.flows.results.report.findings import FEW_CLUSTERS, Findings
from swarmcluster.flows.results.wording import clip, percent
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.wording import count

_PAGE = 10.6  # inches
_LONGEST_TITLE = 36
_LONGEST_GROUP = 24
_LABELS = 3.2  # inches, for the clusters' titles
_CHARACTERS_AN_INCH = 12
_MOST_MARKERS = 16
_FEWEST_CELLS = 50  # the median of fewer would show mostly chance
_POOLED = -2  # the number for the clusters that are not shown
_STRONGEST = 1.5  # for the deepest colour: doublings of a share, or units of arcsinh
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
    tint = np.column_stack([np.zeros(len(usual)), np.log2(ratios) / _STRONGEST])
    texts = [["<0.1%" if 0 < one < 0.00095 else percent(one) for one in its] for its in shares]
    texts.append([f"{n:,}" for n in [sizes.sum(), *sizes]])
    clusters = _captions(found, list(rows.index))
    return _heat_map(clusters, ["All", *rows.columns], tint, texts, f"{found.noun.capitalize()}s")


def marker_shifts(found: Findings, name: str) -> Figure:
    """Draw a heat map of how far the clusters' medians move between two groups of files."""
    run = found.run
    assert run.marker_scale
    names = run.marker_scale.names
    try:
        design = design_of(run._parts, Key(name), file_key(run.table), None)
    except InputError as error:
        return _note(str(error))
    frame = figures(design, {}, names, cell_medians(run._parts, design, *numbers_of(run, names)))[0]
    first, second = (clip(group, _LONGEST_GROUP) for group in design.groups)
    lines = frame[frame["group"] == design.groups[1]].set_index(["cluster", "column"])
    shown = [one.number for one in found.clusters[:FEW_CLUSTERS] if one.number in lines.index]
    shifts = (lines["value"] - lines["others"]).unstack().loc[shown, names]
    own = lines[lines["measure"] == SHARE].droplevel("column").loc[shown]
    is_solid = (own[["rows", "other_rows"]].min(axis=1) >= _FEWEST_CELLS).to_numpy()
    shifts.loc[~is_solid] = np.nan
    shifts = shifts.loc[
        :, shifts.abs().max().rank(method="first", ascending=False) <= _MOST_MARKERS
    ]
    texts = [[_signed(one) for one in its] for its in shifts.to_numpy()]
    clusters = [
        (f"{title}\n{one.other_rows:,} and {one.rows:,} cells", colour)
        for (title, colour), one in zip(_captions(found, shown), own.itertuples(), strict=True)
    ]
    figure = _heat_map(clusters, list(shifts), shifts.fillna(0).to_numpy() / _STRONGEST, texts)
    n_files = design.samples.groupby("group").size()
    figure.axes[0].set_xlabel(
        f"From {first} ({count(n_files[0], 'file')}) to {second} ({count(n_files[1], 'file')}). "
        f"A cluster needs {_FEWEST_CELLS} cells in each."
    )
    return figure


def _signed(shift: float) -> str:
    """A shift with its sign, to one decimal."""
    if np.isnan(shift):
        return "–"
    return f"{shift:+.1f}".replace("-", "−") if round(shift, 1) else "0"


def _captions(found: Findings, numbers: list[int]) -> list[tuple[str, str]]:
    """The label and the colour of each of some clusters."""
    known = {c.number: (c.caption(_LONGEST_TITLE), c.colour) for c in found.clusters}
    known |= {-1: ("Noise", NOISE), _POOLED: ("Other clusters", NOT_SHOWN)}
    return [known[number] for number in numbers]


def _heat_map(
    clusters: list[tuple[str, str]],
    names: list[str],
    tint: Array,
    texts: list[list[str]],
    foot: str | None = None,
) -> Figure:
    """Draw a table of clusters × named columns, tinted from −1 to 1.

    With a `foot`, the `texts` have one more line, under that label.
    """
    labels = [label for label, _ in clusters] + ([foot] if foot else [])
    names = [clip(name, _LONGEST_GROUP) for name in names]
    n_columns, longest = len(names), max(map(len, names))
    width = min(_LABELS + n_columns, _PAGE)
    n_characters = (width - _LABELS) / n_columns * _CHARACTERS_AN_INCH
    is_level = longest <= n_characters
    line = 0.25 if foot else 0.36
    height = 0.5 + (0 if is_level else 0.05 * longest) + line * len(labels)
    figure, ax = axes(width, height)
    edges = np.arange(n_columns + 1) - 0.5, np.arange(len(clusters) + 1) - 0.5
    tint = tint.clip(-1, 1) * 0.62  # the ends of the scale are too dark for text
    ax.pcolormesh(*edges, tint, cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", linewidth=1)
    for (i, j), text in np.ndenumerate(np.array(texts, object)):
        size = 8.5 * min(1, n_characters / max(len(text), 4))
        colour = INK if i < len(clusters) else FAINT
        ax.text(j, i, text, size=size, color=colour, ha="center", va="center", in_layout=False)
    name_ticks(ax.yaxis, labels)
    at = np.full(len(clusters), -0.75), np.arange(len(clusters))
    ax.scatter(*at, 36, [colour for _, colour in clusters], clip_on=False, in_layout=False)
    ax.xaxis.tick_top()
    turned = {} if is_level else {"rotation": 50, "ha": "left", "rotation_mode": "anchor"}
    name_ticks(ax.xaxis, names, **turned)
    ax.set(xlim=(-1, n_columns - 0.5), ylim=(len(labels) - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    return figure


def _pooled(found: Findings, key: Key, counts: pd.DataFrame, sums: str) -> pd.DataFrame:
    """One of the counts' sums as clusters × groups. The rest of too many of either are pooled.

    The pooled groups are the smallest, or the earliest.
    """
    shown = [cluster.number for cluster in found.clusters[:FEW_CLUSTERS]]
    clusters = counts["cluster"].where(counts["cluster"].isin([*shown, -1]), _POOLED)
    table = counts.groupby([clusters, "group"], observed=True)[sums].sum().unstack(fill_value=0)
    table = table.loc[[number for number in [*shown, _POOLED, -1] if number in table.index]]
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
