"""Columns that hold a vector in each row, dense or sparse."""

from dataclasses import dataclass
from typing import Any, Self

from swarmcluster.flows.columns.encoder import (
    Content,
    Encoder,
    Role,
    Source,
    Training,
    feature_source,
)
from swarmcluster.storage.table.stored import Table


@dataclass(frozen=True)
class Vector(Encoder):
    """Takes a list of numbers, such as an embedding or a row of an array, as it is."""

    form = "vector"
    role = Role.VECTOR
    is_identity = True

    length: int

    @classmethod
    def fit(cls, columns: list[str], training: Training) -> Self:
        features = training.table.layout.features
        return cls(columns, next(one.width for one in features if one.name == columns[0]))

    def transform(self, values: Any) -> Any:
        return values

    def names(self) -> list[str]:
        return [f"{self.columns[0]}[{place}]" for place in range(self.length)]

    @property
    def width(self) -> int:
        return self.length

    def profiled(self) -> list[tuple[str, str, int]]:
        return [(self.columns[0], self.form, self.length)]

    def source(self, table: Table, columns: list[str]) -> Source:
        return feature_source(table, columns)


@dataclass(frozen=True)
class SparseVector(Vector):
    """Takes the rows of a sparse matrix as they are. Its blocks are CSR."""

    form = "sparse"
    content = Content.SPARSE
    can_be_given = False
