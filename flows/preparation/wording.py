"""What the prepare stage tells the user."""

from swarmcluster.flows.preparation.apply_transform import MISSING, Applied, counted
from swarmcluster.flows.preparation.steps.scale import scaling_of
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import PreparationSummary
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


def left_out_notices(left_out: dict[str, str]) -> list[str]:
    """Name the columns that were left out, in one notice for each reason."""
    names: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        names.setdefault(reason, []).append(repr(name))
    return [
        f"The column {its[0]} is {why}, and was left out."
        if len(its) == 1
        else f"The columns {listed(its, _MOST_NAMED)} were left out: each is {why}."
        for why, its in names.items()
    ]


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
