"""What the prepare stage tells the user."""

from collections import Counter

import numpy as np

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.parts import PreparationSummary, Transform
from swarmcluster.flows.prepare.fit_transform import Fitted
from swarmcluster.flows.prepare.transform import feature_names, needed_layout
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import listed

# Why a row is set aside.
MISSING, INFINITE = "a missing value", "an infinite value"
ZERO, NO_WORDS = "only zeros, and so no direction", "no text or no known word"


def counted(causes: Counter[str]) -> str:
    """How many rows have each cause, as a phrase."""
    return ", ".join(f"{n:,} {'has' if n == 1 else 'have'} {cause}" for cause, n in causes.items())


def missing_notices(
    table: Table, transform: Transform, causes: Counter[str], n_missing: Array, n_imputed: int
) -> list[str]:
    """Notices of the rows that were filled in or set aside. `n_missing` is by encoded column."""
    worst = np.argsort(-n_missing, kind="stable")[: np.count_nonzero(n_missing)]
    names = feature_names(transform) if len(worst) else []
    owners = [f.name for f in needed_layout(transform).features if f.kind != "number"]
    counts: dict[str, int] = {}
    for place in worst:
        starts = (name for name in owners if names[place].startswith((f"{name}[", f"{name}=")))
        counts.setdefault(next(starts, names[place]), int(n_missing[place]))
    columns = listed(f"{name!r} ({count:,})" for name, count in counts.items())
    notices = [f"Missing values were filled in {n_imputed:,} rows: {columns}."] if n_imputed else []
    if total := causes.total():
        most = "Most rows, " * (2 * total > table.n_rows)
        notice = (
            f"{most}{total:,} of {table.n_rows:,}{',' if most else ' rows'} "
            f"{'was' if total == 1 else 'were'} set aside as cluster -2: {counted(causes)}."
        )
        if causes[MISSING] and counts and transform["fill"] is None:
            notice += f" Values are missing in {columns}; a run with --impute fills them."
        notices.append(notice)
    return notices


def unseen_levels(table: Table, transform: Transform) -> list[str]:
    """Notices of the categories that a stored transform does not know."""
    notices = []
    for name, levels in zip(table.layout.categories, transform["levels"], strict=True):
        if unseen := sorted(set(table.levels(name)) - set(levels)):
            notices.append(
                f"{name!r} has values that the fit never saw: {listed(map(repr, unseen))}. "
                "They count as none of the known ones."
            )
    return notices


def summary(table: Table, fitted: Fitted) -> PreparationSummary:
    """The columns that were used, and the transform's steps."""
    transform, layout = fitted.transform, needed_layout(fitted.transform)
    width, pca = len(transform["offset"]), transform["components"]
    steps = []
    if layout.categories:
        steps.append(f"encoded {listed(layout.categories)} as 0 and 1")
    if transform["fill"] is not None:
        steps.append(f"filled missing values with {'0' if table.sparse else 'medians'}")
    if transform["function"] != "none":
        arcsinh = f"arcsinh(x / {transform['cofactor']:g})"
        steps.append("log1p" if transform["function"] == "log1p" else arcsinh)
    if transform["scaling"] != "none":
        robust = transform["scaling"] == "robust"
        steps.append("scaled by median and quartiles" if robust else "standardised")
    if transform["embedding"] is not None:
        steps.append(f"TF-IDF of {len(transform['embedding']['vocabulary']['terms']):,} terms")
    if pca is not None:
        share = pca["variances"].sum() / pca["total_variance"] if pca["total_variance"] else 1
        steps.append(f"reduced to {width} components, which keep {share:.0%} of the variance")
    elif layout.by_words or layout.sparse:
        steps.append(f"reduced to {width} components")
    return {
        "columns": [feature.name for feature in layout.features] or [str(layout.text)],
        "left_out": table.layout.left_out | fitted.left_out,
        "scaling": transform["scaling"],
        "steps": steps,
    }
