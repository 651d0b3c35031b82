"""Carry out a comparison: check what is asked, pass over the run, and make and write its table."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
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

_VALUE_BYTES = 8
_SORTED_BYTES = 80  # for a row, while the medians of one column are found
_COUNT_BYTES = 400  # for a line of counts, while they are merged
_LIKELY_COUNTS = 2**17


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
    with ExitStack() as stack:
        # Resources are budgeted by the model, but a prediction whose model is gone still compares.
        if run.has_model or any(resources.values()):
            cost = partial(_cost, len(names))
            stack.enter_context(working_on(run._parts, "compare", cost, resources))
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
    n_held = min(work.n_rows, MOST_VALUES // (n_columns + 2)) if n_columns else 0
    held = _VALUE_BYTES * (n_columns + 2) * n_held
    counts = _COUNT_BYTES * min(work.n_rows, _LIKELY_COUNTS)
    return Cost(counts + held // 2, counts + held + _SORTED_BYTES * n_held, disk=0)
