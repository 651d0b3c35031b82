"""The *figures* of an entity, such as its recency or a total: which there are, and which count.

Recency, frequency, tenure and the total of the main amount lead. The means and shares of the other
columns count as far as the entities differ in them, and together never for more than those.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns import names
from swarmcluster.flows.sources.events.roles import CATEGORY, SPEND, Roles
from swarmcluster.flows.sources.events.scatter import Levels
from swarmcluster.flows.sources.events.times import DAY
from swarmcluster.flows.sources.events.totals import Summary, Variation

MOST_SHARES = 30
"""So many of a category's values have a share: the commonest."""

_NAME = re.compile(
    r"recency|frequency|tenure|events|spend|(total|mean|distinct|joined) .*|.* (share|per order|2)"
)
_LEADING = 3.0  # recency, frequency and spend: what the other figures may weigh together
_TENURE = 0.5  # it is a second figure of time, and for an entity with one event the same one
_NEGLIGIBLE = 0.02  # a weight that changes no cluster
_MOVERS = 0.05  # an attribute such as the country may change for so many of the entities


class Figure(NamedTuple):
    """One column of the entities' table."""

    name: str
    measure: str  # its key in `MEASURES`
    column: str | None = None  # of the log, or a derived number
    key: str | None = None  # the value whose share it is
    weight: float = 0.0  # the share of a measurement's variance that it gets if it is clustered
    is_default: bool = False  # whether it is clustered unless `--columns` says otherwise


def _ratio(part: Any, whole: Any) -> Array:
    """One column over another, with NaN where that is 0."""
    whole = np.asarray(whole)
    return np.asarray(np.asarray(part) / np.where(whole > 0, whole, np.nan))


def _frequency(totals: pa.Table, column: str | None) -> Array:
    """The count of different orders, of which there is one at least, or else of events."""
    counts = totals[f"distinct {column}" if column else "events"]
    return np.asarray(np.maximum(counts.to_numpy(), 1), np.int64)


MEASURES: dict[str, Callable[[pa.Table, Figure, int], Any]] = {
    "recency": lambda t, f, now: (now - t["last"].to_numpy()) / DAY,
    "tenure": lambda t, f, now: (now - t["first"].to_numpy()) / DAY,
    "frequency": lambda t, f, now: _frequency(t, f.column),
    "events": lambda t, f, now: t["events"],
    "refunds": lambda t, f, now: _ratio(t["refunds"], t["events"]),
    "total": lambda t, f, now: t[f"total {f.column}"],
    "per order": lambda t, f, now: _ratio(t[f"total {f.column}"], _frequency(t, f.key)),
    "mean": lambda t, f, now: _ratio(t[f"total {f.column}"], t[f"known {f.column}"]).round(9),
    "distinct": lambda t, f, now: t[f"distinct {f.column}"].cast(pa.int64()),
    "share": lambda t, f, now: _ratio(t[f"count {f.key!r} of {f.column}"], t[f"known {f.column}"]),
    "commonest": lambda t, f, now: t[f"commonest {f.column}"],
}
"""How each figure follows from the entities' totals and the time from which recency counts."""


def may_be_figure(name: str) -> bool:
    """Whether a name has the form of a figure's, or of a joined column's that was renamed."""
    return _NAME.fullmatch(names.normalised(name)) is not None


def shared_keys(roles: Roles, levels: Mapping[str, Levels | None]) -> dict[str, list[str]]:
    """By column, the values that get a share. A code has them only if it has no others."""
    return {
        name: sorted(its.counts, key=lambda key: (-its.counts[key], key))[:MOST_SHARES]
        for name, its in levels.items()
        if its and not names.is_order(name)
        if roles.kinds[name] == CATEGORY or len(its.counts) <= MOST_SHARES
    }


