"""Carry out `duplicates` and `similar`: check the request, read any new rows, and hand over."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from swarmcluster.flows import new_rows
from swarmcluster.flows.export import input_columns
from swarmcluster.flows.results.curation import duplicates as pairing
from swarmcluster.flows.results.curation import similar as finding
from swarmcluster.flows.results.curation.ids import Ids, Lines
from swarmcluster.flows.results.curation.target import Target
from swarmcluster.flows.results.curation.working import planned
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.export import to_frame

_OF_GROUPS = (), ("group", "keep", "distance")
_OF_MATCHES = ("query",), ("distance",)


@dataclass(frozen=True)
class Request:
    """What both take: a run, its `columns` to carry along, the output, and other settings."""

    run: StoredRun
    columns: Sequence[str]
    output: str | os.PathLike[str] | None
    overwrite: bool
    settings: Mapping[str, Any]

    def resources(self, name: str, rows: Any) -> dict[str, Any]:
        """The settings for the work on the run. Raises InputError for a bad one."""
        found = new_rows.resources_among(self.settings, has_new_rows=rows is not None)
        planned(self.run._parts, name, found)
        return found

    def lines(self, results: tuple[Sequence[str], Sequence[str]]) -> Lines:
        """The form of the result, with these headings before and after the ID."""
        table = self.run.table
        return Lines(Ids.of(table), *results, input_columns(table, self.columns))

    def target(self, lines: Lines, *new: StoredRun) -> Target | None:
        """The checked output, which must not be an input of the run or of the new rows."""
        if self.output is None:
            return None
        return Target.checked(self.output, [self.run, *new], lines.names, overwrite=self.overwrite)


def duplicates(request: Request, within: Any, rows: Any) -> pd.DataFrame | None:
    """Do `Run.duplicates`."""
    run, resources = request.run._parts, request.resources("duplicates", rows)
    space = pairing.space_of(run)
    pairing.check_distance(within, space.metric)
    lines = request.lines(_OF_GROUPS if rows is None else _OF_MATCHES)
    target = request.target(lines)
    if rows is None:
        pairs = pairing.pairs_in_run(run, space, within, resources)
        return _delivered(pairing.group_lines(pairs, lines), target, within=pairs.within)
    with new_rows.new_rows(run, rows, request.settings) as new:
        target = request.target(lines, new)
        pairs = pairing.pairs_with_new(run, new.table, space, within, resources)
        return _delivered(pairing.match_lines(pairs, new.table, lines), target, within=pairs.within)


def similar(
    request: Request,
    rows: Any,
    ids: Any,
    n: Any,
    indexed: Callable[[Mapping[str, Any]], finding.Search] | None = None,
) -> pd.DataFrame | None:
    """Do `Run.similar`, by the index that `indexed` gives; without it, in one pass if that pays."""
    if (rows is None) == (ids is None):
        raise InputError("Say what to search for in one way: by new rows, by texts or by IDs.")
    run, resources = request.run._parts, request.resources("similar", rows)
    n_rows = run.table.n_rows - request.run.metrics["set_aside"]
    n = finding.checked_count(n, n_rows - (ids is not None))
    lines = request.lines(_OF_MATCHES)
    target = request.target(lines)

    def search_for(n_queries: int) -> finding.Search:
        """The way to answer so many queries."""
        if not n_queries:
            raise InputError("There is nothing to search for.")
        if indexed is not None:
            return indexed(resources)
        is_few = n_queries * n <= finding.MOST_IN_ONE_PASS and n_queries <= run.table.block_rows
        return finding.OnePass(run, resources) if is_few else finding.LocalIndex(run, resources)

    with ExitStack() as stack:
        if ids is not None:
            given = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
            search = search_for(n_queries := len(given))
            queries = finding.own_queries(search, search.ids.positions(given))
        elif (vectors := new_rows.as_vectors(run, rows)) is not None:
            search = search_for(n_queries := len(vectors))
            queries = finding.vector_queries(search.space, vectors)
        else:
            new = stack.enter_context(new_rows.new_rows(run, rows, request.settings))
            target = request.target(lines, new)
            search = search_for(n_queries := new.table.n_rows)
            queries = finding.new_queries(search.space, new.table)
        lines = replace(lines, ids=search.ids)
        return _delivered(finding.neighbour_lines(search, queries, n, n_queries, lines), target)


def _delivered(
    tables: Iterator[pa.Table], target: Target | None, **attributes: Any
) -> pd.DataFrame | None:
    """Write a result to its target, or else give it as a frame with these attributes."""
    if target is not None:
        target.write(tables)
        return None
    table = pa.concat_tables(tables)
    frame = to_frame(table, table.column_names)
    frame.attrs.update(attributes)
    return frame
