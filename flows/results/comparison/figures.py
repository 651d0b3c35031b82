"""The table of a comparison: a line for each cluster, measure and group, with its test."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from swarmcluster.flows.results.comparison import significance
from swarmcluster.flows.results.comparison.design import Design
from swarmcluster.flows.results.comparison.medians import Medians
from swarmcluster.flows.results.comparison.significance import Tested, of_others, sums_by
from swarmcluster.storage.store.arrays import Array

SHARE, MEDIAN = "share", "median"
COUNTS = ["rows", "group_rows", "units", "other_rows", "other_units", "n_tested"]
COLUMNS = [
    *("cluster", "title", "measure", "column", "group", "value", "rows", "group_rows", "units"),
    *("others", "other_rows", "other_units", "n_tested", "p", "p_adjusted"),
    *("trend", "p_trend_adjusted"),
]
_MOST_HELD = 2**19  # values of samples × clusters at a time

_Figures = dict[str, Array]
"""Columns of the table by name, each as (groups, clusters)."""


def figures(
    design: Design, titles: dict[int, str], names: Sequence[str], medians: Medians | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Make the table, with the `COLUMNS`, and one with a line for each test that was made.

    `medians` are those of the columns with these `names`. A slow change sets no single period
    apart, so the tests of a date include its later half against its earlier one.
    """
    frame = _lines(design, titles, names, medians)
    n_groups = len(design.groups)
    n_copies = 2 if n_groups == 2 else 1  # two groups have one test between them
    own = frame.iloc[n_copies - 1 :: n_copies]
    halves = design.in_halves()
    later = _lines(halves, titles, names, medians).iloc[1::2] if halves else frame.iloc[:0]
    tests = pd.concat([own, later], ignore_index=True)
    tests["p_adjusted"] = significance.adjusted(tests["p"].to_numpy())
    for name in ("p", "p_adjusted"):
        frame[name] = tests[name].to_numpy()[: len(own)].repeat(n_copies)
    frame["trend"] = frame["p_trend_adjusted"] = np.nan
    if halves:
        frame["trend"] = (later["value"] - later["others"]).to_numpy().repeat(n_groups)
        frame["p_trend_adjusted"] = tests["p_adjusted"].to_numpy()[len(own) :].repeat(n_groups)
    return frame[COLUMNS], tests[tests["p"].notna()]


def _lines(
    design: Design, titles: dict[int, str], names: Sequence[str], medians: Medians | None
) -> pd.DataFrame:
    """A line for each cluster, measure and group, in that order, up to its plain p."""
    parts = []
    with np.errstate(all="ignore"):  # a cluster may have no row in a group
        for batch in _batches(design):
            parts.append(batch.lines(_shares(batch), SHARE, None))
            for j, name in enumerate(names):
                assert medians is not None
                of_column = Medians(*(one[:, j] for one in medians))
                parts.append(batch.lines(_medians(batch, of_column), MEDIAN, name))
    frame = pd.concat(parts).sort_values("cluster", kind="stable", ignore_index=True)
    frame["title"] = frame["cluster"].map(titles).astype(object).fillna("Noise")
    frame["n_tested"] = frame["n_tested"].where(frame["p"].notna(), 0)
    return frame.astype(dict.fromkeys(COUNTS, "int64") | {"column": object})