def choose_figures(
    roles: Roles, levels: Mapping[str, Levels | None], whole: Summary
) -> list[Figure]:
    """All figures that a log's entities have, with their weights."""
    n_events, n_refunds, _, variations = whole
    orders = [n for n in roles.codes if names.is_order(n) and variations[n].n_events > n_events / 2]
    # Of an order's number and a line's, the order's has fewer values.
    order = min(orders, key=lambda name: variations[name].n_distinct, default=None)
    leading = [Figure("frequency", "frequency", order, weight=1.0, is_default=True)]
    if roles.clock:
        leading.insert(0, Figure("recency", "recency", roles.clock, weight=1.0, is_default=True))
        leading.append(Figure("tenure", "tenure", roles.clock, weight=_TENURE, is_default=True))
    others = [Figure("events", "events")] if order else []
    if (amount := roles.amount) and variations[amount].n_events:
        leading.append(Figure(_total(amount), "total", amount, weight=1.0, is_default=True))
        others.append(Figure(f"mean_{amount}", "mean", amount))
        if order:
            others.append(Figure(f"{amount}_per_order", "per order", amount, order))
        if n_refunds:
            others.append(Figure("refund_share", "refunds", amount))

    shared = shared_keys(roles, levels)
    for name in [*roles.numbers, *roles.codes]:
        variation = variations[name]
        if name in (amount, order) or not variation.n_events:
            continue
        if name in roles.numbers:
            others += _of_number(name, variation, roles)
        else:
            others += _of_code(name, variation, levels[name], shared.get(name, []), roles)
    scale = _LEADING / max(sum(one.weight for one in others if one.is_default), _LEADING)
    for place, one in enumerate(others):
        weight = round(one.weight * scale, 2)
        others[place] = one._replace(
            weight=weight, is_default=one.is_default and weight >= _NEGLIGIBLE
        )
    return _told_apart(leading + others, roles.per)


def _total(name: str) -> str:
    """The name of a number's total."""
    return name if name == SPEND or "total" in names.normalised(name).split() else f"total_{name}"


def _of_number(name: str, variation: Variation, roles: Roles) -> list[Figure]:
    """The figures of a number. One that is the same in all of an entity's events is its own."""
    total = [Figure(_total(name), "total", name)] if names.adds_up(name) else []
    if not variation.n_varying and not total:
        return [Figure(name, "mean", name)]
    weight = float(np.sqrt(variation.explained().sum()))
    restates = names.is_on_the_bill(name) and names.is_on_the_bill(roles.amount or "")
    counts = name not in roles.passive and not restates
    return [*total, Figure(f"mean_{name}", "mean", name, weight=weight, is_default=counts)]


def _of_code(
    name: str, variation: Variation, levels: Levels | None, keys: list[str], roles: Roles
) -> list[Figure]:
    """The figures of a code or a category: the entity's own value, or a count and the shares."""
    explained = variation.explained()
    is_steady = variation.n_varying <= _MOVERS * variation.n_entities
    if not variation.n_varying or (is_steady and explained.sum() >= 1 - _MOVERS):
        return [Figure(name, "commonest", name)] if levels else []
    if variation.n_distinct == variation.n_events and not keys:
        return []  # it numbers the events
    figures = [Figure(f"distinct_{name}", "distinct", name)]
    if levels is not None and keys:
        parts = dict(zip(sorted(levels.labels), explained.tolist(), strict=True))
        # The correlation ratio, of what a category may weigh, is divided among its values.
        scale = _LEADING / (np.sqrt(explained.sum()) or 1.0)
        counts = name not in roles.passive
        for key in keys:
            label = levels.labels[key].replace(",", "")
            is_clear = sum(map(str.isalpha, label)) > 2 and key not in ("yes", "true", "false")
            title = f"{label}_share" if is_clear else f"{name}_{label}_share"
            figures.append(Figure(title, "share", name, key, float(scale * parts[key]), counts))
    return figures


def _told_apart(figures: list[Figure], per: str) -> list[Figure]:
    """The figures, with their column's name before any name that is not theirs alone."""
    shares = [one.name.casefold() for one in figures if one.measure == "share"]
    taken, named = {per.casefold()}, []
    for one in figures:
        name = one.name
        if one.measure == "share" and shares.count(name.casefold()) > 1:
            name = f"{one.column}_{name}"
        while name.casefold() in taken:
            name = f"{name}_2"
        taken.add(name.casefold())
        named.append(one._replace(name=name))
    return named
