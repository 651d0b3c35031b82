"""Format numbers and users' text for display, and name and explain the metrics."""

import math
import re
from collections.abc import Sequence
from typing import Any

from swarmcluster.storage.wording import listed

# In the order shown.
METRIC_NAMES = {
    "silhouette": "Silhouette",
    "davies_bouldin": "Davies-Bouldin",
    "dunn": "Dunn",
    "spread": "Spread",
    "f_measure": "F-measure",
    "ari": "ARI",
    "nmi": "NMI",
    "bcubed_f": "BCubed F",
    "bcubed_precision": "BCubed precision",
    "bcubed_recall": "BCubed recall",
}
METRIC_HELP = {
    "silhouette": "From −1 to 1; higher is better. How much nearer rows are to their own cluster "
    "than to the next. Above 0.5 clusters stand well apart; below 0.25 they touch or overlap.",
    "davies_bouldin": "From 0 up; lower is better. The clusters' widths against the distance to "
    "their most similar neighbour. Below 1 they hardly overlap.",
    "dunn": "From 0 up; higher is better. The two closest centres' distance over the width of the "
    "widest cluster. It shows the worst case, so one stray row lowers it.",
    "spread": "The typical distance from a row to its cluster's centre, after any scaling. It "
    "falls as clusters are added, so compare only runs with the same number.",
    "f_measure": "From 0 to 1; higher is better. How well each known class is matched by a single "
    "cluster.",
    "ari": "1 if the clusters are exactly the known classes, and near 0 for a random grouping.",
    "nmi": "From 0 to 1; higher is better. How much a row's cluster tells about its class.",
    "bcubed_f": "From 0 to 1; higher is better. The balance of the next two, which allow for rows "
    "in several classes or clusters.",
    "bcubed_precision": "Of the rows that share a cluster with a row, how many share its class.",
    "bcubed_recall": "Of the rows that share a class with a row, how many share its cluster.",
}

# Characters that XML forbids, and those that would turn the text around them backwards.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+"
)
_SIGNIFICANT = 3


def clip(value: Any, length: int = 60) -> str:
    """Turn any value into one line of printable text, cut to `length` characters with a "…"."""
    text = _UNPRINTABLE.sub(" ", "" if value is None else str(value))
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def number(value: float | None, within: float = math.inf) -> str:
    """Format a number for display, to about three significant digits; "–" if it is missing.

    `within` is the size of the differences that should show, and adds or removes digits. An int is
    shown in full.
    """
    if value is None or not math.isfinite(value):
        return "–"
    if isinstance(value, int) or value == 0:
        return f"{value:,.0f}".replace("-", "−")
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{_SIGNIFICANT}g}".replace("-", "−")
    finest = min(abs(value), 10 * within or math.inf)
    digits = _SIGNIFICANT
    if 10 * abs(value) < within < math.inf:
        digits -= 1
    decimals = min(max(digits - 1 - math.floor(math.log10(finest)), 0), 8)
    text = f"{value:,.{decimals}f}".replace("-", "−")
    return text.rstrip("0").rstrip(".") if decimals else text


def percent(share: float) -> str:
    """Format a share as a percentage, without rounding a few rows to 0% or most rows to 100%."""
    if 0 < share < 0.0095:
        return f"{100 * share:.{min(1 - math.floor(math.log10(100 * share)), 8)}f}%"
    return ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"


def listing(items: Sequence[Any], most: int = 12) -> str:
    """Join up to `most` items into a list for a sentence, shortening each long one."""
    return listed(map(clip, items), most)


def edit(step: dict[str, list[int]]) -> str:
    """Describe one merge or split in words, as in "cluster 2 was split into 2, 5"."""
    before = listed(step["from"])
    after = listed(step["to"])
    if len(step["from"]) > 1:
        return f"clusters {before} were merged into {after}"
    return f"cluster {before} was split into {after}"


def setting(value: Any) -> str:
    """Format a parameter's value, which may be a list or a dictionary, as one line of text."""
    if isinstance(value, dict):
        return listing([f"{name}: {setting(item)}" for name, item in value.items()], 30)
    if isinstance(value, list | tuple):
        return listing([setting(item) for item in value], 30)
    return number(value) if isinstance(value, float) or value is None else clip(value, 200)
