"""What a step is fitted to."""

from dataclasses import dataclass
from functools import cached_property

from swarmcluster.clustering.core.rows import Rows
from swarmcluster.clustering.preprocessing.scaling import share_a_unit
from swarmcluster.flows.columns.encoding import Encoding
from swarmcluster.flows.columns.names import are_axes
from swarmcluster.flows.columns.sample import Sample
from swarmcluster.flows.job import Job
from swarmcluster.flows.preparation.step import Phase
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.storage.table.stored import Table


@dataclass
class Fitting:
    """A table, the job's options, and the transform with the steps that are fitted so far."""

    table: Table
    job: Job
    transform: Transform

    @property
    def encoding(self) -> Encoding:
        """The transform's encoders."""
        return self.transform.encoding

    def rows(self) -> Rows:
        """All rows, after the steps so far. Those that will be set aside have no weight."""
        return self.transform.usable_rows(self.table)


@dataclass
class TableFitting(Fitting):
    """The same for a dense table, of whose encoded rows there are two samples."""

    sample: Sample  # with its gaps
    usable: Sample  # without the rows that will be set aside, and filled

    @property
    def is_automatic(self) -> bool:
        """Whether skew and strays are left to us."""
        return is_automatic(self.transform, self.job)

    @cached_property
    def scaling(self) -> str:
        """The job's `scale`, with "none" for "auto" if the columns can be compared as they are."""
        compressed = self.transform.before(Phase.STRAYS)
        if self.job.scale != "auto" or (self.is_automatic and compressed.steps):
            return self.job.scale
        measured = self.encoding.measured_columns()
        if 0 < len(measured) < self.encoding.width:
            return "auto"
        if are_axes(self.encoding.names()):  # a long, thin map would look like two units
            return "none"
        x = compressed.coordinates(self.usable.x)[:, measured]
        return "none" if share_a_unit(x, self.usable.w, compressed.metric) else "auto"


def is_automatic(transform: Transform, job: Job) -> bool:
    """Whether a job leaves skew and strays to us. Under cosine, no row's length may matter."""
    is_open = job.transform == job.scale == "auto" and not transform.encoding.layout.is_cytometry
    return is_open and transform.metric == "euclidean"
