"""A comparison as text for a terminal: the differences first, then the figures."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from swarmcluster.flows.results.comparison.comparing import Comparison
from swarmcluster.flows.results.comparison.design import Design
from swarmcluster.flows.results.comparison.figures import SHARE
from swarmcluster.flows.results.markers import MarkerScale
from swarmcluster.flows.results.wording import clip, number
from swarmcluster.storage.wording import count

LEVEL = 0.05
"""A difference is reported if its adjusted p is below this."""
_MOST_FINDINGS = 20
_MOST_CLUSTERS = 20
_MOST_GROUPS = 60
_MOST_TABLES = 3  # of medians; of more columns, only the differences are shown
_LINE = 100
_TITLE = 30
_GROUP = 32


def comparison_as_text(comparison: Comparison, scale: MarkerScale | None) -> str:
    """Word a comparison. `scale` is that of any markers."""
    frame, tests, design = comparison
    found = tests[tests["p_adjusted"] < LEVEL]
    names = frame["column"].dropna().unique()
    parts = [_wrapped(_headline(design, len(found), len(tests)))]
    if len(found):
        parts.append(_findings(found, design, bool(scale and set(names) <= set(scale.names))))
    parts.append(_table("Each cluster's share (rows)", frame[frame["measure"] == SHARE], design))
    for name in names if len(names) <= _MOST_TABLES else []:
        lines = frame[frame["column"].isin([name])]
        parts.append(_table(f"Median {clip(name)} (rows with a value)", lines, design))
    notes = [_method(design, has_medians=bool(len(names)))]
    if scale and set(names) & set(scale.names):
        notes.append(f"Markers are in {scale.units}.")
    notes.append("-o FILE.csv writes every figure.")
    return "\n\n".join([*parts, _wrapped(" ".join(notes))])


def _wrapped(text: str) -> str:
    """A paragraph in lines that fit a terminal."""
    return textwrap.fill(text, _LINE, break_on_hyphens=False)


def _headline(design: Design, n_found: int, n_tests: int) -> str:
    """Say how many differences there are, and between what."""
    key = design.keys["group"]
    what = f"{count(len(design.groups), key.period or 'group')} of {clip(key.name)}"
    if not n_tests:
        needs = "two pairs" if design.pair else "two units on each side"
        why = f"{needs}, and figures that vary" if design.unit else "figures that vary"
        return f"The {what} could not be tested: a test needs {why}."
    found = count(n_found, "difference") if n_found else "No clear difference"
    return f"{found} between the {what}, in {count(n_tests, 'test')} (adjusted p < {LEVEL})."


def _findings(found: pd.DataFrame, design: Design, is_one_scale: bool) -> str:
    """A table of the differences: shares and then medians, the largest first.

    Medians of columns with different scales are in the order of their p-values.
    """
    is_share = (found["measure"] == SHARE).to_numpy()
    size = abs(found["value"] - found["others"]).to_numpy()
    ranks = (
        pd.Series(np.where(is_share | is_one_scale, -size, found["p"]))
        .groupby(is_share)
        .rank(method="first")
        .to_numpy()
    )
    kept = np.argsort(ranks, kind="stable")[:_MOST_FINDINGS]
    shown = found.iloc[kept[np.argsort(~is_share[kept], kind="stable")]]
    is_of_two = len(design.groups) == 2
    counted = "Pairs" if design.pair else "Units" if design.unit else "Rows"
    sides = [clip(one, _GROUP) for one in design.groups] if is_of_two else ["Others", "Here"]
    lines = [["Cluster", "Measure", "Group", *sides, counted, "p", "Adjusted p"]]
    for one in shown.itertuples():
        lines.append(
            [
                f"{one.cluster:>2} {clip(one.title, _TITLE)}",
                SHARE if one.measure == SHARE else f"median {clip(one.column, _GROUP)}",
                clip(one.group, _GROUP),
                _figure(one, one.others, one.other_rows),
                _figure(one, one.value, one.rows),
                f"{one.n_tested:,}",
                _p(one.p),
                _p(one.p_adjusted),
            ]
        )
    if is_of_two:
        lines = [line[:2] + line[3:] for line in lines]
    more = f"\n… and {len(found) - len(shown):,} more" if len(found) > len(shown) else ""
    return _aligned(lines, n_left=2 if is_of_two else 3) + more


def _table(heading: str, lines: pd.DataFrame, design: Design) -> str:
    """One measure of the largest clusters, with a line for each group. A * marks a difference."""
    sizes = design.cells.groupby("cluster")["rows"].sum()
    clusters = sizes.sort_values(ascending=False, kind="stable").index[:_MOST_CLUSTERS]
    groups = design.groups[-_MOST_GROUPS:]
    shown = lines[lines["cluster"].isin(clusters) & lines["group"].isin(groups)]
    cells = {
        (one.cluster, one.group): _figure(one, one.value, one.rows)
        + ("*" if one.p_adjusted < LEVEL else " ")
        for one in shown.itertuples()
    }
    titles = dict(zip(shown["cluster"], shown["title"], strict=True))
    by_group = design.samples.groupby("group")["rows"]
    totals = {"All rows": by_group.sum()} | ({"Units": by_group.size()} if design.unit else {})
    grid = [["", *(f"{clip(group, _GROUP)} " for group in groups)]]
    grid += [[name, *(f"{n:,} " for n in its.iloc[-_MOST_GROUPS:])] for name, its in totals.items()]
    grid += [
        [f"{c:>2} {clip(titles[c], _TITLE)}", *(cells[c, g] for g in groups)] for c in clusters
    ]
    if len(groups) < len(design.groups):
        heading += f", in the last {len(groups)} of {len(design.groups):,} groups"
    if len(clusters) < len(sizes):
        heading += f", for the {len(clusters)} largest of {len(sizes):,} clusters"
    return f"{heading}\n" + "\n\n".join(_aligned(part, n_left=1) for part in _folded(grid))


def _folded(grid: list[list[str]]) -> list[list[list[str]]]:
    """Divide a wide table into some that fit a terminal. Each repeats the first column."""
    widths = [max(map(len, column)) + 2 for column in zip(*grid, strict=True)]
    step = max((_LINE - widths[0]) // max(widths[1:]), 1)
    starts = range(1, len(widths), step)
    return [[[line[0], *line[start : start + step]] for line in grid] for start in starts]


def _aligned(lines: list[list[str]], n_left: int) -> str:
    """Lines of cells as columns, of which the first `n_left` are aligned to the left."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if place < n_left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )


def _figure(line: Any, value: float, n_rows: int) -> str:
    """A share or a median, with its count of rows."""
    if line.measure != SHARE:
        return f"{number(value)} ({n_rows:,})"
    return f"{'<0.1%' if 0 < value < 0.0005 else f'{value:.1%}'} ({n_rows:,})"


def _p(p: float) -> str:
    """A p-value to two digits."""
    return "<1e-99" if p < 1e-99 else f"{p:.2g}"


def _method(design: Design, *, has_medians: bool) -> str:
    """Say what the figures are, and how they were tested."""
    against = "" if len(design.groups) == 2 else " Each group is tested against the others."
    if design.in_halves():
        against = " Each period is tested against the others, and the later half against the rest."
    if design.unit is None:
        tests = "Fisher's exact test" + (" and Mood's median test" if has_medians else "")
        return (
            f"A * marks a difference, by {tests} with Holm's correction.{against} Rows are taken "
            "to be independent; if several come from one donor or customer, name it with --unit."
        )
    paired = f", paired by {clip(design.pair.name)}," if design.pair else ""
    return (
        f"Figures are means over the units of {clip(design.unit.name)}. A * marks a difference, by "
        f"t-tests on the units{paired} with Holm's correction.{against}"
    )
