"""Columns of single numbers."""

from dataclasses import dataclass

from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.columns.encoder import Encoder, Source, feature_source
from swarmcluster.storage.table.stored import Table


@dataclass(frozen=True)
class Numbers(Encoder):
    """Takes numbers as they are. One encoder has a whole run of them, since tables can be wide."""

    form = "number"
    is_identity = True

    def transform(self, values: Array) -> Array:
        return values

    def names(self) -> list[str]:
        return self.columns

    def widths(self) -> dict[str, int]:
        return dict.fromkeys(self.columns, 1)

    def source(self, table: Table, columns: list[str]) -> Source:
        return feature_source(table, columns)
