"""Carry out `sample`: choose the rows, and hand over their part of the export."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from swarmcluster.flows.export import as_frame, input_columns, result_blocks
from swarmcluster.flows.results.curation.sample import Sampling, sampled
from swarmcluster.flows.results.curation.target import Target
from swarmcluster.flows.results.stored_run import StoredRun


def deliver_sample(
    run: StoredRun,
    asked: Sampling,
    columns: Sequence[str],
    index: pd.Index | None,
    output: str | os.PathLike[str] | None,
    overwrite: bool,
    resources: Mapping[str, Any],
) -> pd.DataFrame | None:
    """Write a sample's part of the export to the output, or else give it as a frame."""
    asked.check(run)
    names = input_columns(run.table, columns)
    if output is None:
        with sampled(run, asked, resources) as (scores, chosen):
            return as_frame(run, names, index, scores, chosen)
    headings = next(result_blocks(run, names, [np.zeros(run.table.sizes[0])])).column_names
    target = Target.checked(output, [run], headings, overwrite=overwrite)
    with sampled(run, asked, resources) as (scores, chosen):
        target.write(result_blocks(run, names, scores, chosen))
    return None
