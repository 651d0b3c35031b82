"""The other forms that a finished run can take."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage import temporary
from swarmcluster.storage.store.arrays import Array, StoredArray

if TYPE_CHECKING:
    import pandas as pd

    from swarmcluster.flows.results.explorer.page import Explorer


class RunViews(StoredRun):
    """A run as a dataset, a report and pictures."""

    @property
    def is_temporary(self) -> bool:
        """Whether its store is deleted once nothing uses it."""
        return temporary.folder_of(self.url) is not None

    def __repr__(self) -> str:
        n_rows, n_clusters = self.metrics["n_rows"], self.metrics["n_clusters"]
        where = "" if self.is_temporary else f" {self.url}"
        return f"<Run{where}: {self.method}, {n_rows:,} rows, {n_clusters:,} clusters>"

    def to_xarray(self) -> Any:
        """Give the outputs as a lazy xarray Dataset along `row`, with any IDs as a coordinate.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> list(run.to_xarray())
        ['labels', 'distance']
        """
        import dask.array
        import xarray

        def lazy(array: StoredArray) -> Any:
            """A stored array as an xarray variable whose chunks Dask reads."""
            meta = np.empty((0,) * len(array.shape), array[:0].dtype)
            chunk_shape = array.chunk_rows, *array.shape[1:]
            chunks = dask.array.core.normalize_chunks(chunk_shape, array.shape)
            values = dask.array.map_blocks(_chunk, array, chunks=chunks, meta=meta)
            return ("row", "rank")[: len(array.shape)], values

        ids = {} if self.table.ids is None else {"id": lazy(self.table.ids)}
        variables = {name: lazy(array) for name, array in self._parts.outputs.items()}
        dataset = xarray.Dataset(variables, ids, {"method": self.method, **self.metrics})
        return dataset.load() if self.is_temporary else dataset

    def report(self, location: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write the report: one HTML file that works offline.

        Parameters
        ----------
        location : str or path
            The file or URL.
        title : str
            The page's heading. By default it gives the numbers of clusters and rows.

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> run.report("report.html", title="Two kinds")
        """
        from swarmcluster.flows.results.report.page import write_report

        write_report(self, location, title)

    def compare(
        self,
        by: str,
        *,
        unit: str | None = None,
        pair: str | None = None,
        period: str | None = None,
        columns: Sequence[str] | None = None,
        output: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        **resources: Any,
    ) -> "pd.DataFrame":
        """Compare each cluster's share, and its medians of some columns, between groups of rows.

        Parameters
        ----------
        by : str
            The category or date that makes the groups. Here and below, "source" is the file.
        unit : str
            The column of what was sampled, such as a donor. Tests are then on units, not rows.
        pair : str
            The column that matches units of different groups, for paired tests.
        period : str
            "day", "week", "month", "quarter" or "year". By default it suits the dates' range.
        columns : list of str
            The numbers whose medians are compared. By default, a cytometer's markers.
        output : str or path
            A .csv or .parquet file or URL to write the frame to.
        overwrite : bool
            Also replace a file that is no earlier comparison.
        **resources : optional
            `scheduler`, `workers`, `memory_limit` and `wait_for_workers`, as for `cluster`.

        Returns
        -------
        DataFrame
            A line for each `cluster`, `measure`, `column` and `group`. It has the group's `value`
            and that of the `others`, their counts of rows and units, `p` and `p_adjusted`.

        Examples
        --------
        >>> import pandas as pd, swarmcluster
        >>> shops = pd.DataFrame({"sales": [1.5, 1.7, 80.2, 80.9] * 5, "town": [*"aabb"] * 5})
        >>> run = swarmcluster.cluster(shops, method="bee", k=2, describe="town")
        >>> bool((run.compare("town")["p_adjusted"] < 0.05).all())
        True
        """
        from swarmcluster.flows.results.comparison.comparing import compare

        return compare(
            self,
            by,
            unit=unit,
            pair=pair,
            period=period,
            columns=columns,
            output=output,
            overwrite=overwrite,
            resources=resources,
        ).frame

    def explore(self, location: str | os.PathLike[str] | None = None) -> "Explorer":
        """Make the explorer: a map of the rows to zoom, search and select, which works offline.

        Parameters
        ----------
        location : str or path
            The HTML file or URL to write. Without it, nothing is written.

        Returns
        -------
        Explorer
            A notebook shows it. Its `html` is the page.

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> run.explore("explorer.html").html[:15]
        '<!DOCTYPE html>'
        """
        from swarmcluster.flows.results.explorer.page import explore

        return explore(self, location)

    def plot(self, name: str) -> Any:
        """Draw one of the report's pictures.

        Parameters
        ----------
        name : str
            One of the keys of `plots`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> run.plot("sizes").savefig("sizes.png")
        """
        from swarmcluster.flows.results.report.pictures import plot

        return plot(self, name)

    def plots(self) -> dict[str, Any]:
        """Draw all of the report's pictures.

        Returns
        -------
        dict
            A matplotlib Figure for each name.

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> "sizes" in run.plots()
        True
        """
        from swarmcluster.flows.results.report.pictures import plots

        return plots(self)

    def _repr_html_(self) -> str:
        """The summary that a notebook shows."""
        from swarmcluster.flows.results.report.page import summary_html

        return summary_html(self)


def _chunk(array: StoredArray, block_id: tuple[int, ...]) -> Array:
    """Read one chunk of a stored array."""
    return array[block_id[0] * array.chunk_rows : (block_id[0] + 1) * array.chunk_rows]
