"""A run's results as the table that a user passes on."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swarmcluster.clustering.core.rows import read
from swarmcluster.flows.record.outputs import LEVELS, OUTLIER_SCORE, cluster_outputs, declaration_of
from swarmcluster.flows.results.curation.drawing import positions_of
from swarmcluster.flows.results.curation.outliers import Scores, score_heading, scored
from swarmcluster.flows.results.curation.target import Target
from swarmcluster.flows.results.curation.vectors import VECTOR, Vectors, as_lists
from swarmcluster.flows.results.earlier_export import Blocks, is_earlier_export, is_result
from swarmcluster.flows.results.export_target import check_replaceable
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.export import (
    ANNDATA,
    STANDARD_OUTPUT,
    check_target,
    free_name,
    to_frame,
    write_tables,
)
from swarmcluster.storage.permissions import EVERYONE, Permissions
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.table.layout import find_column
from swarmcluster.storage.table.stored import Table

if TYPE_CHECKING:
    import pandas as pd

ALL_COLUMNS = "*"

_Columns = dict[str, pa.Array]


def export(
    run: StoredRun,
    file: str | os.PathLike[str],
    *,
    columns: Sequence[str] = (),
    long: bool = False,
    outlier_score: bool = True,
    overwrite: bool = False,
    **resources: Any,
) -> list[str]:
    """Write each row's ID, its cluster, its other outputs and some input columns to a file.

    Parameters
    ----------
    run : Run
        The run to export.
    file : str or path
        A .csv or .parquet file, or "-" to print CSV. A .h5ad file is a copy of the run's AnnData
        with the clusters in its `obs`.
    columns : list of str
        Input columns to carry along; "*" for all.
    long : bool
        Write a line of ID, cluster and weight for each membership instead, without the levels.
    outlier_score : bool
        False leaves that column out, and saves the time of computing it.
    overwrite : bool
        Also replace a file that is no earlier export. An input is never replaced.
    **resources : optional
        Where the outlier scores are computed, as for `Run.export`.

    Returns
    -------
    list of str
        Notices for the user.

    Examples
    --------
    >>> import pandas as pd, swarmcluster
    >>> from swarmcluster.flows.export import export
    >>> run = swarmcluster.cluster(pd.DataFrame({"x": [0.1, 0.2, 9.1, 9.2]}), method="bee", k=2)
    >>> export(run, "clusters.csv", columns=["x"])
    []
    >>> list(pd.read_csv("clusters.csv"))
    ['row', 'cluster', 'distance', 'outlier_score', 'x']
    """
    file = os.fspath(file)
    with ExitStack() as stack:

        @cache
        def scores() -> Scores:
            """Score the rows, once and only if they are needed."""
            return stack.enter_context(scored(run, resources)) if outlier_score else None

        def blocks(columns: Sequence[str], long: bool) -> Iterator[pa.Table]:
            """The blocks of an export with the input columns that the user asks for."""
            names = input_columns(run.table, columns)
            return result_blocks(run, names, None if long else scores(), long=long)

        permissions = _checked(run, file, overwrite, blocks, columns)
        if not file.lower().endswith(ANNDATA):
            return write_tables(file, blocks(columns, long), permissions)
        from swarmcluster.flows.results.export_anndata import export_anndata

        if columns or long:
            raise InputError("A .h5ad export goes with neither --columns nor --long.")
        return export_anndata(run, file, permissions, scores())


def export_vectors(
    run: StoredRun, file: str | os.PathLike[str], columns: Sequence[str], *, overwrite: bool
) -> None:
    """Write each row's ID, the vector that was clustered and some input columns to a file."""
    table, vectors = run.table, Vectors(run)
    names = input_columns(table, columns)
    taken = {VECTOR}
    headings = [free_name(name, taken) for name in (table.id_name, *names)]
    headings.insert(1, VECTOR)

    def blocks() -> Iterator[pa.Table]:
        """The file's table, block by block."""
        for block, x in enumerate(vectors.blocks()):
            ids, given = _ids_and_columns(table, block, names)
            yield pa.table([ids, as_lists(x), *(given[name] for name in names)], headings)

    Target.checked(file, [run], headings, overwrite=overwrite).write(blocks())