class _Batch:
    """Some clusters of a design, few enough that samples × clusters fit in memory."""

    def __init__(self, design: Design, span: slice) -> None:
        """Take the clusters of a span of the design's cells."""
        self.design = design
        self._span = span
        self._places, self.clusters = pd.factorize(design.cells["cluster"].iloc[span])
        self.groups = design.samples["group"].to_numpy(np.int64)

    def spread(self, of_cells: Array | pd.Series, fill: float = 0) -> Array:
        """A value for each of the design's cells as (samples, clusters)."""
        made = np.full((len(self.groups), len(self.clusters)), fill, np.float64)
        samples = self.design.cells["sample"].to_numpy()[self._span]
        made[samples, self._places] = np.asarray(of_cells)[self._span]
        return made

    def of_samples(self, name: str) -> Array:
        """One of the samples' sums as (samples, clusters)."""
        return np.outer(self.design.samples[name], np.ones(len(self.clusters)))

    def by_group(self, x: Array) -> Array:
        """Sum (samples, clusters) to (groups, clusters)."""
        return sums_by(self.groups, x.astype(np.float64), len(self.design.groups))

    def averaged(self, x: Array, weight: Array, rows: Array) -> _Figures:
        """Each group's figure, and the others', from the samples' values `x` and their `rows`.

        Units count equally. Without units, the other groups count by their `weight`.
        """
        is_known = np.isfinite(x)
        weight = is_known * (1.0 if self.design.unit else weight)
        total, mass, rows = (self.by_group(one) for one in (x * weight, weight, rows))
        units = self.by_group(is_known) if self.design.unit else rows
        has_others = of_others(self.by_group(is_known)) > 0
        return {
            "value": total / mass,
            "others": np.where(has_others, of_others(total) / of_others(mass), np.nan),
            "units": units,
            "other_units": of_others(units),
        }

    def test_units(self, x: Array) -> Tested:
        """Test the samples' values, in pairs if the design has them."""
        samples, n_groups = self.design.samples, len(self.design.groups)
        if self.design.pair:
            return significance.on_pairs(x, self.groups, samples["pair"].to_numpy(), n_groups)
        x = np.where(samples["is_tested"].to_numpy()[:, None], x, np.nan)
        return significance.on_units(x, self.groups, n_groups)

    def lines(self, found: _Figures, measure: str, column: str | None) -> pd.DataFrame:
        """The table's lines for one measure."""
        groups = self.design.groups
        found |= {"group_rows": self.by_group(self.of_samples("rows"))}
        found |= {"other_rows": of_others(found["rows"])}
        named = {
            "cluster": np.repeat(self.clusters, len(groups)),
            "measure": measure,
            "column": column,
            "group": groups * len(self.clusters),
        }
        return pd.DataFrame(named | {name: one.T.ravel() for name, one in found.items()})


def _batches(design: Design) -> Iterator[_Batch]:
    """Divide the clusters into batches."""
    firsts = np.unique(design.cells["cluster"], return_index=True)[1]
    starts = firsts[:: max(_MOST_HELD // len(design.samples), 1)].tolist()
    for start, stop in zip(starts, [*starts[1:], len(design.cells)], strict=True):
        yield _Batch(design, slice(start, stop))


def _shares(batch: _Batch) -> _Figures:
    """The clusters' shares of each group. A unit that lacks a cluster has a share of 0."""
    cells = batch.design.cells
    hits, weight = batch.spread(cells["weight"]), batch.of_samples("weight")
    shares = (hits / weight).clip(max=1)
    if batch.design.unit:
        # On this scale, a share varies about as much whether it is small or large.
        tested = batch.test_units(np.arcsin(np.sqrt(shares)))
    else:
        squares = batch.of_samples("squares"), batch.spread(cells["squares"])
        tested = significance.on_rows(*map(batch.by_group, (hits, weight, *squares)))
    found = {
        "rows": batch.by_group(batch.spread(cells["rows"])),
        "p": tested.p,
        "n_tested": tested.n,
    }
    return found | batch.averaged(shares, weight, batch.of_samples("rows"))


def _medians(batch: _Batch, medians: Medians) -> _Figures:
    """The clusters' medians of one column in each group. A unit that lacks a cluster has none."""
    x, rows = batch.spread(medians.medians, np.nan), batch.spread(medians.rows)
    if batch.design.unit:
        tested = batch.test_units(x)
    else:
        sums = medians.above, medians.weight, medians.squares
        above, weight, squares = (batch.by_group(batch.spread(one)) for one in sums)
        tested = significance.on_rows(above, weight, squares, None)
    found = {"rows": batch.by_group(rows), "p": tested.p, "n_tested": tested.n}
    return found | batch.averaged(x, rows, rows)
