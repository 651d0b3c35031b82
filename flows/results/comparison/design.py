"""Decide what is compared with what: the groups, and the samples in each that tests are made on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.results.comparison.counts import SUMS, as_groups, count_rows
from swarmcluster.flows.results.comparison.keys import GAP, Key, file_key
from swarmcluster.flows.results.wording import clip
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.wording import count, listed

_MOST_VALUES = 1000  # of a category, as in a profile


@dataclass(frozen=True)
class Design:
    """The samples of a comparison, and the rows of each in each cluster.

    A sample is the rows of one unit in one group. Without units, it is a whole group.
    """

    keys: dict[str, Key]  # by role: "group", and perhaps "unit" and "pair"
    groups: list[str]
    samples: pd.DataFrame  # `group` and `pair` as numbers, `is_tested`, and the `SUMS`
    cells: pd.DataFrame  # `cluster`, `sample` and the `SUMS`, sorted by cluster
    counted: pd.MultiIndex  # each combination of a cluster and the keys, as they are written
    cell_of: Array  # the cell of each of those
    unit: Key | None  # what a sample is; None if rows are tested
    pair: Key | None  # what matches samples of different groups

    def in_halves(self) -> "Design | None":
        """The design with the earlier and the later periods as two groups of about equal size.

        None unless the groups are three or more periods.
        """
        if not self.keys["group"].period or len(self.groups) < 3:
            return None
        before = self.samples.groupby("group")["rows"].sum().cumsum().to_numpy()
        last = int(abs(before[:-1] - before[-1] / 2).argmin())
        samples = self.samples.assign(group=(self.samples["group"] > last).astype(int))
        names = [f"up to {self.groups[last]}", f"from {self.groups[last + 1]}"]
        return replace(self, groups=names, samples=samples)


def design_of(run: Parts, group: Key, unit: Key | None, pair: Key | None) -> Design:
    """Count a run's rows, and check that they can be compared. Raises InputError if not."""
    table = run.table
    given = {"group": group, "unit": unit, "pair": pair}
    keys = {role: key for role, key in given.items() if key is not None}
    for role in keys.keys() - {"group"}:
        if keys[role].name == group.name and not group.period:
            raise InputError(f"{group.name!r} makes the groups, so it cannot be the --{role} too.")
    # The cells of a file are not independent, and nor are rows that a sample sheet labels by file.
    may_be_by_file = len(table.sources) > 1 and group.name in table.layout.joined
    is_assumed = (table.layout.is_cytometry or may_be_by_file) and not (unit or pair)
    if is_assumed:
        keys["unit"] = file_key(table)
    counts = _without_gaps(count_rows(run, keys), keys)
    groups = _checked_groups(run, group, counts)
    counted = pd.MultiIndex.from_frame(counts[["cluster", *keys]])
    counts = counts.assign(group=groups.codes)
    if is_assumed and (table.layout.is_cytometry or not _spans(counts, "unit").any()):
        unit = keys["unit"]
        log.warning("Each file is taken as one unit. Name other units with --unit.")
    unit = unit or pair
    counts["unit"] = counts.get("unit", counts.get("pair")) if unit else GAP
    counts["is_tested"] = True
    if pair:
        _check_pairs(counts, keys, list(groups.categories))
    elif unit and (spans := _spans(counts, "unit")).any():
        pair = _with_spanning_units(counts, spans, unit)
    counts["pair"] = pd.factorize(counts["pair"], sort=True)[0] if pair else 0

    counts["sample"] = counts.groupby(["group", "unit"]).ngroup()
    firsts = dict.fromkeys(["group", "pair", "is_tested"], "first")
    samples = counts.groupby("sample").agg(firsts | dict.fromkeys(SUMS, "sum"))
    by_cell = counts.groupby(["cluster", "sample"], as_index=False)
    cells, cell_of = by_cell[SUMS].sum(), by_cell.ngroup().to_numpy()
    return Design(keys, list(groups.categories), samples, cells, counted, cell_of, unit, pair)


def _without_gaps(counts: pd.DataFrame, keys: dict[str, Key]) -> pd.DataFrame:
    """Leave out, with a notice, the rows that lack a key. Refuses a key that no row has."""
    for role, key in keys.items():
        is_gap = counts[role] == GAP
        what = "date" if key.period else "value"
        if is_gap.all():
            raise InputError(f"No row that could be compared has a {what} in {key.name!r}.")
        if n_rows := int(counts["rows"][is_gap].sum()):
            log.warning("Left out: %s with no %s in %r.", count(n_rows, "row"), what, key.name)
        counts = counts[~is_gap]
    return counts


def _checked_groups(run: Parts, key: Key, counts: pd.DataFrame) -> pd.Categorical:
    """The counts' groups. Refuses a single one, and too many."""
    if not (key.period or key.is_file) and (n := counts["group"].nunique()) > _MOST_VALUES:
        raise InputError(
            f"{key.name!r} has {n:,} values, and at most {_MOST_VALUES:,} groups are compared. "
            "To compare its medians between other groups, name it in --columns."
        )
    groups = as_groups(run.table, key, counts)
    if len(groups.categories) == 1:
        only = clip(groups.categories[0])
        if key.period:
            shorter = "" if key.period == "day" else " Take a shorter --period."
            raise InputError(f"All dates in {key.name!r} are in one {key.period}, {only}.{shorter}")
        raise InputError(f"{key.name!r} has only one group, {only!r}. A comparison needs two.")
    return groups


def _spans(counts: pd.DataFrame, role: str, of: str = "group") -> pd.Series:
    """For each unit or pair, by name, whether its rows are in several groups, or else of `of`."""
    return counts.groupby(role)[of].nunique() > 1


def _check_pairs(counts: pd.DataFrame, keys: dict[str, Key], groups: list[str]) -> None:
    """Refuse a unit in several pairs, and a pair that has rows in one group only."""
    name = keys["pair"].name
    if (mixed := _spans(counts, "unit", "pair")).any():
        raise InputError(
            f"A unit belongs to one pair, but {keys['unit'].name} {clip(mixed.idxmax())!r} has "
            f"several values of {name!r}. Leave out --unit to compare each one's own rows."
        )
    if len(alone := (spans := _spans(counts, "pair")).index[~spans]):
        group = groups[counts["group"][counts["pair"] == alone[0]].iloc[0]]
        more = f" So are {listed(map(clip, alone[1:]), 5)} in theirs." if alone[1:].size else ""
        raise InputError(
            f"The pairs do not match: {name} {clip(alone[0])!r} is only in the group "
            f"{clip(group)!r} of {keys['group'].name!r}.{more} Leave out --pair, or add the "
            "missing rows."
        )


def _with_spanning_units(counts: pd.DataFrame, spans: pd.Series, unit: Key) -> Key | None:
    """Keep tests valid where units are in several groups, and return the key of any pairs.

    If most units are, each is its own pair. Otherwise those are marked as not tested.
    """
    n_spanning = int(np.sum(spans))
    said = f"Units of {unit.name!r} in several groups: {n_spanning:,} of {len(spans):,}."
    if 2 * n_spanning >= len(spans):
        counts["pair"] = counts["unit"]
        log.warning("%s Tests are paired, and compare each of them with itself.", said)
        return unit
    counts["is_tested"] = ~counts["unit"].map(spans).astype(bool)
    log.warning("%s They count in the figures, but not in the tests.", said)
    return None
