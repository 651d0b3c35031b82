"""Carry out a comparison: check what is asked, pass over the run, and make and write its table."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.flows.results.comparison import keys
from swarmcluster.flows.results.comparison.counts import MOST_COUNTS
from swarmcluster.flows.results.comparison.design import Design, design_of
from swarmcluster.flows.results.comparison.figures import COLUMNS, figures
from swarmcluster.flows.results.comparison.medians import MOST_VALUES, cell_medians, numbers_of
from swarmcluster.flows.results.curation.target import Target
from swarmcluster.flows.results.curation.working import working_on
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.storage.errors import InputError

_HELD_BYTES = 20  # for a value that a median is taken from: itself, and the sorting of its column
_COUNT_BYTES = 100  # for a line of counts


class Comparison(NamedTuple):
    """The table of a comparison, and what was compared."""

    frame: pd.DataFrame
    tests: pd.DataFrame  # a line for each test, with the same columns
    design: Design


def compare(
    run: StoredRun,
    by: str,
    *,
    unit: str | None = None,
    pair: str | None = None,
    period: str | None = None,
    columns: Sequence[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resources: Mapping[str, Any],
) -> Comparison:
    """Compare a run's clusters between groups, as `Run.compare` describes."""
    table = run.table
    unit_key = None if unit is None else keys.plain_key(table, str(unit), "--unit")
    pair_key = None if pair is None else keys.plain_key(table, str(pair), "--pair")
    names = _measured(run, columns)
    target = None if output is None else Target.checked(output, [run], COLUMNS, overwrite=overwrite)
    with working_on(run._parts, "compare", partial(_cost, len(names)), resources):
        design = design_of(run._parts, keys.group_key(table, str(by), period), unit_key, pair_key)
        _check_size(design, len(names))
        medians = cell_medians(run._parts, design, *numbers_of(run, names)) if names else None
    frame, tests = figures(design, run.titles, names, medians)
    if target is not None:
        texts = dict.fromkeys(["title", "column"], "string")
        target.write([pa.Table.from_pandas(frame.astype(texts), preserve_index=False)])
    return Comparison(frame, tests, design)


def _measured(run: StoredRun, columns: Sequence[str] | None) -> list[str]:
    """The columns whose medians are compared: those that are named, or else any markers."""
    if columns is None:
        return run.marker_scale.names if run.marker_scale else []
    named = [columns] if isinstance(columns, str) else map(str, columns)
    return list(dict.fromkeys(keys.stored_column(run.table, one, "--columns") for one in named))


def _check_size(design: Design, n_columns: int) -> None:
    """Refuse a comparison whose table, or whose units' medians, would outgrow the memory."""
    n_lines = design.cells["cluster"].nunique() * len(design.groups) * (n_columns + 1)
    if (n := max(n_lines, len(design.cells) * n_columns)) > MOST_COUNTS:
        raise InputError(
            f"This comparison has {n:,} figures, and at most {MOST_COUNTS:,} are made. Name fewer "
            "--columns, or take fewer groups, as with a longer --period."
        )


def _cost(n_columns: int, work: Workload) -> Cost:
    """Estimate the bytes for the counts, and for the values that medians are taken from."""
    held = _HELD_BYTES * min(work.n_rows * (n_columns + 2), MOST_VALUES) if n_columns else 0
    counts = _COUNT_BYTES * min(work.n_rows, MOST_COUNTS // 4)
    return Cost(counts + held // 2, counts + held, disk=0)