def as_frame(
    run: StoredRun,
    names: list[str],
    index: "pd.Index | None",
    scores: Scores,
    chosen: Sequence[Array] | None = None,
) -> "pd.DataFrame":
    """The table that `export` writes, on the `index` of any frame that was clustered.

    The other arguments are those of `result_blocks`.
    """
    import pandas as pd

    blocks = result_blocks(run, names, scores, chosen, with_source=index is None)
    table = pa.concat_tables(blocks)
    headings = table.column_names
    frame = to_frame(table, {headings[0], *headings[len(headings) - len(names) :]})
    if chosen is not None:
        positions = positions_of(chosen, run.table.starts)
        if index is None:
            return frame.set_axis(positions)
        index = index[positions]
    if index is None:
        return frame
    levels = [index.get_level_values(place) for place in range(index.nlevels)]
    for place, level in enumerate(levels):
        name = str(level.name)
        if is_excluded(name, run.job.exclude) and name not in run.table.schema.names:
            # Not a count, which would silently line up with the wrong rows of the user's frame.
            levels[place] = pd.Index(np.full(len(level), np.nan), name=level.name)
        elif name in frame and name not in names and _is_copy(frame[name], level, run):
            del frame[name]
    return frame.set_axis(pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0])


def _is_copy(column: "pd.Series", level: "pd.Index", run: StoredRun) -> bool:
    """Whether a column of the table is no result, and only repeats a level of the index."""
    return (
        not is_result(run, str(column.name))
        and column.astype(str).tolist() == level.astype(str).tolist()
    )


def export_profiles(
    run: StoredRun, file: str | os.PathLike[str], *, overwrite: bool = False
) -> list[str]:
    """Write a line for each cluster, with its size and its means in the input's units.

    Parameters
    ----------
    run : Run
        The run to export.
    file : str or path
        A .csv or .parquet file, or "-" to print CSV.
    overwrite : bool
        Also replace a file that is no earlier export.

    Returns
    -------
    list of str
        Notices for the user.

    Examples
    --------
    >>> import pandas as pd, swarmcluster
    >>> from swarmcluster.flows.export import export_profiles
    >>> run = swarmcluster.cluster(pd.DataFrame({"x": [0.1, 0.2, 9.1, 9.2]}), method="bee", k=2)
    >>> export_profiles(run, "profiles.csv")
    []
    >>> len(pd.read_csv("profiles.csv"))
    2
    """

    def blocks(columns: Sequence[str], long: bool) -> Iterator[pa.Table]:
        """The rows' results, by which a file is known for an earlier export of them."""
        with scored(run, {}) as scores:
            yield from result_blocks(run, input_columns(run.table, columns), scores, long=long)

    permissions = _checked(run, file := os.fspath(file), overwrite, blocks)
    return write_tables(
        file, [pa.Table.from_pandas(run.profiles, preserve_index=False)], permissions
    )


def _checked(
    run: StoredRun, file: str, overwrite: bool, blocks: Blocks, columns: Sequence[str] = ()
) -> Permissions:
    """Refuse a target that must not be written, and say who may read it."""
    check_target(file)
    if file == STANDARD_OUTPUT:
        return EVERYONE
    is_export = partial(is_earlier_export, run, blocks, columns)
    check_replaceable(run, file, is_export, overwrite=overwrite)
    return run.permissions(files.absolute(file))


def input_columns(table: Table, asked: Sequence[str]) -> list[str]:
    """Resolve the input columns that the user asks for, without the ID, which always comes."""
    known = table.schema.names
    names: list[str] = []
    for name in [asked] if isinstance(asked, str) else map(str, asked):
        if name in table.excluded:
            raise InputError(f"{name!r} was in --exclude, so the run does not hold it.")
        everything = name == ALL_COLUMNS and name not in known
        names += known if everything else [find_column(name, known, "--columns", "The input")]
    return [name for name in dict.fromkeys(names) if name != table.layout.id]


