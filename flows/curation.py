"""The methods of `Run` that curate its rows. The work is done in `results/curation`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from swarmcluster.flows.results.stored_run import StoredRun

if TYPE_CHECKING:
    import pandas as pd

    from swarmcluster.flows.results.curation.outliers import Scores
    from swarmcluster.flows.results.curation.similar import LocalIndex
    from swarmcluster.flows.results.curation.vectors import Vectors

_File = str | os.PathLike[str] | None


class RunCuration(StoredRun):
    """A run as a data set to curate."""

    _index: "pd.Index | None"
    _local_index: "LocalIndex | None" = None

    @cached_property
    def vectors(self) -> "Vectors":
        """The rows as they were clustered, read by slice; NaN for a row that was set aside."""
        from swarmcluster.flows.results.curation.vectors import Vectors

        return Vectors(self)

    @cached_property
    def _outlier_scores(self) -> "Scores":
        """The outlier scores in memory, so that a second frame does not compute them again."""
        from swarmcluster.clustering.core.rows import read
        from swarmcluster.flows.results.curation.outliers import scored

        with scored(self, {}) as scores:
            return scores and [read(block) for block in scores]

    def sample(
        self,
        n: int,
        strategy: str = "balanced",
        *,
        seed: int = 0,
        drop_duplicates: bool = False,
        within: float | None = None,
        drop_outliers: bool = False,
        columns: Sequence[str] = (),
        output: _File = None,
        overwrite: bool = False,
        **resources: Any,
    ) -> "pd.DataFrame | None":
        """Choose exactly n different rows.

        Parameters
        ----------
        n : int
            How many.
        strategy : str
            "balanced" gives the clusters equal shares, "typical" takes their most central rows,
            and "diverse" spreads the rows over the whole space.
        seed : int
            The same seed gives the same rows on any scheduler.
        drop_duplicates : bool
            Take only the keeper of each group of `duplicates`.
        within : float
            The distance for that. By default a cautious one is chosen and logged.
        drop_outliers : bool
            Leave out the rows that a prediction would mark `far`.
        columns : list of str
            Input columns to carry along; "*" for all.
        output : str or path
            Write the result to this .csv or .parquet file, or "-" to print it, and return None.
        overwrite : bool
            Also replace a file that is no earlier result.
        **resources : optional
            Those of `cluster`, and `scratch`, a folder for temporary files.

        Returns
        -------
        DataFrame
            Those rows of `to_pandas`, in input order.

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[1], [2], [3], [4], [91], [92]], method="bee", k=2)
        >>> run.sample(4)["cluster"].tolist()
        [0, 0, 1, 1]
        """
        from swarmcluster.flows.results.curation.sample import Sampling
        from swarmcluster.flows.sampling import deliver_sample

        asked = Sampling(n, strategy, seed, drop_duplicates, within, drop_outliers)
        return deliver_sample(self, asked, columns, self._index, output, overwrite, resources)

    def duplicates(
        self,
        within: float | None = None,
        *,
        rows: Any = None,
        columns: Sequence[str] = (),
        output: _File = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> "pd.DataFrame | None":
        """Find groups of rows that are nearly the same, each with one row to keep.

        Parameters
        ----------
        within : float
            How far a row may lie from its keeper; 1 − cos under cosine. By default a cautious
            distance is chosen and logged.
        rows : frame, table, array, AnnData, path or list of paths
            Instead, find which of these new rows, or of a list of texts, the run already has.
        columns : list of str
            The run's input columns to carry along; "*" for all.
        output : str or path
            Write the result to this .csv or .parquet file, or "-" to print it, and return None.
        overwrite : bool
            Also replace a file that is no earlier result.
        **settings : optional
            Those of `cluster` for the resources and for reading `rows`, and `scratch`, a folder for
            temporary files.

        Returns
        -------
        DataFrame
            For each row in a group, in input order: its ID or `row`, `group`, `keep`, and its
            `distance` from the keeper. With `rows`, for each that is a duplicate: `query`, the ID
            or `row` of the run's, and `distance`. `attrs["within"]` is the distance that was used.

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2], [0.1]], method="bee", k=2)
        >>> run.duplicates(within=0.001)
           row  group   keep  distance
        0    0      0   True       0.0
        1    4      0  False       0.0
        >>> run.duplicates(within=0.001, rows=[[5.0], [9.2]])
           query  row  distance
        0      1    3       0.0
        """
        from swarmcluster.flows import new_rows, searches

        request = searches.Request(self, columns, output, overwrite, settings)
        rows = rows if isinstance(rows, str) else new_rows.as_table(self._parts, rows)
        return searches.duplicates(request, within, rows)

    def similar(
        self,
        rows: Any = None,
        n: int | None = None,
        *,
        ids: Iterable[Any] | str | int | None = None,
        columns: Sequence[str] = (),
        output: _File = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> "pd.DataFrame | None":
        """Find the run's rows that are nearest to new rows, or to some of its own.

        The first call builds an index in temporary files, which later calls on this object reuse.

        Parameters
        ----------
        rows : frame, table, array, AnnData, path, list of paths, str or list of str
            The raw rows to search for. For a run of documents, strings that name no file are texts.
        n : int
            How many rows to find for each: 10 by default.
        ids : list
            Instead of `rows`, the IDs or numbers of the run's own. None is its own neighbour.
        columns : list of str
            The run's input columns to carry along; "*" for all.
        output : str or path
            Write the result to this .csv or .parquet file, or "-" to print it, and return None.
        overwrite : bool
            Also replace a file that is no earlier result.
        **settings : optional
            Those of `cluster` for the resources and for reading `rows`, and `scratch`, a folder for
            temporary files.

        Returns
        -------
        DataFrame
            `query`, the ID or `row`, and `distance`; for each query, the nearest first.

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> run.similar([[9.0]], n=2)["row"].tolist()
        [2, 3]
        >>> run.similar(ids=[0], n=1)["row"].tolist()
        [1]
        """
        from swarmcluster.flows import new_rows, searches

        request = searches.Request(self, columns, output, overwrite, settings)
        rows = new_rows.as_table(self._parts, rows)
        return searches.similar(request, rows, ids, n, self._indexed)

    def _indexed(self, resources: Mapping[str, Any]) -> "LocalIndex":
        """The index for `similar`, which is built on first use."""
        from swarmcluster.flows.results.curation.similar import LocalIndex

        if self._local_index is None:
            self._local_index = LocalIndex(self._parts, resources)
        return self._local_index
