"""The other forms that a finished run can take."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage import temporary
from swarmcluster.storage.store.arrays import Array, StoredArray

if TYPE_CHECKING:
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

    def report(self, location: str | os.PathLike[str]) -> None:
        """Write the report: one HTML file that works offline.

        Parameters
        ----------
        location : str or path
            The file or URL.

        Examples
        --------
        >>> import swarmcluster
        >>> run = swarmcluster.cluster([[0.1], [0.2], [9.1], [9.2]], method="bee", k=2)
        >>> run.report("report.html")
        """
        from swarmcluster.flows.results.report.page import write_report

        write_report(self, location)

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