def result_blocks(
    run: StoredRun,
    names: list[str],
    scores: Scores,
    chosen: Sequence[Array] | None = None,
    *,
    long: bool = False,
    with_source: bool = True,
) -> Iterator[pa.Table]:
    """The exported table, block by block: the ID, the outputs and the named input columns.

    It has only the `chosen` positions within each block, if those are given.
    """
    table, sources = run.table, pa.array(run.table.sources)
    chunk_rows = run.outputs["labels"].chunk_rows  # a whole number of blocks
    stored = {name: one for name, one in run.outputs.items() if name != OUTLIER_SCORE}
    chunk_start = None
    for block, (start, size) in enumerate(zip(table.starts, table.sizes, strict=True)):
        if chosen is not None and not len(chosen[block]):
            continue
        positions = np.arange(start, start + size)
        ids, given = _ids_and_columns(table, block, names)
        at = start % chunk_rows
        if chunk_start != start - at:
            chunk_start = start - at
            chunk = {
                name: one[start - at : start - at + chunk_rows] for name, one in stored.items()
            }
        outputs = {name: values[at : at + size] for name, values in chunk.items()}
        rows, results = _long(outputs) if long else (None, _wide(outputs))
        results = _with_names(results, run.names)
        if scores is not None and not long:
            heading = score_heading([table.id_name, *names])
            results[heading] = pa.array(read(scores[block]), from_pandas=True)
        carried = {}
        if with_source and len(sources) > 1:
            carried["source"] = sources.take(table.source_of(positions))
        if table.layout.is_cytometry:
            carried["event"] = pa.array(table.within_source(positions))
        taken = {*results, *carried}
        first = {free_name(table.id_name, taken): ids}
        for name in names:
            carried[free_name(name, taken)] = given[name]
        if rows is not None:
            first, carried = ({n: c.take(rows) for n, c in one.items()} for one in (first, carried))
        made = pa.table(first | results | carried)
        yield made if chosen is None else made.take(chosen[block])


def _ids_and_columns(table: Table, block: int, names: list[str]) -> tuple[pa.Array, pa.Table]:
    """A block's IDs, or else its positions, and a table that has the named input columns."""
    given = table.read(block, [*filter(None, [table.layout.id]), *names])
    if table.layout.id:
        return given[table.layout.id], given
    return pa.array(table.starts[block] + np.arange(table.sizes[block])), given


def _with_names(results: _Columns, names: dict[int, str]) -> _Columns:
    """The results with `cluster_name` after `cluster`, if any cluster has a name."""
    if not names:
        return results
    places = pc.index_in(results["cluster"], pa.array(list(names), results["cluster"].type))
    named = pa.array(list(names.values()), pa.string()).take(places)
    return {"cluster": results["cluster"], "cluster_name": named} | results


def _wide(outputs: dict[str, Array]) -> _Columns:
    """A block's outputs as columns: the cluster, its levels, those by rank, then the rest."""
    labels = outputs.pop("labels")
    made = {_heading("labels"): pa.array(labels)}
    made |= {name: pa.array(outputs.pop(name)) for name in LEVELS if name in outputs}
    ranked = {name: outputs.pop(name) for name in list(outputs) if outputs[name].ndim == 2}
    for clusters in cluster_outputs(ranked).values():
        for rank, unused in enumerate((clusters < 0).T):
            for name, values in ranked.items():
                made[f"{_heading(name)}_{rank + 1}"] = pa.array(values[:, rank], mask=unused)
    # A row that was set aside has no distance, and a 0 would read as the most typical of all.
    set_aside = labels == declaration_of("labels").fill
    for name, one in outputs.items():
        is_empty = set_aside & ~one if one.dtype == bool else set_aside  # it may be far, though
        made[_heading(name)] = pa.array(one, mask=is_empty)
    return made


def _heading(output: str) -> str:
    """What an export calls an output."""
    return declaration_of(output).heading or output


def _long(outputs: dict[str, Array]) -> tuple[Array, _Columns]:
    """The row behind each line, and the lines. A row in no cluster has one line, of weight 0."""
    labels = outputs["labels"]
    clusters = outputs.get("member_of", labels[:, None])
    weights = outputs.get("membership", np.ones(clusters.shape, np.float32))
    held = clusters >= 0
    alone = ~held.any(axis=1)
    clusters[alone, 0], weights[alone, 0], held[alone, 0] = labels[alone], 0, True
    lines = {"cluster": pa.array(clusters[held]), "weight": pa.array(weights[held])}
    return np.nonzero(held)[0], lines
