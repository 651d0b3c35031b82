"""Recognise an earlier export, which may be replaced because it holds nothing of the user's own."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from swarmcluster.flows.record.outputs import OUTPUTS
from swarmcluster.flows.results.export_anndata import is_anndata_export
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage.export import ANNDATA, heading_of, lines_of
from swarmcluster.storage.readers import values
from swarmcluster.storage.table.stored import ROW

Blocks = Callable[[Sequence[str], bool], Iterator[pa.Table]]
"""Gives a run's export block by block, for some `columns` and for `long`."""

_MEMBERSHIP = re.compile(r"(?:cluster|weight)_(\d+)")
_OF_ANY_PROFILES = re.compile(r"weight|members|class|class share|rows in .+")
_OF_A_COLUMN = re.compile(r"(.+?)(?: (?:mean|median|sd|top|top share|share of total)|=.* share)")


def is_result(run: StoredRun, heading: str) -> bool:
    """Whether a heading is that of an output, of this run or of any other."""
    return heading in {"cluster", *OUTPUTS, *run.outputs} or bool(_MEMBERSHIP.fullmatch(heading))


def is_earlier_export(
    run: StoredRun, blocks: Blocks, columns: Sequence[str], url: str, old: IO[bytes]
) -> bool:
    """Whether the file `old` is an export that holds no work of the user's.

    Our mark proves that. A CSV file that is written as ours are may hold any run's results, and the
    `columns` that are about to be written. All else must have the values that this run has.
    """
    if url.lower().endswith(ANNDATA):
        return is_anndata_export(old)
    names, is_marked, is_quoted = heading_of(url, old)
    plain = [name for name in names if name != "cluster_name"]
    long = plain[1:3] == ["cluster", "weight"]
    are_profiles = plain[:3] == ["cluster", "rows", "share"]
    if not (are_profiles or long or (plain[1:2] == ["cluster"] and "distance" in plain)):
        return False
    if is_marked:
        return True
    if are_profiles:
        ours = iter([pa.Table.from_pandas(run.profiles, preserve_index=False)])
        expected = _of_profiles(run, names)
    else:
        ours = blocks("*", long)
        expected = {ROW, *next(blocks(columns, long)).column_names, *_results(run, names)}
    doubtful = [name for name in names if not (is_quoted and name in expected)]
    with suppress(pa.ArrowException):
        return not doubtful or _have_same_values(lines_of(url, old, doubtful), ours, doubtful)
    return False


def _results(run: StoredRun, headings: list[str]) -> set[str]:
    """The headings of outputs. Memberships come in pairs, unlike a user's second clustering."""
    ranks = {name: found[1] for name in headings if (found := _MEMBERSHIP.fullmatch(name))}
    counts: Counter[str | None] = Counter(ranks.values())
    return {name for name in headings if is_result(run, name) and counts[ranks.get(name)] != 1}


def _of_profiles(run: StoredRun, headings: list[str]) -> set[str]:
    """The headings that profiles of the run's columns can have."""
    found = set(run.profiles)
    for heading in headings:
        statistic = _OF_A_COLUMN.fullmatch(heading)
        is_of_a_column = statistic is not None and statistic[1] in run.table.schema.names
        if is_of_a_column or _OF_ANY_PROFILES.fullmatch(heading):
            found.add(heading)
    return found


def _have_same_values(
    found: Iterator[pa.RecordBatch], ours: Iterator[pa.Table], names: list[str]
) -> bool:
    """Whether two tables have the same lines in some columns, however their batches are cut."""
    held: list[pa.RecordBatch] = []
    for block in ours:
        while sum(map(len, held)) < len(block) and (batch := next(found, None)) is not None:
            held.append(batch)
        if sum(map(len, held)) < len(block) or not {*names} <= {*block.column_names}:
            return False
        lines = pa.Table.from_batches(held)
        if not all(_are_same(lines[name][: len(block)], block[name]) for name in names):
            return False
        held = lines.slice(len(block)).to_batches()
    return not any(map(len, chain(held, found)))


def _are_same(found: pa.ChunkedArray, ours: pa.ChunkedArray) -> bool:
    """Whether two columns have the same values, however a program has written them."""
    a, b = (values.as_text(one).fill_null("").to_pandas() for one in (found, ours))
    a, b = (one.str.lower().str.removeprefix("'").replace("nan", "") for one in (a, b))
    differs = a != b
    x, y = (pd.to_numeric(one[differs], errors="coerce").to_numpy(float) for one in (a, b))
    return bool(np.isclose(x, y, atol=0).all())
