"""What the prepare stage tells the user."""

import shlex

from swarmcluster.flows.columns.inference.by_sample import CODE, TEXT
from swarmcluster.flows.columns.inference.whole_table import CONSTANT
from swarmcluster.flows.preparation.apply_transform import MISSING, Applied, counted
from swarmcluster.flows.preparation.steps.scale import scaling_of
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import PreparationSummary
from swarmcluster.storage.table.layout import Layout
from swarmcluster.storage.table.stored import Table
from swarmcluster.storage.wording import count, listed

_MOST_NAMED = 100
_NOT_FILLED = "missing values that are not filled in"


def summary(table: Table, transform: Transform, left_out: dict[str, str]) -> PreparationSummary:
    """The columns that were used, those that were left out, and the transform's steps."""
    layout = transform.encoding.layout
    return PreparationSummary(
        columns=[feature.name for feature in layout.features] or layout.texts,
        left_out=table.layout.left_out | left_out,
        scaling=scaling_of(transform),
        steps=table.layout.steps + transform.describe(),
    )


def left_out_notices(layout: Layout, left_out: dict[str, str], *, is_new: bool) -> list[str]:
    """Name the columns that were left out and might have mattered, in one notice for each reason.

    `left_out` has the features that the preparation did not take. A transform that `is_new` also
    tells of the text and the codes that were never features.
    """
    reasons = dict(left_out)
    if is_new and not layout.text:
        reasons |= {name: why for name, why in layout.left_out.items() if why in (TEXT, CODE)}
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    notices = []
    for why, its in names.items():
        notice = f"The columns {listed(map(repr, its), _MOST_NAMED)} were left out: each is {why}."
        if len(its) == 1:
            notice = f"The column {its[0]!r} is {why}, and was left out."
        notices.append(notice + _way_back(layout, its, why))
    return notices


def _way_back(layout: Layout, names: list[str], why: str) -> str:
    """The sentence with the option that brings columns back; "" if it has nothing to give."""
    if why in (CONSTANT, "100% empty"):
        return ""
    name = names[0]
    forms = {feature.name: feature.form for feature in layout.features} | layout.kinds
    kind = forms.get(name, "category")
    option = f"--kind {shlex.quote(f'{name}={kind}')}"
    if why == TEXT:
        option = f"--text {shlex.quote(name)} for its words, or {option}"
    return f" To cluster by {'it' if len(names) == 1 else 'the first'}, give {option}."


def missing_notices(n_rows: int, transform: Transform, applied: Applied) -> list[str]:
    """Count the rows that were filled in, and those that were set aside, by their causes."""
    columns, notices = _columns_with_gaps(transform, applied), []
    if applied.n_filled:
        rows = count(applied.n_filled, "row")
        notices.append(f"Missing values were filled in {rows}, marked `filled`: {columns}.")
    causes = applied.causes.copy()
    if not (total := causes.total()):
        return notices

    most_gaps = 0.0 if transform.filling is None else transform.filling.most_gaps
    could_be_filled = causes[MISSING] > 0 and not transform.encoding.places
    if could_be_filled and most_gaps:
        causes[_NOT_FILLED] = causes.pop(MISSING)
    share = f"{total:,} of {n_rows:,}"
    which = f"Most rows, {share}," if 2 * total > n_rows else f"{share} rows"
    notice = (
        f"{which} {'was' if total == 1 else 'were'} set aside as cluster -2: {counted(causes)}."
    )
    if could_be_filled and columns and most_gaps < 1:
        notice += f" Values are missing in {columns}; a run with --impute fills them."
    return [*notices, notice]


def _columns_with_gaps(transform: Transform, applied: Applied) -> str:
    """List the input columns that have gaps, each with its count, the worst first."""
    if not applied.n_missing.any():
        return ""
    spans = transform.encoding.spans
    counts = {name: int(applied.n_missing[span].max(initial=0)) for name, span in spans.items()}
    worst = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
    return listed(f"{name!r} ({counts[name]:,})" for name in worst)
